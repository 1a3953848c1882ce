#include "Elements.h"

#include "pumice/IR/Rewrite.h"
#include "pumice/IR/Syntax.h"

#include <bit>
#include <unordered_set>

namespace pumice {
namespace {

class GraphPrinter {
public:
  GraphPrinter(const Module &module, const Graph &graph, const PrintOptions &options,
               SyntaxWriter &syntax)
      : module_(module), graph_(graph), options_(options), syntax_(syntax),
        labels_(graph.values.size()) {}

  std::string statements() {
    std::string text;
    for (const Port &input : graph_.inputs)
      text += inputLine(input);
    for (ValueId id : graph_.liveValues())
      if (labels_[id].empty())
        text += definition(id);
    text += syntax_.guardLines(graph_.guards);
    for (const StateUpdate &update : graph_.updates)
      text += concat("  update ", labels_[update.state], " = ", labels_[update.value], "\n");
    for (size_t position = 0; position < graph_.outputs.size(); ++position) {
      const Port &output = graph_.outputs[position];
      const std::string *mutated =
          output.mutatedInput ? &graph_.inputs[*output.mutatedInput].name : nullptr;
      text += concat("  output ", portValue(output), outputSuffix(output.name, position, mutated),
                     "\n");
    }
    return text + structureLine(graph_.inputStructure, graph_.outputStructure);
  }

private:
  std::string declaration(ValueId id) {
    const Value &value = graph_[id];
    labels_[id] = "%" + labeller_.next(value.name);
    return concat(labels_[id], ": ", syntax_.tensorType(value.dtype, value.shape));
  }

  std::string portValue(const Port &port) {
    if (port.kind == PortKind::Tensor)
      return labels_[port.tensor];
    if (port.kind == PortKind::Text || port.kind == PortKind::None)
      return port.kind == PortKind::Text ? inQuotes(port.text) : "none";
    return syntax_.number(port.kind, port.number);
  }

  std::string inputLine(const Port &input) {
    if (input.kind != PortKind::Tensor)
      return concat("  input ", nameText(input.name), " = ", portValue(input), "\n");
    return concat("  input ", declaration(input.tensor),
                  input.name == graph_[input.tensor].name ? "" : " as " + nameText(input.name),
                  "\n");
  }

  std::string definition(ValueId id) {
    const Value &value = graph_[id];
    std::string head = concat("  ", declaration(id), " = ", nameOf(value.primitive));
    if (const TensorData *data = value.data())
      head += " " + elementsText(*data, value.dtype, value.shape, options_);
    return concat(head, attributes(value), value.isComputed() ? bodies(value.bodies()) : "",
                  blocks(value), "\n");
  }

  std::string blocks(const Value &value) {
    std::string text;
    for (FunctionId callee : value.callees()) {
      text += " block {\n  ";
      for (char c :
           GraphPrinter(module_, module_.functions[callee], options_, syntax_).statements())
        text += c == '\n' ? "\n  " : std::string(1, c);
      text += "}";
    }
    return text;
  }

  std::string controlAttributes(const Value &value) {
    const auto *loop = value.as<prim::Loop>();
    std::vector<Expr> numbers = value.controlFlow()->awaited;
    numbers.insert(numbers.begin(), loop ? loop->count : value.get<prim::Branch>().condition);
    std::vector<std::string> operands;
    for (ValueId operand : value.controlFlow()->operands)
      operands.push_back(labels_[operand]);
    std::string text = " over " + syntax_.shape(numbers);
    text += loop ? " into " + syntax_.expr(loop->round) : "";
    return concat(text, operands.empty() ? "" : concat(" of [", join(operands), "]"),
                  loop && loop->carried != 0 ? concat(" carrying ", loop->carried) : "",
                  loop && loop->sliced != 0 ? concat(" slicing ", loop->sliced) : "");
  }

  std::string primitiveAttributes(const Value &value) {
    std::string over = value.inner().empty() ? "" : " over " + syntax_.shape(value.inner());
    auto along = [&](unsigned axis, Expr length) {
      return concat(" along ", axis,
                    length == value.shape[axis] ? "" : " among " + syntax_.expr(length));
    };
    if (const auto *reduce = value.as<prim::Reduce>())
      return concat(" ", reduce->combine, over);
    if (const auto *attention = value.as<prim::Attention>())
      return concat(over, attention->zeroMaskedRows ? " zero_masked_rows" : "");
    if (const auto *scan = value.as<prim::Scan>())
      return concat(" ", scan->combine, " along ", scan->axis);
    if (const auto *sort = value.as<prim::Sort>())
      return concat(along(sort->axis, sort->length), sort->descending ? " descending" : "");
    if (const auto *scatter = value.as<prim::Scatter>())
      return concat(" ", scatter->combine, over, scatter->isDistinct ? " distinct" : "");
    if (const auto *fourier = value.as<prim::Fourier>())
      return concat(along(fourier->axis, fourier->length), fourier->isInverse ? " inverse" : "");
    if (const auto *read = value.as<prim::Read>())
      return " into " + syntax_.expr(read->symbol);
    if (const auto *result = value.as<prim::Result>())
      return concat(" number ", result->number, " of [", labels_[result->control], "]");
    return value.controlFlow() ? controlAttributes(value) : over;
  }

  std::string attributes(const Value &value) {
    std::string text = concat(primitiveAttributes(value), value.onCpu ? " cpu" : "",
                              value.keepsPrecision ? " precise" : "");
    std::vector<std::string> sources;
    for (NodeId source : value.sources)
      sources.push_back(syntax_.node(source));
    return sources.empty() ? text : concat(text, " from [", join(sources), "]");
  }

  /// A part that is used once is written where it is used, unless the line would grow too long.
  std::string bodies(const std::vector<Scalar> &all) {
    constexpr size_t kLongestInline = 60;
    std::unordered_map<Scalar, size_t> uses;
    std::vector<Scalar> parts;
    forEachPart(all, [&](Scalar part) {
      parts.push_back(part);
      for (Scalar operand : part->operands)
        ++uses[operand];
    });
    for (Scalar body : all)
      ++uses[body];

    texts_.clear();
    std::string lines;
    size_t bound = 0;
    std::unordered_set<Scalar> roots(all.begin(), all.end());
    for (Scalar part : parts) {
      std::string text = operation(part);
      bool isShort = text.size() <= kLongestInline || roots.contains(part);
      if (part.op() != ScalarOp::Constant && (uses[part] != 1 || !isShort)) {
        lines += concat("    $", bound, " = ", text, "\n");
        text = concat("$", bound++);
      }
      texts_.emplace(part, std::move(text));
    }
    std::vector<std::string> results;
    for (Scalar body : all)
      results.push_back(texts_.at(body));
    return lines.empty() ? concat(" { ", join(results), " }")
                         : concat(" {\n", lines, "    ", join(results), "\n  }");
  }

  static std::string constantText(Scalar constant) {
    if (!isFloating(constant.type()))
      return toString(constant->bits);
    auto value = std::bit_cast<double>(constant->bits);
    return constant.type() == DType::F32 ? floatText(static_cast<float>(value))
                                         : toString(Expr::real(value));
  }

  std::string operation(Scalar scalar) {
    std::vector<std::string> parts;
    for (Scalar operand : scalar->operands)
      parts.push_back(texts_.at(operand));
    for (Expr position : scalar->index)
      parts.push_back(syntax_.expr(position, [&](Scalar source) { return texts_.at(source); }));
    switch (scalar.op()) {
    case ScalarOp::Constant:
      return concat(scalar.type(), "(", constantText(scalar), ")");
    case ScalarOp::Symbolic:
      return concat(scalar.type(), "(", parts[0], ")");
    case ScalarOp::Load:
      return concat(labels_[scalar->tensor], "[", join(parts),
                    scalar->zeroOutside ? "] or 0" : "]");
    case ScalarOp::Partial:
      return concat("partial.", scalar.type(), "(", scalar->bits, ")");
    case ScalarOp::Convert:
      return concat("convert.", scalar.type(), "(", parts[0], ")");
    case ScalarOp::Narrow:
      return concat("narrow.", scalar->stored, "(", parts[0], ")");
    case ScalarOp::Check:
      return concat("check(", join(parts), ", ", inQuotes(scalar->message), ")");
    default:
      return concat(scalar.op(), "(", join(parts), ")");
    }
  }

  const Module &module_;
  const Graph &graph_;
  const PrintOptions &options_;
  SyntaxWriter &syntax_;
  Labeller labeller_;
  std::vector<std::string> labels_;
  std::unordered_map<Scalar, std::string> texts_;
};

} // namespace

std::string toString(const Module &module, const PrintOptions &options) {
  SyntaxWriter syntax(module.nodes);
  std::string statements = GraphPrinter(module, module.entry(), options, syntax).statements();
  return concat("graph {\n", syntax.symbolLines(), syntax.nodeLines(), statements, "}\n");
}

} // namespace pumice
