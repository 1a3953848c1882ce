#include "pumice/IR/Syntax.h"
#include "pumice/Import/TextForm.h"

namespace pumice {
namespace {

class ModelPrinter {
public:
  ModelPrinter(const Model &model, const PrintOptions &options)
      : model_(model), options_(options), syntax_(model.sources) {
    NodeId next = 0;
    namesSources_ = !impliesSources(model.nodes, next) || next != model.sources.size();
  }

  std::string print() {
    std::string text;
    for (const ModelPort &input : model_.inputs)
      text += inputLine(input);
    for (const ModelWeight &weight : model_.weights) {
      const ModelValue &value = model_[weight.value];
      text += concat("  weight ", declaration(weight.value), " = ",
                     elementsText(weight.data, value.dtype, value.shape, options_),
                     weight.path == value.name ? "" : " as " + nameText(weight.path), "\n");
    }
    text += syntax_.guardLines(model_.guards);
    text += nodeLines(model_.nodes, "  ");
    for (const ModelWeight &weight : model_.weights)
      if (weight.update)
        text +=
            concat("  update ", reference(weight.value), " = ", reference(*weight.update), "\n");
    for (size_t position = 0; position < model_.outputs.size(); ++position) {
      const ModelPort &output = model_.outputs[position];
      const std::string *mutated =
          output.mutatedInput ? &model_.inputs[*output.mutatedInput].name : nullptr;
      text += concat("  output ", argument(output.value, "  "),
                     outputSuffix(output.name, position, mutated), "\n");
    }
    return concat("model {\n", syntax_.symbolLines(), namesSources_ ? syntax_.nodeLines() : "",
                  text, structureLine(model_.inputStructure, model_.outputStructure), "}\n");
  }

private:
  /// Whether the sources are just those that reading these nodes would make up.
  bool impliesSources(const std::vector<ModelNode> &nodes, NodeId &next) const {
    for (const ModelNode &node : nodes) {
      for (const NamedArgument &argument : node.arguments)
        if (const auto *block = argument.value.as<Subgraph>();
            block && !impliesSources((*block)->nodes, next))
          return false;
      const SourceNode &source = model_.sources[node.source];
      const std::string &name = node.results.empty() ? node.op : model_[node.results[0]].name;
      if (node.source != next++ || source.name != name || source.op != node.op ||
          source.placement != Placement::Gpu ||
          !concat(source.module, source.location, source.code, source.reason).empty())
        return false;
    }
    return true;
  }

  std::string reference(ValueRef ref) const { return "%" + nameText(model_[ref].name); }

  std::string declaration(ValueRef ref) {
    const ModelValue &value = model_[ref];
    return concat(reference(ref), ": ",
                  value.kind == PortKind::Tensor ? syntax_.tensorType(value.dtype, value.shape)
                  : value.kind == PortKind::None ? "none"
                                                 : syntax_.number(value.kind, value.number),
                  value.isChannelsLast ? " channels_last" : "");
  }

  std::string declarations(const std::vector<ValueRef> &refs) {
    std::vector<std::string> parts;
    for (ValueRef ref : refs)
      parts.push_back(declaration(ref));
    return join(parts);
  }

  std::string inputLine(const ModelPort &input) {
    const auto *ref = input.value.as<ValueRef>();
    if (!ref)
      return concat("  input ", nameText(input.name), " = ", argument(input.value, "  "), "\n");
    return concat("  input ", declaration(*ref),
                  input.name == model_[*ref].name ? "" : " as " + nameText(input.name), "\n");
  }

  std::string number(const ModelNumber &number) {
    if (number.kind == PortKind::Boolean && number.value.constant())
      return number.value == 0 ? "false" : "true";
    bool isLiteral = number.kind == PortKind::Real ? number.value.realConstant().has_value()
                                                   : number.value.constant().has_value();
    return isLiteral ? toString(number.value) : syntax_.number(number.kind, number.value);
  }

  std::string arguments(const ModelList &list, const std::string &indent) {
    std::vector<std::string> items;
    for (const ModelArgument &item : list)
      items.push_back(argument(item, indent));
    return concat("[", join(items), "]");
  }

  std::string argument(const ModelArgument &value, const std::string &indent) {
    if (const auto *ref = value.as<ValueRef>())
      return reference(*ref);
    if (const auto *literal = value.as<ModelNumber>())
      return number(*literal);
    if (const auto *text = value.as<std::string>())
      return inQuotes(*text);
    if (const auto *dtype = value.as<DType>())
      return toString(*dtype);
    if (const auto *list = value.as<ModelList>())
      return arguments(*list, indent);
    if (const auto *block = value.as<Subgraph>())
      return concat("block(", declarations((*block)->parameters), ") {\n",
                    nodeLines((*block)->nodes, indent + "  "), indent, "  yield ",
                    arguments((*block)->results, indent), "\n", indent, "}");
    return "none";
  }

  std::string nodeLines(const std::vector<ModelNode> &nodes, const std::string &indent) {
    std::string text;
    for (const ModelNode &node : nodes) {
      std::vector<std::string> parts;
      for (const auto &[name, value] : node.arguments)
        parts.push_back(concat(name.empty() ? "" : name + "=", argument(value, indent)));
      text += concat(indent, declarations(node.results), node.results.empty() ? "" : " = ",
                     nameText(node.op), "(", join(parts), ")", node.inPlace ? " in_place" : "",
                     node.obstacle.empty() ? "" : " obstacle " + inQuotes(node.obstacle),
                     namesSources_ ? " from " + syntax_.node(node.source) : "", "\n");
    }
    return text;
  }

  const Model &model_;
  const PrintOptions &options_;
  SyntaxWriter syntax_;
  bool namesSources_ = true;
};

} // namespace

std::string toString(const Model &model, const PrintOptions &options) {
  return ModelPrinter(model, options).print();
}

} // namespace pumice
