// Parts of a tensor, and copies of a tensor with one part replaced.
#include "Common/Lowering.h"

namespace pumice::ops {
namespace {

const Op kSlice(withCopies({"slice.Tensor(Tensor self, int dim=0, SymInt? start=None, "
                            "SymInt? end=None, SymInt step=1) -> Tensor"}),
                viewing(ViewKind::Slice), {ranks("self", 1)}, slice);
const Op kSelect(withCopies({"select.int(Tensor self, int dim, SymInt index) -> Tensor"}),
                 viewing(ViewKind::Select), {ranks("self", 1)}, selectAt);
const Op
    kNarrow(withCopies({"narrow(Tensor self, int dim, SymInt start, SymInt length) -> Tensor"}),
            viewing(ViewKind::Other), {ranks("self", 1)}, narrow);
const Op
    kNarrowFromTensor("narrow.Tensor(Tensor self, int dim, Tensor start, SymInt length) -> Tensor",
                      viewing(ViewKind::Other),
                      {ranks("self", 1), ranks("start", 0, 0), dtypes("start", kIntegers)},
                      [](Builder &b, const Tensor &self, int64_t dim, const Tensor &start,
                         Expr length) { return narrow(b, self, dim, b.read(start({})), length); });

Tensor overwrite(Builder &b, const Tensor &self, const Tensor &source, size_t axis,
                 SliceRange range) {
  Tensor part =
      expand(b, convert(b, source, self.dtype()), replaced(self.shape(), axis, range.length));
  if (part.shape() == self.shape() && range.start == Expr(0))
    return part;
  return b.map(self.shape(), self.dtype(), [&](const Index &at) {
    Expr offset = at[axis] - range.start;
    Expr position = floorDiv(offset, range.step);
    Expr isWritten = both(isWithin(position, range.length), isEqual(mod(offset, range.step), 0));
    return select(holds(isWritten), part(replaced(at, axis, position)), self(at));
  });
}
const Op kSliceScatter(
    "slice_scatter(Tensor self, Tensor src, int dim=0, SymInt? start=None, SymInt? end=None, "
    "SymInt step=1) -> Tensor",
    kMovesElements, {ranks("self", 1)},
    [](Builder &b, const Tensor &self, const Tensor &source, int64_t dim, std::optional<Expr> start,
       std::optional<Expr> end, Expr step) {
      size_t axis = wrapAxis(dim, self.rank());
      return overwrite(b, self, source, axis, sliceRange(b, self.size(axis), start, end, step));
    });
const Op kSelectScatter(
    "select_scatter(Tensor self, Tensor src, int dim, SymInt index) -> Tensor", kMovesElements,
    {ranks("self", 1)},
    [](Builder &b, const Tensor &self, const Tensor &source, int64_t dim, Expr index) {
      size_t axis = wrapAxis(dim, self.rank());
      Tensor part = unsqueeze(b, expand(b, source, erased(self.shape(), axis)), dim);
      return overwrite(b, self, part, axis, {checkedPosition(b, index, self.size(axis)), 1, 1});
    });

/// A view of a dense, row-major tensor, given by sizes, strides and an offset.
class StridedWindow {
public:
  StridedWindow(Builder &b, const Tensor &base, Shape sizes, Shape strides,
                std::optional<Expr> offset)
      : base_(base.shape()), sizes_(std::move(sizes)), strides_(std::move(strides)),
        offset_(offset.value_or(0)) {
    require(sizes_.size() == strides_.size(), "size and stride differ in length");
    Expr last = offset_;
    for (size_t axis = 0; axis < sizes_.size(); ++axis) {
      b.guard(both(isAtMost(0, sizes_[axis]), isAtMost(0, strides_[axis])),
              "a size or a stride must not be negative");
      last += (sizes_[axis] - 1) * strides_[axis];
    }
    Expr liesWithin =
        either(isEqual(product(sizes_), 0), both(isAtMost(0, offset_), isLess(last, base.numel())));
    // PyTorch allows that where the operand is a part of a larger storage.
    require(liesWithin != Expr(0), "the view reaches outside its operand, into memory that is not "
                                   "part of it; apply it to the whole tensor");
    b.guard(liesWithin, "the view must lie within its operand");
  }

  Index operator()(const Index &at) const {
    Expr position = offset_;
    for (size_t axis = 0; axis < at.size(); ++axis)
      position += at[axis] * strides_[axis];
    return base_.empty() ? Index() : delinearize(position, base_);
  }

private:
  Shape base_;
  Shape sizes_;
  Shape strides_;
  Expr offset_;
};

const Op kAsStrided(withCopies({"as_strided(Tensor self, SymInt[] size, SymInt[] stride, "
                                "SymInt? storage_offset=None) -> Tensor"}),
                    viewing(ViewKind::Repeating), {},
                    [](Builder &b, const Tensor &self, const Shape &sizes, const Shape &strides,
                       std::optional<Expr> offset) {
                      StridedWindow window(b, self, sizes, strides, offset);
                      return product(sizes) == Expr(0) ? full(b, sizes, self.dtype(), {})
                                                       : view(b, self, sizes, window);
                    });
const Op kAsStridedScatter(
    "as_strided_scatter(Tensor self, Tensor src, SymInt[] size, SymInt[] stride, "
    "SymInt? storage_offset=None) -> Tensor",
    kMovesElements, {},
    [](Builder &b, const Tensor &self, const Tensor &source, const Shape &sizes,
       const Shape &strides, std::optional<Expr> offset) {
      StridedWindow window(b, self, sizes, strides, offset);
      Tensor part = expand(b, convert(b, source, self.dtype()), sizes);
      return b.scatter(Combine::Replace, self.shape(), self.dtype(), self, sizes,
                       [&](const Index &at) { return Builder::Update{window(at), part(at)}; });
    });

Tensor unfolded(Builder &b, const Tensor &self, int64_t dim, Expr size, Expr step) {
  size_t axis = wrapAxis(dim, self.rank());
  if (self.rank() == 0)
    return narrow(b, flatten(b, self), 0, 0, size);
  b.guard(
      both(isLess(0, step), isWithin(size, self.size(axis) + 1)),
      concat("step must be positive, and a window of ", size, " must fit in ", self.size(axis)));
  Shape shape = replaced(self.shape(), axis, floorDiv(max(self.size(axis) - size, 0), step) + 1);
  return view(b, self, joined(shape, {size}), [&](const Index &at) {
    return replaced(erased(at, self.rank()), axis, at[axis] * step + at.back());
  });
}
const Op kUnfold(withCopies({"unfold(Tensor self, int dimension, int size, int step) -> Tensor"}),
                 viewing(ViewKind::Repeating), {}, unfolded);

} // namespace
} // namespace pumice::ops
