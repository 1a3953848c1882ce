#include "Elements.h"

#include "pumice/IR/Rewrite.h"
#include "pumice/IR/Syntax.h"

#include <bit>
#include <unordered_set>

namespace pumice {
namespace {

class GraphPrinter {
public:
  GraphPrinter(const Graph &graph, const PrintOptions &options, SyntaxWriter &syntax)
      : graph_(graph), options_(options), syntax_(syntax), labels_(graph.values.size()) {}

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
    std::string head = concat("  ", declaration(id), " = ", value.primitive);
    if (value.primitive == Primitive::Weight || value.primitive == Primitive::State)
      head += " " + elementsText(value.data, value.dtype, value.shape, options_);
    return concat(head, attributes(value), value.bodies.empty() ? "" : bodies(value), blocks(value),
                  "\n");
  }

  std::string blocks(const Value &value) {
    std::string text;
    for (const Graph &block : value.blocks) {
      text += " block {\n  ";
      for (char c : GraphPrinter(block, options_, syntax_).statements())
        text += c == '\n' ? "\n  " : std::string(1, c);
      text += "}";
    }
    return text;
  }

  std::string attributes(const Value &value) {
    using enum Primitive;
    std::string text;
    if (value.primitive == Reduce || value.primitive == Scan || value.primitive == Scatter)
      text += concat(" ", value.combine);
    if (!value.inner.empty())
      text += " over " + syntax_.shape(value.inner);
    if (value.primitive == Scan || value.primitive == Sort)
      text += concat(" along ", value.axis);
    if (value.primitive == Read || value.primitive == While || value.primitive == Repeat)
      text += " into " + syntax_.expr(value.symbol);
    if (value.primitive == Result)
      text += concat(" number ", value.axis);
    std::vector<std::string> operands;
    for (ValueId operand : value.operands)
      operands.push_back(labels_[operand]);
    text += concat(operands.empty() ? "" : concat(" of [", join(operands), "]"),
                   value.carried == 0 ? "" : concat(" carrying ", value.carried),
                   value.sliced == 0 ? "" : concat(" slicing ", value.sliced));
    text += concat(value.descending ? " descending" : "",
                   value.zeroMaskedRows ? " zero_masked_rows" : "", value.onCpu ? " cpu" : "",
                   value.keepsPrecision ? " precise" : "");
    std::vector<std::string> sources;
    for (NodeId source : value.sources)
      sources.push_back(syntax_.node(source));
    return sources.empty() ? text : concat(text, " from [", join(sources), "]");
  }

  /// A part that is used once is written where it is used, unless the line would grow too long.
  std::string bodies(const Value &value) {
    constexpr size_t kLongestInline = 60;
    std::unordered_map<Scalar, size_t> uses;
    std::vector<Scalar> parts;
    forEachPart(value.bodies, [&](Scalar part) {
      parts.push_back(part);
      for (Scalar operand : part->operands)
        ++uses[operand];
    });
    for (Scalar body : value.bodies)
      ++uses[body];

    texts_.clear();
    std::string lines;
    size_t bound = 0;
    std::unordered_set<Scalar> roots(value.bodies.begin(), value.bodies.end());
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
    for (Scalar body : value.bodies)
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

  const Graph &graph_;
  const PrintOptions &options_;
  SyntaxWriter &syntax_;
  Labeller labeller_;
  std::vector<std::string> labels_;
  std::unordered_map<Scalar, std::string> texts_;
};

} // namespace

std::string toString(const Graph &graph, const PrintOptions &options) {
  SyntaxWriter syntax(graph.nodes);
  std::string statements = GraphPrinter(graph, options, syntax).statements();
  return concat("graph {\n", syntax.symbolLines(), syntax.nodeLines(), statements, "}\n");
}

} // namespace pumice
