#include "Families.h"

#include <cmath>

namespace pumice {
namespace {

/// Back to a product, a softmax and a product, each of which has fewer operands.
Tensor attendInSteps(Builder &b, const Value &whole) {
  const auto &attention = whole.get<prim::Attention>();
  size_t last = whole.rank() - 1;
  Shape rows = erased(whole.shape, last), scores = joined(rows, {attention.keys});
  auto placed = [](Scalar body, const Index &at, Expr key, Expr depth) {
    return substitute(body, joined(at, {key, depth}));
  };
  auto factor = [&](Scalar body) {
    return
        [=](const Index &at, const Index &depth) { return placed(body, at, at.back(), depth[0]); };
  };
  Tensor dots = b.contract(scores, DType::F32, {attention.depth}, factor(attention.query),
                           factor(attention.key));
  Tensor score = b.map(scores, DType::F32, [&](const Index &at) {
    return Rewriter([&](Scalar part) { return part.op() == ScalarOp::Partial ? dots(at) : part; })(
        placed(attention.score, at, at.back(), 0));
  });
  Tensor largest =
      b.reduce(Combine::Max, rows, DType::F32, {attention.keys},
               [&](const Index &at, const Index &key) { return score(joined(at, key)); });
  Tensor total = b.reduce(
      Combine::Sum, rows, DType::F32, {attention.keys},
      [&](const Index &at, const Index &key) { return exp(score(joined(at, key)) - largest(at)); });
  Tensor weights = b.map(scores, DType::F32, [&](const Index &at) {
    Index row = erased(at, last);
    Scalar weight = exp(score(at) - largest(row)) / total(row);
    return attention.zeroMaskedRows ? select(isEqual(largest(row), -INFINITY), 0, weight) : weight;
  });
  return b.contract(
      whole.shape, whole.dtype, {attention.keys},
      [&](const Index &at, const Index &key) { return weights(replaced(at, last, key[0])); },
      [&](const Index &at, const Index &key) { return placed(attention.value, at, key[0], 0); });
}

} // namespace

void expandToPlain(Graph &graph, ValueId id) {
  Value whole = graph[id];
  Builder b(graph);
  b.workFor(whole);
  if (whole.is<prim::Attention>()) {
    attendInSteps(b, whole);
  } else if (whole.is<prim::Sort>() && whole.extents() != whole.shape) {
    b.map(whole.shape, whole.dtype, b.add(whole.extents(), whole.dtype, whole.primitive));
  } else {
    return;
  }
  graph[id].primitive = std::move(graph.values.back().primitive);
  graph.values.pop_back();
}

} // namespace pumice
