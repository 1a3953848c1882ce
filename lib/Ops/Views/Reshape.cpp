// Operators that keep the elements in row-major order, or broadcast them.
#include "Common/Lowering.h"

#include <algorithm>

namespace pumice::ops {
namespace {

const Op kView(withCopies({"view(Tensor self, SymInt[] size) -> Tensor",
                           "_reshape_alias(Tensor self, SymInt[] size, SymInt[] stride) -> Tensor"},
                          {"_unsafe_view(Tensor self, SymInt[] size) -> Tensor"}),
               viewing(ViewKind::Reshape), {}, reshape);
const Op kReshape("reshape(Tensor self, SymInt[] shape) -> Tensor", kCopiesIfItMust, {}, reshape);

Tensor reshapeAs(Builder &b, const Tensor &self, const Tensor &other) {
  return reshape(b, self, other.shape());
}
const Op kViewAs("view_as(Tensor self, Tensor other) -> Tensor", viewing(ViewKind::Reshape), {},
                 reshapeAs);
const Op kReshapeAs("reshape_as(Tensor self, Tensor other) -> Tensor", kCopiesIfItMust, {},
                    reshapeAs);

Tensor flattenAxes(Builder &b, const Tensor &self, int64_t startDim, int64_t endDim) {
  if (self.rank() == 0)
    return flatten(b, self);
  size_t first = wrapAxis(startDim, self.rank());
  size_t last = wrapAxis(endDim, self.rank()) + 1;
  Shape front =
      joined(axesOf(self.shape(), 0, first), {product(axesOf(self.shape(), first, last))});
  return reshape(b, self, joined(front, axesFrom(self.shape(), last)));
}
const Op kFlatten({"flatten.using_ints(Tensor self, int start_dim=0, int end_dim=-1) -> Tensor",
                   "ravel(Tensor self) -> Tensor"},
                  kCopiesIfItMust, {}, flattenAxes);

const Op kUnflatten("unflatten.int(Tensor self, int dim, SymInt[] sizes) -> Tensor",
                    viewing(ViewKind::Reshape), {ranks("self", 1)},
                    [](Builder &b, const Tensor &self, int64_t dim, const Shape &sizes) {
                      size_t axis = wrapAxis(dim, self.rank());
                      Shape front = joined(axesOf(self.shape(), 0, axis),
                                           inferSizes(b, sizes, self.size(axis)));
                      return reshape(b, self, joined(front, axesFrom(self.shape(), axis + 1)));
                    });

/// The elements that it adds are unspecified.
const Op
    kResize("resize(Tensor self, SymInt[] size, *, MemoryFormat? memory_format=None) -> Tensor", {},
            [](Builder &b, const Tensor &self, const Shape &sizes) {
              Tensor flat = flatten(b, self);
              return b.map(sizes, self.dtype(), [&](const Index &at) {
                return flat.loadOrZero({linearize(at, sizes)});
              });
            });

const Op kUnsqueeze(withCopies({"unsqueeze(Tensor self, int dim) -> Tensor"}),
                    viewing(ViewKind::Reshape), {}, unsqueeze);

/// Which of the named axes have the size 1. A size such as n // 4 may be 1 only by a guard that
/// tracing left. The recorded shape then has too few axes, and lacks that size.
std::vector<bool> squeezedAxes(const Shape &shape, const std::vector<bool> &isNamed,
                               const Shape &recorded) {
  std::vector<bool> isSqueezed(shape.size());
  std::vector<size_t> undecided;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    Expr isOne = isEqual(shape[axis], 1);
    isSqueezed[axis] = isNamed[axis] && isOne == 1;
    if (isNamed[axis] && !isOne.constant())
      undecided.push_back(axis);
  }
  std::ranges::stable_sort(undecided, {}, [&](size_t axis) {
    return std::pair(shape[axis].kind() == ExprKind::Symbol,
                     std::ranges::count(recorded, shape[axis]));
  });
  for (size_t axis : undecided)
    isSqueezed[axis] = std::cmp_greater(std::ranges::count(isSqueezed, false), recorded.size());
  return isSqueezed;
}

Tensor squeeze(Builder &b, const Tensor &self, const std::optional<Ints> &dims,
               const Recorded &recorded) {
  require(recorded.count() == 1, "it has ", recorded.count(), " results");
  std::vector<bool> isNamed = dims ? axisMask(*dims, self.rank()) : std::vector(self.rank(), true);
  std::vector<bool> isSqueezed = squeezedAxes(self.shape(), isNamed, recorded.shapes[0]);
  Shape shape;
  for (size_t axis = 0; axis < self.rank(); ++axis) {
    Expr size = self.size(axis);
    if (isSqueezed[axis]) {
      b.guard(isEqual(size, 1),
              concat("the size ", size, " must be 1, since keeping it would change the rank"));
      continue;
    }
    if (isNamed[axis])
      b.guard(
          negation(isEqual(size, 1)),
          concat("the size ", size, " must not be 1, since squeezing it would change the rank"));
    shape.push_back(size);
  }
  return reshape(b, self, shape);
}
const Op kSqueeze(withCopies({"squeeze.dims(Tensor self, int[] dim) -> Tensor",
                              "squeeze.dim(Tensor self, int dim) -> Tensor",
                              "squeeze(Tensor self) -> Tensor"}),
                  viewing(ViewKind::Reshape), {}, squeeze);

Op atLeastOp(size_t rank) {
  return {spell({concat("atleast_", rank, "d")},
                {".Sequence(Tensor[] tensors) -> Tensor[]", "(Tensor self) -> Tensor"}),
          viewing(ViewKind::Reshape),
          {},
          [=](Builder &b, const Tensors &tensors) { return atLeast(b, tensors, rank); }};
}
const Op kAtLeast1d = atLeastOp(1);
const Op kAtLeast2d = atLeastOp(2);
const Op kAtLeast3d = atLeastOp(3);

const Op
    kExpand(withCopies({"expand(Tensor self, SymInt[] size, *, bool implicit=False) -> Tensor"},
                       {"broadcast_to(Tensor self, SymInt[] size) -> Tensor"}),
            viewing(ViewKind::Repeating), {}, expand);
const Op kExpandAs("expand_as(Tensor self, Tensor other) -> Tensor", viewing(ViewKind::Repeating),
                   {}, [](Builder &b, const Tensor &self, const Tensor &other) {
                     return expand(b, self, other.shape());
                   });

const Op kBroadcastTensors("broadcast_tensors(Tensor[] tensors) -> Tensor[]",
                           viewing(ViewKind::Repeating), {}, [](Builder &b, Tensors tensors) {
                             Shape shape;
                             for (const Tensor &tensor : tensors)
                               shape = broadcastShapes(b, shape, tensor.shape());
                             for (Tensor &tensor : tensors)
                               tensor = expand(b, tensor, shape);
                             return tensors;
                           });

Tensors meshgrid(Builder &b, const Tensors &tensors, const std::optional<std::string> &indexing) {
  auto axisOf = [&](size_t position) {
    return indexing == "xy" && tensors.size() > 1 && position < 2 ? 1 - position : position;
  };
  Shape shape;
  for (size_t axis = 0; axis < tensors.size(); ++axis)
    shape.push_back(tensors[axisOf(axis)].numel());
  Tensors grids;
  for (const Tensor &line : tensors)
    grids.push_back(view(b, flatten(b, line), shape,
                         [&](const Index &at) { return Index{at[axisOf(grids.size())]}; }));
  return grids;
}
const Op kMeshgrid({"meshgrid.indexing(Tensor[] tensors, *, str indexing) -> Tensor[]",
                    "meshgrid(Tensor[] tensors) -> Tensor[]"},
                   viewing(ViewKind::Repeating), {ranks("tensors", 0, 1)}, meshgrid);
const Op kCartesianProduct("cartesian_prod(Tensor[] tensors) -> Tensor", {ranks("tensors", 1, 1)},
                           [](Builder &b, const Tensors &tensors) {
                             Tensors columns = meshgrid(b, tensors, {});
                             for (Tensor &column : columns)
                               column = flatten(b, column);
                             return columns.size() == 1 ? columns[0] : stack(b, columns, 1);
                           });

} // namespace
} // namespace pumice::ops
