#include "pumice/IR/Edit.h"
#include "pumice/IR/Rewrite.h"
#include "pumice/Support/Hash.h"
#include "pumice/Symbolic/Analysis.h"
#include "pumice/Transforms/Passes.h"

#include <algorithm>
#include <numeric>

namespace pumice {
namespace {

constexpr size_t kMostConstantParts = 64;
/// A constant this small is stored even if it is larger than its operands.
constexpr int64_t kSmallConstantBytes = 4096;
/// A table computed from little or nothing, such as of sines, is stored up to this size.
constexpr int64_t kLargestTableBytes = int64_t{16} << 20;

bool isEmpty(const Shape &shape) { return std::ranges::find(shape, Expr(0)) != shape.end(); }
int64_t bytesOf(const Value &value) {
  return typicalValue(product(value.shape)) * byteSize(value.dtype);
}

bool isView(const Value &map) {
  Scalar body = elementOf(map);
  if (body.op() == ScalarOp::Narrow && body.operand(0).op() == ScalarOp::Constant)
    return true;
  return body->operands.empty() &&
         std::ranges::none_of(body->index, [](Expr position) { return position->hasIndirect; });
}

bool sameDefinition(const Value &a, const Value &b) {
  return a.primitive == b.primitive && a.dtype == b.dtype && a.shape == b.shape &&
         a.onCpu == b.onCpu && a.keepsPrecision == b.keepsPrecision;
}

/// A loop over one term, or over none, is a map.
std::optional<Scalar> withoutTrivialLoop(const Value &value) {
  if (const auto *sort = value.as<prim::Sort>(); sort && sort->length == 1)
    return Scalar::integer(0, value.dtype);
  if (const auto *scan = value.as<prim::Scan>(); scan && value.shape[scan->axis] == 1)
    return scan->term;
  bool hasNoTerm = isEmpty(value.inner());
  if (!hasNoTerm && product(value.inner()) != 1)
    return std::nullopt;
  if (const auto *sum = value.as<prim::Contraction>())
    return hasNoTerm ? sum->addend : sum->lhs * sum->rhs + sum->addend;
  if (const auto *reduce = value.as<prim::Reduce>())
    return hasNoTerm ? identityOf(reduce->combine, reduce->term.type()) : reduce->term;
  return std::nullopt;
}

class Simplifier {
public:
  explicit Simplifier(Graph &graph)
      : graph_(graph), constant_(graph.constantValues()), canonical_(graph.values.size()),
        transparent_(graph.values.size()) {
    std::iota(canonical_.begin(), canonical_.end(), 0);
  }

  void run() {
    for (ValueId id : graph_.liveValues()) {
      if (prim::ControlFlow *control = graph_[id].controlFlow())
        for (ValueId &operand : control->operands)
          operand = canonical_[operand];
      if (!graph_[id].isComputed())
        continue;
      seeThroughOperands(id);
      if (Value &value = graph_[id]; std::optional<Scalar> element = withoutTrivialLoop(value))
        value.primitive = prim::Map{cast(*element, value.dtype)};
      canonical_[id] = findEqual(id);
      if (canonical_[id] != id && graph_[canonical_[id]].isComputed())
        absorbSources(graph_[canonical_[id]], graph_[id]);
      transparent_[id] = graph_[id].is<prim::Map>() &&
                         (isView(graph_[id]) || (constant_[id] && enlarges(graph_[id])));
    }
    for (Port &output : graph_.outputs)
      if (output.kind == PortKind::Tensor)
        output.tensor = canonical_[output.tensor];
    for (StateUpdate &update : graph_.updates)
      update.value = canonical_[update.value];
    std::erase_if(graph_.updates, [](StateUpdate update) { return update.state == update.value; });
  }

private:
  void seeThroughOperands(ValueId id) {
    Value &user = graph_[id];
    Rewriter rewriter([&](Scalar part) {
      if (part.op() != ScalarOp::Load)
        return part;
      ValueId operand = canonical_[part->tensor];
      const Value &producer = graph_[operand];
      if (isEmpty(producer.shape))
        return Scalar::integer(0, part.type());
      Scalar load = Scalar::load(operand, part->stored, part->index, part->zeroOutside);
      bool sameSide = constant_[operand] ? constant_[id] || user.onCpu || !usesF64(producer)
                                         : producer.onCpu == runsOnHost(user);
      if (!transparent_[operand] || !sameSide || !keepsIndicesShallow(graph_, load))
        return load;
      if (!constant_[operand] || constant_[id] || !isView(producer))
        absorbSources(user, producer);
      return inlinedLoad(graph_, load);
    });
    rewriteBodies(user.primitive, std::ref(rewriter));
  }

  static bool usesF64(const Value &value) {
    bool found = false;
    forEachPart(value.bodies(), [&](Scalar part) { found |= part.type() == DType::F64; });
    return found;
  }

  bool enlarges(const Value &map) const {
    size_t parts = partCount(map.bodies());
    if (bytesOf(map) <= kSmallConstantBytes || parts > kMostConstantParts)
      return false;
    int64_t operandBytes = 0, largest = 0;
    for (Scalar load : loadsOf(map.bodies())) {
      operandBytes += bytesOf(graph_[load->tensor]);
      largest = std::max(largest, bytesOf(graph_[load->tensor]));
    }
    bool isTable = largest * 16 < bytesOf(map) && bytesOf(map) <= kLargestTableBytes && parts > 3;
    return bytesOf(map) > operandBytes && !isTable;
  }

  ValueId findEqual(ValueId id) {
    const Value &value = graph_[id];
    if (value.is<prim::Map>() && elementOf(value).op() == ScalarOp::Load) {
      Scalar body = elementOf(value);
      const Value &source = graph_[body->tensor];
      if (source.shape == value.shape && source.dtype == value.dtype &&
          body->index == value.outerVariables())
        return body->tensor;
    }
    uint64_t hash = product(value.shape)->hash;
    for (Scalar body : value.bodies())
      hash = stableHash(hash, body->hash);
    std::vector<ValueId> &candidates = seen_[hash];
    for (ValueId candidate : candidates)
      if (sameDefinition(graph_[candidate], value))
        return candidate;
    candidates.push_back(id);
    return id;
  }

  Graph &graph_;
  std::vector<bool> constant_;
  std::vector<ValueId> canonical_;
  /// Maps that every user computes for itself.
  std::vector<bool> transparent_;
  std::unordered_map<uint64_t, std::vector<ValueId>> seen_;
};

} // namespace

void simplify(Graph &graph) { Simplifier(graph).run(); }

} // namespace pumice
