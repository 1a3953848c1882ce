#include "pumice/IR/Edit.h"

#include "pumice/IR/Builder.h"
#include "pumice/IR/Rewrite.h"

#include <algorithm>
#include <unordered_set>

namespace pumice {
namespace {

/// Whether `inner` is out of range whenever `outer` is, so that it can supply the zeros itself.
bool fallsOutsideToo(const Graph &graph, Scalar inner, Scalar outer) {
  std::vector<Expr> tested;
  for (size_t axis = 0; axis < inner->index.size(); ++axis)
    tested.push_back(isWithin(inner->index[axis], graph[inner->tensor].shape[axis]));
  for (size_t axis = 0; axis < outer->index.size(); ++axis) {
    Expr inside = isWithin(outer->index[axis], graph[outer->tensor].shape[axis]);
    if (!provably(inside) && std::ranges::find(tested, inside) == tested.end())
      return false;
  }
  return true;
}

void addVaryingParts(Expr expr, std::unordered_set<Expr> &parts) {
  if (!expr.isUniform() && expr.kind() != ExprKind::Variable && parts.insert(expr).second)
    for (Expr operand : expr->operands)
      addVaryingParts(operand, parts);
}

size_t depthOfOwnIndex(Scalar part) {
  std::unordered_set<Expr> parts;
  for (Expr position : part->index)
    addVaryingParts(position, parts);
  return std::ranges::count_if(parts, [](Expr piece) {
    return piece.kind() != ExprKind::Sum && piece.kind() != ExprKind::Product;
  });
}

} // namespace

bool contains(Scalar body, ScalarOp op) {
  bool found = false;
  forEachPart(body, [&](Scalar part) { found |= part.op() == op; });
  return found;
}

size_t partCount(std::span<const Scalar> bodies) {
  size_t count = 0;
  forEachPart(bodies, [&](Scalar) { ++count; });
  return count;
}

size_t codeSize(std::span<const Scalar> bodies) {
  size_t count = 0;
  std::unordered_set<Expr> indexParts;
  forEachPart(bodies, [&](Scalar part) {
    ++count;
    for (Expr position : part->index)
      addVaryingParts(position, indexParts);
  });
  return count + indexParts.size();
}

size_t indexDepth(std::span<const Scalar> bodies) {
  size_t deepest = 0;
  forEachPart(bodies, [&](Scalar part) { deepest = std::max(deepest, depthOfOwnIndex(part)); });
  return deepest;
}

bool keepsIndicesShallow(const Graph &graph, Scalar load) {
  size_t outer = depthOfOwnIndex(load), inner = indexDepth(graph[load->tensor].bodies());
  if (outer == 0 || inner == 0 || outer + inner <= kDeepestIndex)
    return true;
  Scalar composed = substitute(elementOf(graph[load->tensor]), load->index);
  return indexDepth(std::span(&composed, 1)) <= std::max({kDeepestIndex, outer, inner});
}

Scalar checkedOnlyIf(Scalar body, Expr applies) {
  if (provably(applies))
    return body;
  return Rewriter([&](Scalar part) {
    if (part.op() != ScalarOp::Check)
      return part;
    return Scalar::check(part.operand(0), part.operand(1) | ~holds(applies), part->message);
  })(body);
}

Scalar inlinedLoad(const Graph &graph, Scalar load) {
  const Value &producer = graph[load->tensor];
  Scalar body = substitute(elementOf(producer), load->index);
  if (contains(elementOf(producer), ScalarOp::Check))
    body = checkedOnlyIf(body, isInside(load->index, producer.shape));
  // An index that the map ignores, as a broadcast does, must still be checked.
  for (size_t axis = 0; axis < load->index.size(); ++axis)
    if (Expr position = load->index[axis]; position->hasIndirect && !elementOf(producer).uses(axis))
      forEachPart(Scalar::of(position, DType::I32), [&](Scalar part) {
        if (part.op() == ScalarOp::Check)
          body = Scalar::check(body, part.operand(1), part->message);
      });
  if (!load->zeroOutside)
    return body;
  if (body.op() == ScalarOp::Load && fallsOutsideToo(graph, body, load))
    return Scalar::load(body->tensor, body->stored, body->index, true);
  return select(holds(isInside(load->index, producer.shape)), body, 0);
}

void inlineInto(Graph &graph, ValueId user, ValueId producer) {
  Rewriter inliner([&](Scalar part) {
    return part.op() == ScalarOp::Load && part->tensor == producer ? inlinedLoad(graph, part)
                                                                   : part;
  });
  rewriteBodies(graph[user].primitive, std::ref(inliner));
  absorbSources(graph[user], graph[producer]);
}

void redirectLoads(Value &user, ValueId original, ValueId replacement) {
  Rewriter redirect([&](Scalar part) {
    if (part.op() != ScalarOp::Load || part->tensor != original)
      return part;
    return Scalar::load(replacement, part->stored, part->index, part->zeroOutside);
  });
  rewriteBodies(user.primitive, std::ref(redirect));
}

void absorbSources(Value &value, const Value &absorbed) {
  if (absorbed.sources.empty())
    return;
  NodeId last = value.sources.empty() ? absorbed.sources.back() : value.sources.back();
  value.sources.insert(value.sources.end(), absorbed.sources.begin(), absorbed.sources.end());
  std::ranges::sort(value.sources);
  value.sources.erase(std::ranges::unique(value.sources).begin(), value.sources.end());
  std::erase(value.sources, last);
  value.sources.push_back(last);
}

Value mapLike(const Value &like, DType dtype, Shape shape, Scalar body) {
  return {.name = like.name,
          .dtype = dtype,
          .shape = std::move(shape),
          .primitive = prim::Map{body},
          .sources = like.sources,
          .onCpu = like.onCpu,
          .keepsPrecision = like.keepsPrecision};
}

Scalar materialize(Graph &graph, ValueId owner, Scalar part) {
  Shape extents = graph[owner].extents(), shape;
  Index variables = variablesFor(extents), renamed(extents.size()), at;
  for (size_t id = 0; id < extents.size(); ++id) {
    if (!part.uses(id))
      continue;
    renamed[id] = Expr::variable(shape.size(), extents[id]);
    shape.push_back(extents[id]);
    at.push_back(variables[id]);
  }
  bool narrow = part.op() == ScalarOp::Load || part.op() == ScalarOp::Narrow;
  Value map = mapLike(graph[owner], narrow ? part->stored : part.type(), std::move(shape),
                      substitute(part, std::move(renamed)));
  return graph.load(graph.add(std::move(map)), std::move(at));
}

ValueId addCopy(Graph &graph, ValueId original) {
  const Value &value = graph[original];
  return graph.add(
      mapLike(value, value.dtype, value.shape, graph.load(original, value.outerVariables())));
}

std::vector<std::vector<ValueId>> usersOf(const Graph &graph) {
  std::vector<std::vector<ValueId>> users(graph.values.size());
  for (ValueId id : graph.liveValues())
    for (Scalar load : loadsOf(graph[id].bodies()))
      if (users[load->tensor].empty() || users[load->tensor].back() != id)
        users[load->tensor].push_back(id);
  return users;
}

std::vector<bool> resultValues(const Graph &graph) {
  std::vector<bool> results(graph.values.size());
  for (const Port &output : graph.outputs)
    if (output.kind == PortKind::Tensor)
      results[output.tensor] = true;
  for (const StateUpdate &update : graph.updates)
    results[update.value] = true;
  for (const Value &value : graph.values)
    if (const prim::ControlFlow *control = value.controlFlow())
      for (ValueId operand : control->operands)
        results[operand] = true;
  return results;
}

} // namespace pumice
