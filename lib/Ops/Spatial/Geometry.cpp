#include "Spatial/Geometry.h"

namespace pumice::ops {

Shape perAxis(const Shape &values, size_t count, std::string_view name) {
  if (values.size() == 1)
    return Shape(count, values.front());
  require(values.size() == count, name, " has ", values.size(), " items, not ", count);
  return values;
}

Expr Slide::windowCount(Builder &b, Expr size, bool ceilMode) const {
  Expr room = size + before + after - reach() + (ceilMode ? stride - 1 : 0);
  b.guard(isAtMost(0, room), "the padded input must be at least as large as the window");
  Expr count = floorDiv(room, stride) + 1;
  // A window that would start in the trailing padding is dropped.
  return ceilMode ? min(count, ceilDiv(size + before, stride)) : count;
}

std::vector<Slide> slidesOf(Builder &b, const Shape &kernel, const Shape &stride,
                            const Shape &padding, const Shape &dilation) {
  Shape strides = perAxis(stride, kernel.size(), "stride");
  Shape pads = perAxis(padding, kernel.size(), "padding");
  Shape dilations = perAxis(dilation, kernel.size(), "dilation");
  std::vector<Slide> slides;
  for (size_t axis = 0; axis < kernel.size(); ++axis) {
    b.guard(isLess(0, min(kernel[axis], min(strides[axis], dilations[axis]))),
            "the kernel size, stride and dilation must be positive");
    b.guard(isAtMost(0, pads[axis]), "the padding must not be negative");
    slides.push_back({kernel[axis], strides[axis], pads[axis], pads[axis], dilations[axis]});
  }
  return slides;
}

Tensor withBatchAxis(Builder &b, const Tensor &input, size_t batchedRank,
                     const std::function<Tensor(const Tensor &)> &lower) {
  if (input.rank() == batchedRank)
    return lower(input);
  require(input.rank() + 1 == batchedRank, "the input has rank ", input.rank(), ", not ",
          batchedRank - 1, " or ", batchedRank);
  return selectAt(b, lower(unsqueeze(b, input, 0)), 0, 0);
}

} // namespace pumice::ops
