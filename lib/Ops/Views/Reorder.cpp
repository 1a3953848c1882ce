// Operators that repeat or reorder elements along axes.
#include "Common/Lowering.h"

namespace pumice::ops {
namespace {

Tensor flip(Builder &b, const Tensor &self, const Ints &dims) {
  std::vector<bool> flipped = axisMask(dims, self.rank());
  return view(b, self, self.shape(), [&](Index at) {
    for (size_t axis = 0; axis < at.size(); ++axis)
      if (flipped[axis])
        at[axis] = self.size(axis) - 1 - at[axis];
    return at;
  });
}
const Op kFlip("flip(Tensor self, int[] dims) -> Tensor", kMovesElements, {}, flip);
const Op kFlipLeftRight("fliplr(Tensor self) -> Tensor", {ranks("self", 2)},
                        [](Builder &b, const Tensor &self) { return flip(b, self, {1}); });
const Op kFlipUpDown("flipud(Tensor self) -> Tensor", {ranks("self", 1)},
                     [](Builder &b, const Tensor &self) { return flip(b, self, {0}); });

Tensor rotateQuarters(Builder &b, const Tensor &self, int64_t k, const Ints &dims) {
  require(dims.size() == 2, "dims has ", dims.size(), " items, not 2");
  Tensor result = self;
  for (int64_t turn = 0; turn < (k & 3); ++turn)
    result = transpose(b, flip(b, result, {dims[1]}), dims[0], dims[1]);
  return result;
}
const Op kRot90("rot90(Tensor self, int k=1, int[] dims=[0, 1]) -> Tensor", kMovesElements,
                {ranks("self", 2)}, rotateQuarters);

Tensor roll(Builder &b, const Tensor &self, const Shape &shifts, const Ints &dims) {
  if (dims.empty())
    return reshape(b, roll(b, flatten(b, self), shifts, {0}), self.shape());
  require(shifts.size() == dims.size(), "shifts and dims differ in length");
  if (self.rank() == 0)
    return self;
  return view(b, self, self.shape(), [&](Index at) {
    for (size_t i = 0; i < dims.size(); ++i) {
      size_t axis = wrapAxis(dims[i], self.rank());
      at[axis] = mod(at[axis] - shifts[i], max(self.size(axis), 1));
    }
    return at;
  });
}
const Op kRoll("roll(Tensor self, SymInt[1] shifts, int[1] dims=[]) -> Tensor", kMovesElements, {},
               roll);

/// Where one of `self` and `repeats` is the shorter, it is filled with leading ones.
Tensor tile(Builder &b, const Tensor &self, const Shape &repeats) {
  size_t rank = std::max(self.rank(), repeats.size());
  size_t added = rank - self.rank();
  Shape shape = joined(Shape(rank - repeats.size(), 1), repeats);
  for (size_t axis = 0; axis < rank; ++axis) {
    b.guard(isAtMost(0, shape[axis]), "a number of repeats must not be negative");
    if (axis >= added)
      shape[axis] *= self.size(axis - added);
  }
  if (shape == self.shape())
    return self;
  return view(b, self, shape, [&](const Index &at) {
    Index source = axesFrom(at, added);
    for (size_t axis = 0; axis < self.rank(); ++axis)
      if (shape[added + axis] != self.size(axis))
        source[axis] = mod(source[axis], max(self.size(axis), 1));
    return source;
  });
}
const Op kRepeat({"repeat(Tensor self, SymInt[] repeats) -> Tensor",
                  "tile(Tensor self, SymInt[] dims) -> Tensor"},
                 kMovesElements, {}, tile);

Op halfRoll(std::string_view name, int64_t direction) {
  return {concat(name, "(Tensor self, int[1]? dim=None) -> Tensor"),
          kMovesElements,
          {},
          [=](Builder &b, const Tensor &self, Ints dims) {
            if (dims.empty())
              dims = firstAxes(self.rank());
            Shape shifts;
            for (int64_t dim : dims)
              shifts.push_back(direction * floorDiv(self.size(wrapAxis(dim, self.rank())), 2));
            return dims.empty() ? self : roll(b, self, shifts, dims);
          }};
}
const Op kFftShift = halfRoll("fft_fftshift", 1);
const Op kInverseFftShift = halfRoll("fft_ifftshift", -1);

} // namespace
} // namespace pumice::ops
