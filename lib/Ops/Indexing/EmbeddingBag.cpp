// Sums, means and maxima of runs of an embedding table's rows, and limits on their norms.
#include "Indexing/Positions.h"

namespace pumice::ops {
namespace {

// Numbered as in PyTorch.
enum class BagMode : uint8_t { Sum, Mean, Max };

class Bags {
public:
  Bags(Builder &b, const Tensor &indices, const Tensor &offsets, bool endsWithTotal,
       std::optional<Expr> skippedRow)
      : b_(b), indices_(indices), count_(offsets.size(0) - (endsWithTotal ? 1 : 0)),
        skippedRow_(skippedRow), owners_(b.map(indices.shape(), DType::I32, [&](const Index &at) {
          auto hasStarted = [&](Expr bag) {
            return isAtMost(offsets({bag}), Scalar::of(at[0], offsets.dtype()));
          };
          return b.check(partitionPoint(offsets.size(0), hasStarted) - 1,
                         isEqual(offsets.loadOrZero({0}), 0), "offsets must start at 0");
        })) {
    b.guard(isAtMost(0, count_), "offsets must hold the total");
  }

  Expr count() const { return count_; }
  const Tensor &owners() const { return owners_; }

  /// Combines `term`, a function of an index's position and a further index within `trailing`.
  Tensor combine(Combine how, const Shape &trailing, DType dtype, const Builder::Body &term) const {
    return b_.scatter(
        how, joined({count_}, trailing), dtype,
        [&](const Index &) { return identityOf(how, dtype); }, joined(indices_.shape(), trailing),
        [&](const Index &at) {
          Scalar owner = owners_({at[0]});
          Scalar counts = isLess(owner, Scalar::of(count_, DType::I32));
          if (skippedRow_)
            counts =
                counts & ~isEqual(indices_({at[0]}), Scalar::of(*skippedRow_, indices_.dtype()));
          return Builder::Update{replaced(at, 0, indirectIndex(owner, count_)), term(at), counts};
        });
  }

private:
  Builder &b_;
  Tensor indices_;
  Expr count_;
  std::optional<Expr> skippedRow_;
  Tensor owners_;
};

/// Gives the bags, each index's bag, the bags' sizes, and the rows that the maxima came from.
Tensors embeddingBag(Builder &b, const Tensor &weight, const Tensor &indices, const Tensor &offsets,
                     int64_t modeNumber, const MaybeTensor &scales, bool endsWithTotal,
                     std::optional<Expr> skippedRow, const Recorded &recorded) {
  require(modeNumber >= 0 && modeNumber <= 2, "mode is ", modeNumber);
  auto mode = static_cast<BagMode>(modeNumber);
  if (scales)
    sameSize(b, scales->numel(), indices.size(0));
  Bags bags(b, indices, offsets, endsWithTotal, skippedRow);
  MaybeTensor firsts;
  if (mode == BagMode::Max)
    firsts = bags.combine(Combine::Min, {}, DType::I32,
                          [](const Index &at) { return Scalar::of(at[0], DType::I32); });
  auto bagOf = [&](const Index &at) { return indirectIndex(bags.owners()({at[0]}), bags.count()); };
  auto element = [&](const Index &at) {
    Scalar value = weight({b.checkedIndex(indices({at[0]}), weight.size(0), false), at[1]});
    // PyTorch starts from a bag's first row and takes each larger one, so a later NaN is lost.
    if (firsts)
      value = select(isNan(value) & isLess((*firsts)({bagOf(at)}), Scalar::of(at[0], DType::I32)),
                     -infinityLike(value), value);
    return scales ? value * cast((*scales)({at[0]}), value.type()) : value;
  };
  Shape features{weight.size(1)};
  Tensor sizes = bags.combine(Combine::Sum, {}, DType::I32,
                              [](const Index &) { return Scalar::integer(1, DType::I32); });
  Tensor totals = bags.combine(mode == BagMode::Max ? Combine::Max : Combine::Sum, features,
                               computeType(weight.dtype()), element);
  Tensor result = b.map(totals.shape(), weight.dtype(), [&](const Index &at) {
    Scalar size = cast(sizes({at[0]}), totals.dtype());
    return select(isEqual(size, 0), 0, mode == BagMode::Mean ? totals(at) / size : totals(at));
  });

  DType integer = promoteTypes(indices.dtype(), offsets.dtype());
  // PyTorch's kernels leave out or lengthen what only a gradient would need.
  auto asRecorded = [&](const Tensor &vector, size_t result) {
    Expr length = vector.size(0);
    if (result < recorded.count() && isEqual(product(recorded.shapes[result]), length) == 0)
      length = product(recorded.shapes[result]) == 0 ? 0 : offsets.size(0);
    return b.map({length}, integer, [&](const Index &at) { return vector.loadOrZero(at); });
  };
  Tensors results{result, asRecorded(bags.owners(), 1), asRecorded(sizes, 2)};
  if (mode != BagMode::Max) {
    results.push_back(asRecorded(sizes, 3));
    return results;
  }
  Tensor winners = bags.combine(Combine::Min, features, DType::I32, [&](const Index &at) {
    Scalar value = element(at);
    return select(isNan(value) | isEqual(value, totals({bagOf(at), at[1]})),
                  Scalar::of(at[0], DType::I32), identityOf(Combine::Min, DType::I32));
  });
  results.push_back(b.map(totals.shape(), integer, [&](const Index &at) {
    return select(isEqual(sizes({at[0]}), 0), 0,
                  indices({indirectIndex(winners(at), indices.size(0))}));
  }));
  return results;
}

const std::initializer_list<Constraint> kBagOperands = {
    dtypes("weight", kFloats),        ranks("weight", 2, 2),       dtypes("indices", kIndices),
    ranks("indices", 1, 1),           dtypes("offsets", kIndices), ranks("offsets", 1, 1),
    ranks("per_sample_weights", 1, 1)};

const Op kEmbeddingBag(
    {"embedding_bag.padding_idx(Tensor weight, Tensor indices, Tensor offsets, "
     "bool scale_grad_by_freq, int mode, bool sparse, Tensor? per_sample_weights, "
     "bool include_last_offset, int? padding_idx) -> (Tensor, Tensor, Tensor, Tensor)",
     "embedding_bag(Tensor weight, Tensor indices, Tensor offsets, bool scale_grad_by_freq=False, "
     "int mode=0, bool sparse=False, Tensor? per_sample_weights=None, "
     "bool include_last_offset=False) -> (Tensor, Tensor, Tensor, Tensor)"},
    kBagOperands,
    [](Builder &b, const Tensor &weight, const Tensor &indices, const Tensor &offsets, bool,
       int64_t mode, bool, const MaybeTensor &scales, bool endsWithTotal,
       std::optional<Expr> skippedRow, const Recorded &recorded) {
      if (skippedRow)
        skippedRow = wrapPosition(*skippedRow, weight.size(0));
      return embeddingBag(b, weight, indices, offsets, mode, scales, endsWithTotal, skippedRow,
                          recorded);
    });

// Here a padding_idx of -1 means none.
const Op kEmbeddingBagKernel(
    {"_embedding_bag(Tensor weight, Tensor indices, Tensor offsets, bool scale_grad_by_freq=False, "
     "int mode=0, bool sparse=False, Tensor? per_sample_weights=None, "
     "bool include_last_offset=False, int padding_idx=-1) -> (Tensor, Tensor, Tensor, Tensor)",
     "_embedding_bag_forward_only(Tensor weight, Tensor indices, Tensor offsets, "
     "bool scale_grad_by_freq=False, int mode=0, bool sparse=False, "
     "Tensor? per_sample_weights=None, bool include_last_offset=False, int padding_idx=-1) "
     "-> (Tensor, Tensor, Tensor, Tensor)"},
    kBagOperands,
    [](Builder &b, const Tensor &weight, const Tensor &indices, const Tensor &offsets, bool,
       int64_t mode, bool, const MaybeTensor &scales, bool endsWithTotal, int64_t skippedRow,
       const Recorded &recorded) {
      return embeddingBag(b, weight, indices, offsets, mode, scales, endsWithTotal,
                          skippedRow < 0 ? std::nullopt : std::optional<Expr>(skippedRow),
                          recorded);
    });

/// Scales down each row that `indices` names until its norm is at most `limit`.
Tensor renormalizeRows(Builder &b, const Tensor &self, const Tensor &indices, double limit,
                       double p) {
  Tensor named = b.scatter(
      Combine::Replace, {self.size(0)}, DType::Bool,
      [](const Index &) { return Scalar::boolean(false); }, indices.shape(),
      [&](const Index &at) {
        return Builder::Update{{b.checkedIndex(indices(at), self.size(0), true)},
                               Scalar::boolean(true)};
      });
  Tensor norms = normOf(b, {self.shape(), {1}, false}, self.dtype(), p, self);
  return b.map(self.shape(), self.dtype(), [&](const Index &at) {
    Scalar norm = norms({at[0]});
    return self(at) * select(named({at[0]}) & isLess(limit, norm), limit / (norm + 1e-7), 1);
  });
}
const Op kRenormalizeRows(
    "embedding_renorm(Tensor self, Tensor indices, float max_norm, float norm_type) -> Tensor",
    {dtypes("self", kFloats), ranks("self", 2, 2), dtypes("indices", kIndices)}, renormalizeRows);

} // namespace
} // namespace pumice::ops
