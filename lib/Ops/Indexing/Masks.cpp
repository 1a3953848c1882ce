// Operators that pack or spread elements, most of them to a size that depends on the data.
#include "Indexing/Positions.h"

namespace pumice::ops {
namespace {

/// One row of coordinates for each row-major position in `shape`.
Tensor coordinateRows(Builder &b, const Tensor &positions, const Shape &shape, int64_t pastTheEnd) {
  return b.map({positions.size(0), shape.size()}, DType::I64, [&](const Index &at) {
    Scalar rest = positions({at[0]});
    Scalar coordinate = Scalar::integer(0, DType::I32);
    for (size_t axis = shape.size(); axis-- > 0;) {
      Scalar size = Scalar::of(shape[axis], DType::I32);
      coordinate = select(holds(isEqual(at[1], axis)), rest % size, coordinate);
      rest = rest / size;
    }
    return select(isLess(positions({at[0]}), Scalar::of(product(shape), DType::I32)),
                  cast(coordinate, DType::I64), pastTheEnd);
  });
}

const Op kNonzero({"nonzero(Tensor self) -> Tensor", "argwhere(Tensor self) -> Tensor"}, {},
                  [](Builder &b, const Tensor &self) {
                    return coordinateRows(b, nonzeroPositions(b, self), self.shape(), 0);
                  });
const Op kNonzeroStatic("nonzero_static(Tensor self, *, SymInt size, int fill_value=-1) -> Tensor",
                        {}, [](Builder &b, const Tensor &self, Expr size, int64_t fill) {
                          b.guard(isAtMost(0, size), "size must not be negative");
                          Tensor positions = Runs::ofNonzero(b, self).owners(b, size);
                          return coordinateRows(b, positions, self.shape(), fill);
                        });
const Op kNonzeroTuple({"nonzero_numpy(Tensor self) -> Tensor[]",
                        "where(Tensor condition) -> Tensor[]"},
                       {}, [](Builder &b, const Tensor &self) {
                         Tensors coordinates = nonzeroCoordinates(b, self);
                         for (Tensor &coordinate : coordinates)
                           coordinate = convert(b, coordinate, DType::I64);
                         return coordinates;
                       });

Tensor maskedSelect(Builder &b, const Tensor &self, const Tensor &mask) {
  Shape shape = broadcastShapes(b, self.shape(), mask.shape());
  return pickAlong(b, flatten(b, expand(b, self, shape)), 0,
                   nonzeroPositions(b, expand(b, mask, shape)));
}
const Op kMaskedSelect("masked_select(Tensor self, Tensor mask) -> Tensor", kMovesElements,
                       {dtypes("mask", kBool)}, maskedSelect);

Tensor maskedScatter(Builder &b, const Tensor &self, const Tensor &mask, const Tensor &source) {
  Shape shape = broadcastShapes(b, self.shape(), mask.shape());
  Tensor chosen = expand(b, mask, shape);
  Tensor flat = flatten(b, source);
  Runs runs = Runs::ofNonzero(b, chosen);
  return b.map(shape, self.dtype(), [&](const Index &at) {
    Scalar used = runs.end(linearize(at, shape));
    Scalar value = cast(flat({indirectIndex(used - 1, flat.size(0))}), self.dtype());
    return b.check(select(chosen(at), value, self(broadcastIndex(at, self.shape(), shape))),
                   isAtMost(used, Scalar::of(flat.size(0), DType::I32)),
                   "the mask selects more elements than source has");
  });
}
const Op kMaskedScatter("masked_scatter(Tensor self, Tensor mask, Tensor source) -> Tensor",
                        readingAnywhere(kMovesElements), {dtypes("mask", kBool)}, maskedScatter);

/// For each place of the result, the i32 position that is repeated there.
Tensor repeatedPositions(Builder &b, const Tensor &repeats, std::optional<Expr> outputSize) {
  Runs runs(b, repeats.size(0), [&](Expr run) {
    Scalar count = repeats({run});
    Scalar narrow = cast(count, DType::I32);
    return b.check(narrow, isAtMost(0, count) & isEqual(cast(narrow, count.type()), count),
                   "a number of repeats is negative or too large");
  });
  if (!outputSize)
    return runs.owners(b, runs.readTotal(b, std::nullopt));
  Tensor owners = runs.owners(b, *outputSize);
  return b.map(owners.shape(), DType::I32, [&](const Index &at) {
    return b.check(owners(at), isEqual(runs.total(), Scalar::of(*outputSize, DType::I32)),
                   "output_size is not the sum of the repeats");
  });
}
const Op kRepeatPositions(
    "repeat_interleave.Tensor(Tensor repeats, *, SymInt? output_size=None) -> Tensor",
    {dtypes("repeats", kIndices), ranks("repeats", 1, 1)},
    [](Builder &b, const Tensor &repeats, std::optional<Expr> outputSize) {
      return convert(b, repeatedPositions(b, repeats, outputSize), repeats.dtype());
    });

Tensor repeatInterleave(Builder &b, const Tensor &self, const Operand &repeats,
                        std::optional<int64_t> dim, std::optional<Expr> outputSize) {
  Tensor source = dim ? atLeastVector(b, self) : flatten(b, self);
  size_t axis = wrapAxis(dim.value_or(0), source.rank());
  if (const MaybeTensor &counts = repeats.tensor())
    return pickAlong(b, source, axis,
                     repeatedPositions(b, expand(b, *counts, {source.size(axis)}), outputSize));
  Expr count = repeats.number().value_or(Number()).value;
  b.guard(isAtMost(0, count), "a number of repeats must not be negative");
  Shape shape = replaced(source.shape(), axis, source.size(axis) * count);
  if (outputSize)
    sameSize(b, *outputSize, shape[axis]);
  return view(b, source, shape, [&](const Index &at) {
    return replaced(at, axis, floorDiv(at[axis], max(count, 1)));
  });
}
const Op kRepeatInterleave(
    {"repeat_interleave.self_Tensor(Tensor self, Tensor repeats, int? dim=None, *, "
     "SymInt? output_size=None) -> Tensor",
     "repeat_interleave.self_int(Tensor self, SymInt repeats, int? dim=None, *, "
     "SymInt? output_size=None) -> Tensor"},
    kMovesElements, {dtypes("repeats", kIndices), ranks("repeats", 0, 1)}, repeatInterleave);

constexpr int64_t kMostTriangleRows = 1 << 20;

auto triangleIndices(bool upper) {
  return [=](Builder &b, int64_t rows, int64_t columns, int64_t offset,
             std::optional<DType> dtype) {
    require(rows <= kMostTriangleRows, "row is ", rows, ", and the limit is ", kMostTriangleRows);
    auto rowLength = [&](Expr row) {
      Expr left = min(max(row + offset + (upper ? 0 : 1), 0), columns);
      return upper ? columns - left : left;
    };
    Expr count = 0;
    for (int64_t row = 0; row < rows; ++row)
      count += rowLength(row);
    Runs runs(b, rows, [&](Expr row) { return Scalar::of(rowLength(row), DType::I32); });
    Tensor owners = runs.owners(b, count);
    return b.map({2, count}, dtype.value_or(DType::I64), [&](const Index &at) {
      Expr row = indirectIndex(owners({at[1]}), rows);
      Scalar column =
          Scalar::of(at[1] + (upper ? columns : rowLength(row)), DType::I32) - runs.end(row);
      return select(holds(isEqual(at[0], 0)), owners({at[1]}), column);
    });
  };
}
const Op kLowerTriangleIndices(
    "tril_indices(int row, int col, int offset=0, *, ScalarType? dtype=long, Layout? layout=None, "
    "Device? device=None, bool? pin_memory=None) -> Tensor",
    {outputDTypes(0, kIndices)}, triangleIndices(false));
const Op kUpperTriangleIndices(
    "triu_indices(int row, int col, int offset=0, *, ScalarType? dtype=long, Layout? layout=None, "
    "Device? device=None, bool? pin_memory=None) -> Tensor",
    {outputDTypes(0, kIndices)}, triangleIndices(true));

} // namespace
} // namespace pumice::ops
