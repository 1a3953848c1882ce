// Products in which each run of rows meets a matrix of its own, as in a mixture of experts.
#include "Common/Products.h"
#include "Indexing/Positions.h"

namespace pumice::ops {
namespace {

constexpr int64_t kMostRowsPerTile = 128;

/// Runs of an axis, given by where each ends.
class RowGroups {
public:
  RowGroups(Builder &b, const Tensor &offsets, Expr rows)
      : ends_(b.map(offsets.shape(), DType::I32, [&](const Index &at) {
          Scalar end = b.check(offsets(at), isAtMost(offsets.loadOrZero({at[0] - 1}), offsets(at)),
                               "offs must not decrease or be negative");
          return min(end, Scalar::of(rows, offsets.dtype()));
        })) {}

  Expr count() const { return ends_.size(0); }
  Scalar start(Expr group) const { return ends_.loadOrZero({group - 1}); }
  Scalar end(Expr group) const { return ends_({group}); }

private:
  Tensor ends_;
};

/// [rows, depth] by [groups, depth, columns]. Each group's rows are padded to whole tiles, and the
/// tiles are the batch of one product, so a matrix that has no rows is never read. A tile is as
/// tall as the average group: then padding at most doubles the work, and single rows have none.
Tensor multiplyRowGroups(Builder &b, const Tensor &lhs, const Tensor &rhs, const Tensor &offsets,
                         DType dtype) {
  Expr rows = lhs.size(0), depth = sameSize(b, lhs.size(1), rhs.size(1));
  Expr count = sameSize(b, offsets.size(0), rhs.size(0));
  b.guard(isLess(0, count), "there must be at least one group");
  RowGroups groups(b, offsets, rows);
  Expr height = max(min(ceilDiv(rows, max(count, 1)), kMostRowsPerTile), 1);
  // The second bound is implied, but only it shows how little memory the tiles take.
  Expr tileCount = min(floorDiv(rows + min(count, rows) * (height - 1), height),
                       min(rows, count + max(count, ceilDiv(rows, kMostRowsPerTile))));
  Scalar tall = Scalar::of(height, DType::I32);
  Runs tiles(b, count, [&](Expr group) {
    return (groups.end(group) - groups.start(group) + tall - 1) / tall;
  });

  // A tile that is left over reads the same matrix as the last in use.
  Tensor owners = b.map({tileCount}, DType::I32, [&](const Index &at) {
    Scalar tile = min(Scalar::of(at[0], DType::I32), tiles.total() - 1);
    return partitionPoint(count, [&](Expr group) { return isAtMost(tiles.end(group), tile); });
  });
  auto ownerOf = [&](Expr tile) { return indirectIndex(owners({tile}), count); };
  // How far a group's rows move when they are padded.
  Tensor shifts = b.map({count}, DType::I32, [&](const Index &at) {
    return tiles.end(at[0] - 1) * tall - groups.start(at[0]);
  });
  Tensor padded = b.map({tileCount, height, depth}, lhs.dtype(), [&](const Index &at) {
    Scalar row = Scalar::of(at[0] * height + at[1], DType::I32) - shifts({ownerOf(at[0])});
    return select(isLess(row, groups.end(ownerOf(at[0]))), lhs({indirectIndex(row, rows), at[2]}),
                  0);
  });
  Tensor products = b.contract(
      {tileCount, height, rhs.size(2)}, dtype, {depth},
      [&](const Index &at, const Index &inner) { return padded(replaced(at, 2, inner[0])); },
      [&](const Index &at, const Index &inner) { return rhs({ownerOf(at[0]), inner[0], at[2]}); });

  // Rows past the last group give zeros.
  Tensor places = b.map({rows}, DType::I32, [&](const Index &at) {
    Scalar row = Scalar::of(at[0], DType::I32);
    Scalar own =
        partitionPoint(count, [&](Expr group) { return isAtMost(groups.end(group), row); });
    return select(isLess(row, groups.end(count - 1)), row + shifts({indirectIndex(own, count)}),
                  -1);
  });
  return b.map({rows, rhs.size(2)}, dtype, [&](const Index &at) {
    Scalar place = places({at[0]});
    return select(isLess(place, 0), 0,
                  products({indirectIndex(place / tall, tileCount),
                            indirectIndex(place % tall, height), at[1]}));
  });
}

/// [rows, depth] by [depth, columns], with a result for each run of the depth.
Tensor multiplyDepthGroups(Builder &b, const Tensor &lhs, const Tensor &rhs, const Tensor &offsets,
                           DType dtype) {
  Expr depth = sameSize(b, lhs.size(1), rhs.size(0));
  RowGroups groups(b, offsets, depth);
  auto within = [&](Expr group, Expr position, Scalar element) {
    Scalar place = Scalar::of(position, DType::I32);
    return select(isAtMost(groups.start(group), place) & isLess(place, groups.end(group)), element,
                  0);
  };
  return b.contract(
      {groups.count(), lhs.size(0), rhs.size(1)}, dtype, {depth},
      [&](const Index &at, const Index &inner) {
        return within(at[0], inner[0], lhs({at[1], inner[0]}));
      },
      [&](const Index &at, const Index &inner) {
        return within(at[0], inner[0], rhs({inner[0], at[2]}));
      });
}

Tensor groupedProduct(Builder &b, const Tensor &self, const Tensor &other,
                      const MaybeTensor &offsets, const MaybeTensor &bias,
                      std::optional<DType> requested) {
  require(!bias, "it has a bias, which PyTorch does not support either");
  require(self.dtype() == other.dtype(), "its matrices are ", self.dtype(), " and ", other.dtype());
  DType dtype = requested.value_or(self.dtype());
  if (self.rank() == 3 && other.rank() == 3)
    return matmul(b, self, other, dtype);
  if (!offsets)
    fail(ErrorKind::Unsupported, "offs is None, though a matrix has rank 2");
  if (other.rank() == 3)
    return multiplyRowGroups(b, self, other, *offsets, dtype);
  if (self.rank() == 2)
    return multiplyDepthGroups(b, self, other, *offsets, dtype);
  return transpose(
      b, multiplyRowGroups(b, transpose(b, other, 0, 1), transpose(b, self, 1, 2), *offsets, dtype),
      0, 1);
}
const Op kGroupedProduct(
    {"_grouped_mm(Tensor self, Tensor mat2, Tensor? offs=None, Tensor? bias=None, "
     "ScalarType? out_dtype=None) -> Tensor",
     "transformers::grouped_mm_fallback(Tensor input, Tensor weight, Tensor offs) -> Tensor"},
    {dtypes("self", kFloats), ranks("self", 2, 3), ranks("mat2", 2, 3), dtypes("offs", kIndices),
     ranks("offs", 1, 1)},
    groupedProduct);

} // namespace
} // namespace pumice::ops
