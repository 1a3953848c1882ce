// A long sum with few results is taken in chunks by many workgroups, and those are then combined in
// a fixed order.
#include "Families.h"

#include <algorithm>
#include <cmath>

namespace pumice::algorithms {
namespace {

/// The terms that a workgroup takes for each wait on memory, along a row and in a product's tile.
constexpr double kTermsPerWait = 1024;
constexpr double kTileTermsPerWait = 512;
constexpr double kTileResults = 256;
/// Chunks part a norm or a softmax into a kernel for each of its passes, and a product from its
/// epilogue, which their own time does not show.
constexpr double kLostFusion = 1.5;

/// One inner axis, cut into runs.
struct Chunking {
  size_t axis;
  int64_t length;
};

/// The outermost axis that has enough positions keeps the inner ones whole for vector loads.
std::optional<Chunking> chunkingInto(const Shape &inner, int64_t chunks) {
  constexpr int64_t kVectorMultiple = 8;
  for (size_t axis = 0; axis < inner.size(); ++axis) {
    int64_t extent = fearedLength(inner[axis]),
            multiple = axis + 1 == inner.size() ? kVectorMultiple : 1;
    if (extent >= chunks * multiple)
      return Chunking{axis, (extent + chunks * multiple - 1) / (chunks * multiple) * multiple};
  }
  return std::nullopt;
}

/// Gives `partial` a first axis of chunks, and the rewrite of a term that goes with it.
std::function<Scalar(Scalar term, Scalar outside)> cut(const Value &whole, Chunking chunking,
                                                       Shape &shape, Shape &inner) {
  Expr extent = inner[chunking.axis];
  shape = inserted(whole.shape, 0, ceilDiv(extent, chunking.length));
  inner[chunking.axis] = min(extent, chunking.length);
  Index variables = variablesFor(joined(shape, inner)), values = axesFrom(variables, 1);
  Expr &position = values[whole.rank() + chunking.axis];
  position += variables[0] * chunking.length;
  Expr inside = isLess(position, extent);
  return [values, inside](Scalar term, Scalar outside) {
    return select(holds(inside), checkedOnlyIf(substitute(term, values), inside), outside);
  };
}

Tensor combineChunks(Builder &b, const Tensor &partial, Combine combine) {
  return b.reduce(combine, axesFrom(partial.shape(), 1), partial.dtype(), {partial.size(0)},
                  [&](const Index &at, const Index &chunk) { return partial(joined(chunk, at)); });
}

/// `groups` workgroups would take the whole sums, `perWait` terms at a time.
Offers offerChunks(const Job &job, const Shape &inner, double groups, double perWait,
                   const std::function<Tensor(Builder &, Chunking)> &build) {
  double results = likelyCount(job.value.shape);
  auto terms = static_cast<double>(fearedLength(product(inner)));
  double reading = job.streaming(groups * terms);
  Offers offers{concat("sum ", std::llround(results), "x", std::llround(terms))};
  offers.legal.push_back({{{"whole"}, std::hypot(job.waiting(groups, terms / perWait), reading)}});
  for (int64_t chunks = 2; chunks <= 4096; chunks *= 2) {
    std::optional<Chunking> chunking = chunkingInto(inner, chunks);
    auto count = static_cast<double>(chunks);
    if (!chunking ||
        results * count * 4 > static_cast<double>(job.target.maxStorageBufferRange) / 8)
      break;
    double first = std::hypot(job.waiting(groups * count, 2 + terms / count / perWait), reading);
    double second = job.waiting(results / kTileResults, 1 + count / kTermsPerWait) +
                    2 * job.streaming(results * count);
    offers.legal.push_back(
        {{{"chunks", {{"count", chunks}}}, first + kLostFusion * (job.rates.dispatch + second)},
         [build, chunking = *chunking](Builder &b) { return build(b, chunking); }});
  }
  return offers;
}

} // namespace

Offers offersFor(const Job &job, const prim::Reduce &reduce) {
  if (reduce.limit)
    return {};
  auto build = [&](Builder &b, Chunking chunking) {
    prim::Reduce partial = reduce;
    Shape shape;
    DType type = reduce.term.type();
    partial.term = cut(job.value, chunking, shape, partial.inner)(reduce.term,
                                                                  identityOf(reduce.combine, type));
    return combineChunks(b, b.add(shape, type, partial), reduce.combine);
  };
  // The pixels of a channel lie far apart, so a load brings fewer terms.
  double perWait = reduce.inner.size() > 1 ? kTermsPerWait / 2 : kTermsPerWait;
  return offerChunks(job, reduce.inner, likelyCount(job.value.shape), perWait, build);
}

Offers offersFor(const Job &job, const prim::Contraction &product) {
  auto build = [&](Builder &b, Chunking chunking) {
    prim::Contraction partial = product;
    Shape shape;
    DType type = product.lhs.type();
    auto inChunk = cut(job.value, chunking, shape, partial.inner);
    partial.addend = Scalar::integer(0, type);
    partial.lhs = inChunk(product.lhs, partial.addend);
    partial.rhs = inChunk(product.rhs, partial.addend);
    Tensor sums = combineChunks(b, b.add(shape, type, partial), Combine::Sum);
    return b.map(sums.shape(), type, [&](const Index &at) { return sums(at) + product.addend; });
  };
  // Only the results that share an operand make a tile.
  std::array<double, 2> sides = {1, 1};
  for (unsigned axis = 0; axis < job.value.rank(); ++axis)
    if (product.lhs.uses(axis) != product.rhs.uses(axis))
      sides[product.lhs.uses(axis) ? 0 : 1] *= likelyCount({job.value.shape[axis]});
  double side = std::sqrt(kTileResults), results = likelyCount(job.value.shape);
  bool hasTiles = std::min(sides[0], sides[1]) > 2;
  Offers offers = offerChunks(
      job, product.inner,
      hasTiles ? results / (std::min(sides[0], side) * std::min(sides[1], side)) : results,
      hasTiles ? kTileTermsPerWait : 2 * kTermsPerWait, build);
  offers.problem += hasTiles ? " tiled" : " multiplied";
  return offers;
}

} // namespace pumice::algorithms
