#include "pumice/IR/Print.h"

#include "pumice/Support/Text.h"

#include <unordered_map>

namespace pumice {
namespace {

/// Prints one value, with a line for each operation of its bodies.
class ValuePrinter {
public:
  explicit ValuePrinter(const Graph &graph) : graph_(graph) {}

  std::string print(ValueId id) {
    const Value &value = graph_[id];
    std::vector<std::string> results;
    for (Scalar body : value.bodies)
      results.push_back(name(body));
    std::string head =
        concat("  ", tensor(id), ": ", value.dtype, value.shape, " = ", value.primitive);
    if (value.bodies.empty())
      return head + "\n";
    if (value.primitive == Primitive::Reduce || value.primitive == Primitive::Scatter)
      head += concat(" ", value.combine);
    if (!value.inner.empty())
      head += concat(" over ", value.inner);
    return concat(head, value.onCpu ? " cpu" : "", " {\n", lines_, "    yield ", join(results),
                  "\n  }\n");
  }

  std::string tensor(ValueId id) const { return concat("%", graph_[id].name, ".", id); }

private:
  std::string text(Expr expr) {
    return toString(expr, [&](Expr part) -> std::optional<std::string> {
      if (part.kind() != ExprKind::Indirect)
        return std::nullopt;
      return concat("indirect(", name(indirectSource(part)), ", ", part->operands[0], ")");
    });
  }

  std::string name(Scalar scalar) {
    if (std::optional<double> value = scalar.constant())
      return concat(scalar.type(), "(", *value, ")");
    if (auto found = names_.find(scalar); found != names_.end())
      return found->second;
    std::vector<std::string> parts;
    for (Scalar operand : scalar->operands)
      parts.push_back(name(operand));
    for (Expr position : scalar->index)
      parts.push_back(text(position));
    std::string result = concat("$", names_.size());
    lines_ += concat("    ", result, " = ");
    if (scalar.op() == ScalarOp::Load)
      lines_ += concat(tensor(scalar->tensor), "[", join(parts),
                       scalar->zeroOutside ? "] or 0\n" : "]\n");
    else
      lines_ += concat(scalar.op(), ".", scalar.type(), "(", join(parts), ")\n");
    return names_[scalar] = result;
  }

  const Graph &graph_;
  std::unordered_map<Scalar, std::string> names_;
  std::string lines_;
};

} // namespace

std::string toString(const Graph &graph) {
  std::string text = "graph {\n";
  for (const Guard &guard : graph.guards)
    text += concat("  guard ", guard.condition, "\n");
  for (ValueId id : graph.liveValues())
    text += ValuePrinter(graph).print(id);
  for (const Port &output : graph.outputs)
    text += concat("  output ", ValuePrinter(graph).tensor(output.tensor), "\n");
  return text + "}\n";
}

} // namespace pumice
