// Matrix units take halves. So an operand of bfloat16 becomes one of float32, which is then stored
// as halves by the rules for any other. It holds the same numbers, unless only products see them.
#include "Analyses.h"

#include "pumice/IR/Roles.h"

#include <algorithm>
#include <unordered_map>

namespace pumice::precision {
namespace {

/// Those beside a constant of integers are the scales of a quantized weight.
void addOperands(const Graph &graph, const std::vector<bool> &constant, Scalar operand,
                 std::set<ValueId> &found) {
  std::vector<Scalar> loads = loadsOf(operand);
  bool isQuantized = std::ranges::any_of(
      loads, [&](Scalar load) { return constant[load->tensor] && isInteger(load->stored); });
  for (Scalar load : loads)
    if (graph[load->tensor].dtype == DType::BF16 &&
        (load == operand || (constant[load->tensor] && !isQuantized)))
      found.insert(load->tensor);
}

/// A rounded factor moves a term by no more than its sum will be rounded.
Scalar withExactFactors(Scalar product) {
  // Each part once, since a square holds its factor twice.
  std::unordered_map<Scalar, Scalar> exact;
  forEachPart(product, [&](Scalar part) {
    if (part.op() == ScalarOp::Narrow && part->stored == DType::BF16)
      exact.emplace(part, exact.at(part.operand(0)));
    else if (part.op() == ScalarOp::Mul)
      exact.emplace(part, exact.at(part.operand(0)) * exact.at(part.operand(1)));
    else
      exact.emplace(part, part);
  });
  return exact.at(product);
}

bool isOnlyMultiplied(const Graph &graph, ValueId id, std::span<const ValueId> users) {
  return std::ranges::all_of(users, [&](ValueId user) {
    std::vector<Scalar> operands = matrixOperandsOf(graph[user]);
    return std::ranges::all_of(graph[user].bodies(), [&](Scalar body) {
      return std::ranges::none_of(loadsOf(body), [&](Scalar load) {
        return load->tensor == id && (load != body || std::ranges::count(operands, body) == 0);
      });
    });
  });
}

/// Nothing if it must stay as it is.
std::optional<ValueId> widen(Graph &graph, ValueId id, bool isConstant, bool mustBeRounded) {
  Value value = graph[id];
  Index at = value.outerVariables();
  if (isConstant)
    return graph.add(mapLike(value, DType::F32, value.shape, graph.load(id, at)));
  if (value.onCpu || !value.is<prim::Map, prim::Contraction, prim::Attention>())
    return std::nullopt;
  Scalar exact = value.is<prim::Map>() ? elementOf(value) : Scalar::real(0, DType::F32);
  if (!value.is<prim::Map>()) {
    value.dtype = DType::F32;
    exact = graph.load(graph.add(value), at);
  }
  graph[id].dtype = DType::F32;
  Scalar rounded = cast(exact, DType::BF16);
  graph[id].primitive = prim::Map{mustBeRounded ? rounded : withExactFactors(rounded)};
  return id;
}

} // namespace

void widenBfloatOperands(Graph &graph) {
  std::vector<bool> constant = graph.constantValues(), results = resultValues(graph);
  std::vector<bool> exported = valuesForHost(graph);
  std::vector<ValueId> readers = graph.liveValues();
  std::erase_if(readers, [&](ValueId id) { return constant[id] || runsOnHost(graph[id]); });
  std::set<ValueId> operands;
  for (ValueId id : readers)
    if (graph[id].is<prim::Contraction, prim::Attention>())
      for (Scalar operand : matrixOperandsOf(graph[id]))
        addOperands(graph, constant, operand, operands);
  std::erase_if(operands,
                [&](ValueId id) { return !constant[id] && (results[id] || exported[id]); });
  if (operands.empty())
    return;

  std::vector<std::vector<ValueId>> users = usersOf(graph);
  std::set<ValueId> rounded = operands;
  std::erase_if(rounded, [&](ValueId id) { return isOnlyMultiplied(graph, id, users[id]); });

  auto firstNew = static_cast<ValueId>(graph.values.size());
  std::map<ValueId, ValueId> widened;
  for (ValueId id : operands)
    if (std::optional<ValueId> wide = widen(graph, id, constant[id], rounded.contains(id)))
      widened[id] = *wide;
  for (ValueId id = firstNew; id < graph.values.size(); ++id)
    if (!graph[id].is<prim::Map>())
      readers.push_back(id);
  Rewriter fromWidened([&](Scalar part) {
    auto found = part.op() == ScalarOp::Load ? widened.find(part->tensor) : widened.end();
    return found == widened.end()
               ? part
               : Scalar::load(found->second, DType::F32, part->index, part->zeroOutside);
  });
  for (ValueId id : readers)
    rewriteBodies(graph[id].primitive, std::ref(fromWidened));
}

} // namespace pumice::precision
