#include "Complex.h"

#include "Mutation/NodeWriter.h"
#include "Mutation/Schemas.h"

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <utility>

namespace pumice {
namespace {

/// A product of more complex factors than this is refused, since each doubles its terms.
constexpr size_t kMostComplexFactors = 4;

/// Splits the nodes of one block. A complex value itself stands for its real part.
class ComplexSplitter {
public:
  ComplexSplitter(Model &model, UniqueNames &names)
      : model_(model), names_(names), out_(model, names) {}

  void split(ModelNode node) {
    out_.setSource(node.source);
    bool involved = std::ranges::any_of(node.results, [&](ValueRef r) { return isComplex(r); });
    bool isControlFlow = false;
    for (const NamedArgument &argument : node.arguments) {
      forEachValue(argument.value, [&](ValueRef value) { involved |= isComplex(value); });
      isControlFlow |= argument.value.as<Subgraph>() != nullptr;
    }
    if (isControlFlow)
      return splitControlFlow(std::move(node));
    if (!involved)
      return out_.nodes().push_back(std::move(node));
    switch (node.obstacle.empty() ? ruleFor(node) : PartRule::None) {
    case PartRule::None:
      return appendOnParts(std::move(node));
    case PartRule::Product:
      return appendProduct(node);
    case PartRule::MakesReals:
      out_.nodes().push_back(node);
      return define(imaginary(node.results.at(0)), "aten.zeros_like.default", node.results[0]);
    case PartRule::OfMagnitudes:
      node.arguments.at(0).value = magnitudes(node.arguments[0].value);
      return out_.nodes().push_back(std::move(node));
    default:
      return appendForEachPart(node);
    }
  }

  /// An input or an output holds the parts along one more axis.
  void splitInput(ModelPort &input) {
    if (std::optional<ValueRef> value = beginPort(input, "aten.view_as_complex.default")) {
      input.value = out_.valueLike(pairsOf(*value));
      out_.nodes().push_back({"complex.view_as_complex.default",
                              {{"self", input.value}},
                              {*value, imaginary(*value)},
                              out_.source()});
    }
  }
  void joinOutput(ModelPort &output) {
    if (std::optional<ValueRef> value = beginPort(output, "aten.view_as_real.default"))
      output.value = out_.append("complex.view_as_real.default",
                                 {{"self", ModelList{*value, imaginary(*value)}}}, pairsOf(*value));
  }

  void splitWeights() {
    std::vector<ModelWeight> imaginaryParts;
    for (ModelWeight &weight : model_.weights) {
      if (!isComplex(weight.value))
        continue;
      for (int64_t &stride : weight.data.strides)
        stride = (Interval{0, stride} * Interval{0, 2}).upper;
      ModelWeight &part = imaginaryParts.emplace_back(weight);
      part.value = imaginary(weight.value);
      part.path += ".imag";
      if (weight.update)
        part.update = imaginary(*weight.update);
      if (!part.data.bytes.empty())
        part.data.bytes = part.data.bytes.subspan(byteSize(model_[weight.value].dtype));
    }
    model_.weights.insert(model_.weights.end(), imaginaryParts.begin(), imaginaryParts.end());
  }

  std::vector<ModelNode> takeNodes() { return std::move(out_.nodes()); }

private:
  bool isComplex(ValueRef value) const { return model_[value].isComplex(); }

  /// A conversion to a float is linear, unlike one to a bool.
  PartRule ruleFor(const ModelNode &node) const {
    std::string_view name = atenName(node.op);
    if ((name == "to" || name == "type_as") && node.op != "aten.to.dtype" &&
        isFloating(model_[node.results.at(0)].dtype))
      return PartRule::Linear;
    return traitsOf(node.op).parts;
  }

  ValueRef imaginary(ValueRef value) {
    if (auto found = imaginary_.find(value); found != imaginary_.end())
      return found->second;
    ModelValue part = model_[value];
    part.name += "_imag";
    return imaginary_[value] = out_.valueLike(std::move(part));
  }
  ValueRef zerosLike(ValueRef value) {
    return out_.append("aten.zeros_like.default", {{"self", value}}, model_[value]);
  }
  ValueRef imaginaryOrZeros(ValueRef value) {
    if (model_[value].kind != PortKind::Tensor)
      return value;
    return isComplex(value) ? imaginary(value) : zerosLike(value);
  }
  void define(ValueRef result, std::string op, ValueRef operand) {
    out_.nodes().push_back({std::move(op), {{"self", operand}}, {result}, out_.source()});
  }
  ModelArgument magnitudes(const ModelArgument &operand) {
    return replaceValues(operand, [&](ValueRef value) {
      if (!isComplex(value))
        return value;
      return out_.append("complex.abs.default", {{"self", ModelList{value, imaginary(value)}}},
                         model_[value]);
    });
  }

  ModelValue pairsOf(ValueRef value) const {
    ModelValue pairs = model_[value];
    pairs.shape.emplace_back(2);
    pairs.encoding = Encoding::Plain;
    return pairs;
  }
  /// Nothing unless the port is complex.
  std::optional<ValueRef> beginPort(ModelPort &port, const std::string &op) {
    const auto *value = port.value.as<ValueRef>();
    if (!value || !isComplex(*value))
      return std::nullopt;
    port.encoding = Encoding::Complex;
    out_.setSource(model_.sources.size());
    model_.sources.push_back({.name = names_.claim(port.name + "_parts"), .op = op});
    return *value;
  }

  /// Each complex value is followed by its imaginary part.
  template <class Item> std::vector<Item> withBothParts(const std::vector<Item> &items) {
    std::vector<Item> both;
    for (const Item &item : items) {
      both.push_back(item);
      forEachValue(item, [&](ValueRef value) {
        if (isComplex(value))
          both.push_back(imaginary(value));
      });
    }
    return both;
  }

  void splitControlFlow(ModelNode node) {
    for (NamedArgument &argument : node.arguments) {
      if (const auto *list = argument.value.as<ModelList>())
        argument.value = withBothParts(*list);
      const auto *block = argument.value.as<Subgraph>();
      if (!block)
        continue;
      ComplexSplitter body(model_, names_);
      for (const ModelNode &inner : (*block)->nodes)
        body.split(inner);
      argument.value = std::make_shared<const ModelBlock>(body.withBothParts((*block)->parameters),
                                                          body.takeNodes(),
                                                          body.withBothParts((*block)->results));
    }
    node.results = withBothParts(node.results);
    out_.nodes().push_back(std::move(node));
  }

  void appendForEachPart(const ModelNode &node) {
    ModelNode real = node, other = node;
    bool hasOther = std::ranges::any_of(node.results, [&](ValueRef r) { return isComplex(r); });
    for (size_t position = 0; position < node.arguments.size(); ++position) {
      const auto &[name, value] = node.arguments[position];
      const auto *ref = value.as<ValueRef>();
      bool isFill = (name == "value" || name == "fill_value" || name == "s") && !value.isNone() &&
                    (!ref || model_[*ref].kind != PortKind::Tensor);
      // A complex number is written as the list of its parts.
      if (const auto *parts = value.as<ModelList>(); isFill && parts && parts->size() == 2) {
        real.arguments[position].value = parts->at(0);
        other.arguments[position].value = parts->at(1);
      } else if (isFill) {
        other.arguments[position].value = ModelNumber{0};
      } else if (hasOther && holdsData(name)) {
        other.arguments[position].value =
            replaceValues(value, [&](ValueRef operand) { return imaginaryOrZeros(operand); });
      }
    }
    out_.nodes().push_back(real);
    if (!hasOther)
      return;
    bool conjugates = traitsOf(node.op).parts == PartRule::Conjugates;
    for (ValueRef &result : other.results)
      result = conjugates ? out_.valueLike(model_[result]) : imaginary(result);
    out_.nodes().push_back(other);
    if (conjugates)
      define(imaginary(node.results[0]), "aten.neg.default", other.results[0]);
  }

  /// One real product for each choice of a part of each factor. Bit k of a choice says that factor
  /// k gives its imaginary part, and each such part multiplies the term by i.
  void appendProduct(const ModelNode &node) {
    std::string_view name = atenName(node.op);
    std::string_view biasName = name == "addmm" || name == "baddbmm" ? "self" : "bias";
    size_t factors = 0;
    for (const NamedArgument &argument : node.arguments)
      if (argument.name != biasName)
        forEachValue(argument.value, [&](ValueRef value) { factors += isComplex(value) ? 1 : 0; });
    auto isComplexNumber = [&](std::string_view scale) {
      return node.find(scale) && node.find(scale)->as<ModelList>();
    };
    if (factors == 0 || factors > kMostComplexFactors || isComplexNumber("alpha") ||
        isComplexNumber("beta"))
      return appendOnParts(node);

    ValueRef result = node.results.at(0);
    std::array<std::optional<ValueRef>, 2> sums;
    for (unsigned choice = 0; choice < 1U << factors; ++choice) {
      ModelNode term = node;
      unsigned remaining = choice;
      for (NamedArgument &argument : term.arguments)
        argument.value = replaceValues(argument.value, [&](ValueRef value) {
          if (argument.name == biasName)
            return choice == 0 ? value : choice == 1 ? imaginaryOrZeros(value) : zerosLike(value);
          bool isChosen = isComplex(value) && (std::exchange(remaining, remaining / 2) & 1) != 0;
          return isChosen ? imaginary(value) : value;
        });
      ValueRef part = out_.append(term.op, term.arguments, model_[result]);
      int turns = std::popcount(choice) + (name == "vdot" && (choice & 1) != 0 ? 2 : 0);
      if (turns % 4 >= 2)
        part = out_.append("aten.neg.default", {{"self", part}}, model_[result]);
      std::optional<ValueRef> &sum = sums[turns % 2];
      if (sum)
        part = out_.append("aten.add.Tensor", {{"self", *sum}, {"other", part}}, model_[result]);
      sum = part;
    }
    define(result, "aten.alias.default", sums[0].value());
    define(imaginary(result), "aten.alias.default", sums[1].value());
  }

  void appendOnParts(ModelNode node) {
    if (atenName(node.op).empty())
      node.obstacle = "it has a complex operand or result; use torch.view_as_real";
    else
      node.op = complexFormOf(node.op);
    for (NamedArgument &argument : node.arguments)
      argument.value = replaceValues(argument.value, [&](ValueRef value) -> ModelArgument {
        if (isComplex(value))
          return ModelList{value, imaginary(value)};
        return value;
      });
    node.results = withBothParts(node.results);
    out_.nodes().push_back(std::move(node));
  }

  Model &model_;
  UniqueNames &names_;
  NodeWriter out_;
  std::map<ValueRef, ValueRef> imaginary_;
};

} // namespace

void splitComplexValues(Model &model) {
  if (std::ranges::none_of(model.values, &ModelValue::isComplex))
    return;
  UniqueNames names;
  for (const ModelValue &value : model.values)
    names.claim(value.name);
  ComplexSplitter splitter(model, names);
  for (ModelPort &input : model.inputs)
    splitter.splitInput(input);
  splitter.splitWeights();
  for (ModelNode &node : model.nodes)
    splitter.split(std::move(node));
  for (ModelPort &output : model.outputs)
    splitter.joinOutput(output);
  model.nodes = splitter.takeNodes();
  for (ModelValue &value : model.values)
    value.encoding = Encoding::Plain;
}

} // namespace pumice
