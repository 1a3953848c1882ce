// Padding in each of PyTorch's modes. A negative amount crops.
#include "Spatial/Padding.h"

namespace pumice::ops {
namespace {

struct PaddedAxis {
  size_t axis;
  Expr size;
  Expr before;
  Expr after;
};

/// Where a position, counted from the start of the input, takes its value.
Expr paddingSource(Builder &b, const std::string &mode, const PaddedAxis &padded, Expr position) {
  auto [axis, size, before, after] = padded;
  if (mode == "constant" || (before == 0 && after == 0))
    return position;
  if (mode == "replicate") {
    b.guard(isLess(0, size), "an empty axis cannot be replicated");
    return min(max(position, 0), size - 1);
  }
  if (mode == "reflect") {
    b.guard(isLess(max(before, after), size), "reflected padding must be smaller than its axis");
    return min(max(position, -position), 2 * (size - 1) - position);
  }
  require(mode == "circular", "mode is \"", mode, "\"");
  Expr first = max(-before, 0);
  Expr kept = size - first - max(-after, 0);
  b.guard(isAtMost(max(before, after), kept), "circular padding must not wrap more than once");
  return mod(position - first, max(kept, 1)) + first;
}

auto padIn(const char *mode) {
  return [=](Builder &b, const Tensor &self, const Shape &amounts) {
    return pad(b, self, amounts, mode);
  };
}

const Op kPad("pad(Tensor self, SymInt[] pad, str mode=\"constant\", float? value=None) -> Tensor",
              kIsLinear, {}, pad);
const Op kConstantPad("constant_pad_nd(Tensor self, SymInt[] pad, Scalar value=0) -> Tensor", {},
                      [](Builder &b, const Tensor &self, const Shape &amounts, Number value) {
                        return pad(b, self, amounts, "constant", value);
                      });
const Op kReflectionPad({"reflection_pad1d(Tensor self, SymInt[2] padding) -> Tensor",
                         "reflection_pad2d(Tensor self, SymInt[4] padding) -> Tensor",
                         "reflection_pad3d(Tensor self, SymInt[6] padding) -> Tensor"},
                        {ranks("self", 2, 5)}, padIn("reflect"));
const Op kReplicationPad({"replication_pad1d(Tensor self, SymInt[2] padding) -> Tensor",
                          "replication_pad2d(Tensor self, SymInt[4] padding) -> Tensor",
                          "replication_pad3d(Tensor self, SymInt[6] padding) -> Tensor"},
                         {ranks("self", 2, 5)}, padIn("replicate"));
const Op kCircularPad("_pad_circular(Tensor self, SymInt[] pad) -> Tensor", {ranks("self", 2)},
                      padIn("circular"));

} // namespace

Tensor pad(Builder &b, const Tensor &self, const Shape &amounts, const std::string &mode,
           std::optional<Number> value) {
  require(amounts.size() % 2 == 0 && amounts.size() <= 2 * self.rank(), "pad has ", amounts.size(),
          " items for a tensor of rank ", self.rank());
  if (amounts == Shape(amounts.size(), 0))
    return self;
  Shape shape = self.shape();
  std::vector<PaddedAxis> axes;
  for (size_t pair = 0; pair < amounts.size() / 2; ++pair) {
    size_t axis = self.rank() - 1 - pair;
    axes.push_back({axis, self.size(axis), amounts[2 * pair], amounts[2 * pair + 1]});
    shape[axis] += axes.back().before + axes.back().after;
    b.guard(isAtMost(0, shape[axis]), "negative padding must not remove more than the axis holds");
  }
  return b.map(shape, self.dtype(), [&](Index at) {
    for (const PaddedAxis &padded : axes)
      at[padded.axis] = paddingSource(b, mode, padded, at[padded.axis] - padded.before);
    if (mode != "constant")
      return self(at);
    Scalar fill = cast(value.value_or(Number()).as(self.dtype()), self.dtype());
    return fill == Scalar::integer(0, self.dtype()) ? self.loadOrZero(at) : self.loadOr(at, fill);
  });
}

} // namespace pumice::ops
