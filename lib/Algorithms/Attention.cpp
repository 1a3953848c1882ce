// Attention is one kernel, unless that lacks matrix units and its scores are few enough to store.
#include "Families.h"

#include <algorithm>
#include <cmath>

namespace pumice::algorithms {

/// Fewer would leave a product's tiles mostly empty.
constexpr int64_t kFewestStoredQueries = 16;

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

Tensor attendInPieces(Builder &b, const Value &whole) {
  constexpr int64_t kScoresInPiece = int64_t{1} << 24, kMostPieces = 64;
  Shape rows = erased(whole.shape, whole.rank() - 1);
  std::optional<int64_t> most = upperBound(product(rows) * whole.get<prim::Attention>().keys);
  int64_t wanted = std::min(most.value_or(0) / kScoresInPiece, kMostPieces);
  // Pieces of the heads share nothing, where those of the queries would each read all the keys.
  auto outer = std::ranges::find_if(rows, [&](Expr size) { return size.range().lower >= wanted; });
  auto axis = static_cast<size_t>(
      (outer != rows.end() ? outer : std::ranges::max_element(rows, {}, fearedLength)) -
      rows.begin());
  int64_t pieces = std::min(wanted, upperBound(rows[axis]).value_or(wanted));
  if (pieces <= 1)
    return attendInSteps(b, whole);

  Expr length = ceilDiv(rows[axis], pieces);
  // The last pieces overlap, so that none passes the end.
  auto startOf = [&](int64_t number) { return min(length * number, rows[axis] - length); };
  std::vector<Tensor> results;
  for (int64_t number = 0; number < pieces; ++number) {
    Value piece = whole;
    piece.shape[axis] = length;
    Index values = variablesFor(piece.extents());
    values[axis] += startOf(number);
    rewriteBodies(piece.primitive, [&](Scalar body) { return substitute(body, values); });
    results.push_back(attendInSteps(b, piece));
  }
  return b.map(whole.shape, whole.dtype, [&](const Index &at) {
    auto elementOf = [&](int64_t number) {
      return results[number](replaced(at, axis, at[axis] - startOf(number)));
    };
    Scalar element = elementOf(0);
    for (int64_t number = 1; number < pieces; ++number)
      element = select(holds(isLess(at[axis], length * number)), element, elementOf(number));
    return element;
  });
}

void dropHiddenKeys(Graph &graph, ValueId id) {
  Value value = graph[id];
  auto &attention = value.get<prim::Attention>();
  Scalar limit = attention.keyLimit.value();
  Shape rows = value.shape;
  for (unsigned axis = 0; axis < rows.size(); ++axis)
    rows[axis] = limit.uses(axis) ? rows[axis] : 1;
  Builder b(graph);
  b.workFor(value);
  Tensor most = b.reduce(Combine::Max, {}, DType::I32, rows, [&](const Index &, const Index &row) {
    return substitute(limit, joined(row, {0, 0}));
  });
  Expr seen = Expr::symbol(concat("keys_of_", value.name, "_", id), {}, SymbolOrigin::Data);
  b.add({}, DType::I32, prim::Read{most({}), seen});

  attention.keys = min(max(seen, 1), attention.keys);
  Index variables = variablesFor(value.extents());
  rewriteBodies(value.primitive, [&](Scalar body) { return substitute(body, variables); });
  graph[id] = std::move(value);
}

Offers offersFor(const Job &job, const prim::Attention &attention) {
  const Value &whole = job.value;
  Shape rows = erased(whole.shape, whole.rank() - 1);
  // Scores that are stored must stay in the caches, and hidden keys would not be skipped.
  auto mostBytes =
      static_cast<double>(upperBound(product(rows) * attention.keys * 4).value_or(INT64_MAX));
  auto units = static_cast<double>(job.target.computeUnits);
  if (job.mayUseHalves || whole.dtype != DType::F32 || attention.keyLimit ||
      rows.back().range().lower < kFewestStoredQueries || attention.keys.range().lower == 0 ||
      mostBytes > job.rates.unitCacheBytes * units)
    return {};
  double scores = likelyCount(joined(rows, {attention.keys}));
  double width = likelyCount({attention.depth + whole.shape.back()});
  double products = scores * width / (job.rates.floatProducts.products * units);
  Offers offers{concat("attention ", std::llround(likelyCount(rows)), "x",
                       typicalValue(attention.keys), "x", std::llround(width))};
  offers.legal.push_back({{{"whole"}, job.rates.fusedAttention * products}});
  offers.legal.push_back(
      {{{"stored-scores"}, products + job.streaming(4 * scores) + 3 * job.rates.dispatch},
       [&whole](Builder &b) { return attendInSteps(b, whole); }});
  return offers;
}

} // namespace pumice::algorithms
