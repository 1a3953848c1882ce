// Operators that move blocks of pixels to and from the channels.
#include "Spatial/Geometry.h"

namespace pumice::ops {
namespace {

Expr exactQuotient(Builder &b, Expr size, Expr divisor, const char *what) {
  b.guard(isLess(0, divisor), concat(what, " must be positive"));
  b.guard(isEqual(mod(size, divisor), 0), concat(what, " must divide the size that it splits"));
  return floorDiv(size, divisor);
}

Tensor pixelShuffle(Builder &b, const Tensor &self, Expr factor) {
  size_t c = self.rank() - 3;
  Shape shape = joined(axesOf(self.shape(), 0, c),
                       {exactQuotient(b, self.size(c), factor * factor, "the squared factor"),
                        self.size(c + 1) * factor, self.size(c + 2) * factor});
  return view(b, self, shape, [&](const Index &at) {
    Expr channel = (at[c] * factor + mod(at[c + 1], factor)) * factor + mod(at[c + 2], factor);
    return joined(axesOf(at, 0, c),
                  {channel, floorDiv(at[c + 1], factor), floorDiv(at[c + 2], factor)});
  });
}
const Op kPixelShuffle("pixel_shuffle(Tensor self, int upscale_factor) -> Tensor",
                       {ranks("self", 3)}, pixelShuffle);

Tensor pixelUnshuffle(Builder &b, const Tensor &self, Expr factor) {
  require(self.numel() != 0 || factor == 1,
          "self is empty, and PyTorch runs and traces that to different shapes");
  size_t c = self.rank() - 3;
  Shape shape = joined(axesOf(self.shape(), 0, c),
                       {self.size(c) * factor * factor,
                        exactQuotient(b, self.size(c + 1), factor, "the factor"),
                        exactQuotient(b, self.size(c + 2), factor, "the factor")});
  return view(b, self, shape, [&](const Index &at) {
    Index part = delinearize(at[c], Shape{self.size(c), factor, factor});
    return joined(axesOf(at, 0, c),
                  {part[0], at[c + 1] * factor + part[1], at[c + 2] * factor + part[2]});
  });
}
const Op kPixelUnshuffle("pixel_unshuffle(Tensor self, int downscale_factor) -> Tensor",
                         {ranks("self", 3)}, pixelUnshuffle);

Tensor channelShuffle(Builder &b, const Tensor &self, Expr groups) {
  Expr perGroup = exactQuotient(b, self.size(1), groups, "groups");
  return view(b, self, self.shape(), [&](const Index &at) {
    return replaced(at, 1, mod(at[1], groups) * perGroup + floorDiv(at[1], groups));
  });
}
const Op kChannelShuffle({"channel_shuffle(Tensor self, SymInt groups) -> Tensor",
                          "native_channel_shuffle(Tensor self, SymInt groups) -> Tensor"},
                         {ranks("self", 3)}, channelShuffle);

Tensor imageToColumns(Builder &b, const Tensor &self, const Shape &kernel, const Shape &dilation,
                      const Shape &padding, const Shape &stride) {
  std::vector<Slide> slides =
      slidesOf(b, perAxis(kernel, 2, "kernel_size"), stride, padding, dilation);
  return withBatchAxis(b, self, 4, [&](const Tensor &image) {
    Shape rows{image.size(1), slides[0].kernel, slides[1].kernel};
    Shape windows{slides[0].windowCount(b, image.size(2)), slides[1].windowCount(b, image.size(3))};
    return b.map({image.size(0), product(rows), product(windows)}, self.dtype(),
                 [&](const Index &at) {
                   Index row = delinearize(at[1], rows);
                   Index window = delinearize(at[2], windows);
                   return image.loadOrZero({at[0], row[0], slides[0].source(window[0], row[1]),
                                            slides[1].source(window[1], row[2])});
                 });
  });
}
const Op kImageToColumns("im2col(Tensor self, int[2] kernel_size, int[2] dilation, "
                         "int[2] padding, int[2] stride) -> Tensor",
                         {ranks("self", 3, 4)}, imageToColumns);

/// Each pixel sums the taps that land on it, so that nothing is scattered.
Tensor columnsToImage(Builder &b, const Tensor &self, const Shape &outputSize, const Shape &kernel,
                      const Shape &dilation, const Shape &padding, const Shape &stride) {
  Shape sizes = perAxis(outputSize, 2, "output_size");
  Shape taps = perAxis(kernel, 2, "kernel_size");
  std::vector<Slide> slides = slidesOf(b, taps, stride, padding, dilation);
  Shape windows{slides[0].windowCount(b, sizes[0]), slides[1].windowCount(b, sizes[1])};
  return withBatchAxis(b, self, 3, [&](const Tensor &columns) {
    sameSize(b, columns.size(2), product(windows));
    Expr channels = exactQuotient(b, columns.size(1), product(taps), "the kernel's area");
    return b.reduce(self.dtype() == DType::Bool ? Combine::Max : Combine::Sum,
                    joined({columns.size(0), channels}, sizes), self.dtype(), taps,
                    [&](const Index &at, const Index &tap) {
                      Index window;
                      Expr lands = 1;
                      for (size_t axis = 0; axis < 2; ++axis) {
                        Expr distance = at[axis + 2] - slides[axis].source(0, tap[axis]);
                        window.push_back(floorDiv(distance, slides[axis].stride));
                        lands = both(lands, isEqual(mod(distance, slides[axis].stride), 0));
                      }
                      Expr row = at[1] * product(taps) + linearize(tap, taps);
                      return select(holds(both(lands, isInside(window, windows))),
                                    columns({at[0], row, linearize(window, windows)}), 0);
                    });
  });
}
const Op kColumnsToImage("col2im(Tensor self, SymInt[2] output_size, int[2] kernel_size, "
                         "int[2] dilation, int[2] padding, int[2] stride) -> Tensor",
                         {ranks("self", 2, 3)}, columnsToImage);

} // namespace
} // namespace pumice::ops
