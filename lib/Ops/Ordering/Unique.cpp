// The distinct elements of a tensor, or its distinct slices along an axis.
#include "Common/Iterate.h"
#include "Ordering/Sorted.h"

namespace pumice::ops {
namespace {

/// Of each run of equal rows: its first row, the run of each row, and its length.
struct EqualRuns {
  Tensor firstRows;
  Tensor runOfRow;
  Tensor lengths;
};

EqualRuns runsOfEqualRows(Builder &b, const Tensor &rows) {
  Expr count = rows.size(0);
  Tensor differs =
      b.reduce(Combine::Max, {count}, DType::Bool, {rows.size(1)},
               [&](const Index &at, const Index &column) {
                 return ~isEqual(rows({at[0], column[0]}), rows({at[0] - 1, column[0]}));
               });
  Runs runs(b, count,
            [&](Expr row) { return cast(holds(isEqual(row, 0)) | differs({row}), DType::I32); });
  Tensor starts = runs.owners(b, runs.readTotal(b, count));
  return {starts, b.map({count}, DType::I64, [&](const Index &at) { return runs.end(at[0]) - 1; }),
          b.map(starts.shape(), DType::I64, [&](const Index &at) {
            return starts.loadOr({at[0] + 1}, Scalar::of(count, DType::I32)) - starts(at);
          })};
}

/// The positions that put the rows in dictionary order: a stable sort by each column, from the
/// last.
Tensor dictionaryOrder(Builder &b, const Tensor &rows) {
  Expr count = rows.size(0), columns = rows.size(1);
  Tensor order =
      b.map({count}, DType::I32, [](const Index &at) { return Scalar::of(at[0], DType::I32); });
  auto sortByColumn = [&](Builder &here, const Tensors &state, Expr round) {
    Tensor moves = here.sort({count}, 0, false, [&](const Index &at) {
      return state[1]({indirectIndex(state[0](at), count), columns - 1 - round});
    });
    return Tensors{pickAlong(here, state[0], 0, moves)};
  };
  return iterate(b, columns, {order}, {rows}, sortByColumn)[0];
}

/// The slices that remain, each slice's place among them, and how many each stands for.
Tensors distinctSlices(Builder &b, const Tensor &self, int64_t dim, bool sorts) {
  size_t axis = wrapAxis(dim, self.rank());
  Shape slice = erased(self.shape(), axis);
  Tensor rows = view(b, self, {self.size(axis), product(slice)}, [&](const Index &at) {
    return inserted(slice.empty() ? Index() : delinearize(at[1], slice), axis, at[0]);
  });
  if (!sorts) {
    EqualRuns runs = runsOfEqualRows(b, rows);
    return {pickAlong(b, self, axis, runs.firstRows), runs.runOfRow, runs.lengths};
  }
  Tensor order = dictionaryOrder(b, rows);
  EqualRuns runs = runsOfEqualRows(b, pickAlong(b, rows, 0, order));
  // Sorting a permutation inverts it.
  Tensor places = b.sort(order.shape(), 0, false, order);
  return {pickAlong(b, self, axis, pickAlong(b, order, 0, runs.firstRows)),
          pickAlong(b, runs.runOfRow, 0, places), runs.lengths};
}

/// A result that was not asked for is empty.
Tensors distinctElements(Builder &b, const Tensor &self, bool sorts, bool inverse, bool counts) {
  Tensors all = distinctSlices(b, flatten(b, self), 0, sorts);
  Tensor nothing = full(b, {0}, DType::I64, {});
  return {all[0], inverse ? reshape(b, all[1], self.shape()) : nothing, counts ? all[2] : nothing};
}

const Op kUnique({"_unique2(Tensor self, bool sorted=True, bool return_inverse=False, "
                  "bool return_counts=False) -> (Tensor, Tensor, Tensor)",
                  "_unique(Tensor self, bool sorted=True, bool return_inverse=False) "
                  "-> (Tensor, Tensor)"},
                 {},
                 [](Builder &b, const Tensor &self, bool /*sorted*/, bool inverse, bool counts) {
                   return distinctElements(b, self, true, inverse, counts);
                 });
const Op kUniqueConsecutive(
    "unique_consecutive(Tensor self, bool return_inverse=False, bool return_counts=False, "
    "int? dim=None) -> (Tensor, Tensor, Tensor)",
    {}, [](Builder &b, const Tensor &self, bool inverse, bool counts, std::optional<int64_t> dim) {
      // PyTorch takes dim=0 of a vector for no dim. Any other dim gives every result.
      if (!dim || (*dim == 0 && self.rank() == 1))
        return distinctElements(b, self, false, inverse, counts);
      return distinctSlices(b, self, *dim, false);
    });
const Op kUniqueSlices("unique_dim(Tensor self, int dim, bool sorted=True, "
                       "bool return_inverse=False, bool return_counts=False) "
                       "-> (Tensor, Tensor, Tensor)",
                       {ranks("self", 1)}, [](Builder &b, const Tensor &self, int64_t dim) {
                         return distinctSlices(b, self, dim, true);
                       });

} // namespace
} // namespace pumice::ops
