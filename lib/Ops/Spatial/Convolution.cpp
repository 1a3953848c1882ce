// Convolutions in one to three dimensions. Each is one contraction, and perhaps a view of it.
#include "Spatial/Geometry.h"

#include <numeric>

namespace pumice::ops {
namespace {

/// One product's place among the channels.
struct Channel {
  Expr output;
  Expr outputInGroup;
  Expr input;
  Expr inputInGroup;
};

/// The axes that a contraction spends on channels. Only true groups get an axis of their own.
class Grouping {
public:
  Grouping(Expr groups, Expr inputsPerGroup, Expr outputsPerGroup)
      : groups_(groups), inputs_(inputsPerGroup), outputs_(outputsPerGroup) {}

  Expr outputCount() const { return groups_ * outputs_; }
  Shape outer() const { return hasGroupAxis() ? Shape{groups_, outputs_} : Shape{outputCount()}; }
  Shape inner() const { return isDepthwise() ? Shape() : Shape{inputs_}; }

  Channel channel(const Index &outer, const Index &inner) const {
    if (isDepthwise())
      return {outer[0], mod(outer[0], outputs_), floorDiv(outer[0], outputs_), 0};
    Expr group = hasGroupAxis() ? outer[0] : 0;
    return {group * outputs_ + outer.back(), outer.back(), group * inputs_ + inner[0], inner[0]};
  }

private:
  bool isDepthwise() const { return groups_ != 1 && inputs_ == 1; }
  bool hasGroupAxis() const { return groups_ != 1 && inputs_ != 1; }

  Expr groups_;
  Expr inputs_;
  Expr outputs_;
};

/// What differs between a convolution and a transposed one.
struct Stencil {
  Shape phases;
  Shape positions;
  Shape taps;
  std::function<Expr(size_t axis, Expr position, Expr tap)> source;
  std::function<Scalar(const Channel &, const Index &phase, const Index &tap)> weight;
};

/// Gives [batch, phases..., output channels, positions...].
Tensor applyStencil(Builder &b, const Tensor &input, const MaybeTensor &bias,
                    const Grouping &grouping, const Stencil &stencil) {
  size_t spatial = stencil.taps.size();
  Shape leading = joined({input.size(0)}, stencil.phases);
  size_t firstPosition = leading.size() + grouping.outer().size();
  auto channelAt = [&](const Index &at, const Index &inner) {
    return grouping.channel(axesOf(at, leading.size(), firstPosition), axesFrom(inner, spatial));
  };
  Builder::Body addend;
  if (bias) {
    sameSize(b, bias->size(0), grouping.outputCount());
    addend = [&](const Index &at) {
      return cast((*bias)({channelAt(at, Index(spatial + 1)).output}), computeType(input.dtype()));
    };
  }
  Tensor result = b.contract(
      joined(joined(leading, grouping.outer()), stencil.positions), input.dtype(),
      joined(stencil.taps, grouping.inner()),
      [&](const Index &at, const Index &inner) {
        Index source{at[0], channelAt(at, inner).input};
        for (size_t axis = 0; axis < spatial; ++axis)
          source.push_back(stencil.source(axis, at[firstPosition + axis], inner[axis]));
        return input.loadOrZero(source);
      },
      [&](const Index &at, const Index &inner) {
        return stencil.weight(channelAt(at, inner), axesOf(at, 1, leading.size()),
                              axesOf(inner, 0, spatial));
      },
      addend);
  leading.push_back(grouping.outputCount());
  return reshape(b, result, joined(leading, stencil.positions));
}

Expr perGroup(Builder &b, Expr channels, Expr groups) {
  b.guard(isLess(0, groups), "groups must be positive");
  b.guard(isEqual(mod(channels, groups), 0), "the channels must divide evenly into the groups");
  return floorDiv(channels, groups);
}

Tensor convolveForward(Builder &b, const Tensor &input, const Tensor &weight,
                       const MaybeTensor &bias, const std::vector<Slide> &slides, Expr groups) {
  sameSize(b, input.size(1), weight.size(1) * groups);
  Stencil stencil{.taps = axesFrom(weight.shape(), 2)};
  for (size_t axis = 0; axis < slides.size(); ++axis)
    stencil.positions.push_back(slides[axis].windowCount(b, input.size(axis + 2)));
  // PyTorch gives no channels for none.
  if (input.size(1) == 0)
    return full(b, joined({input.size(0), 0}, stencil.positions), input.dtype(), {});
  stencil.source = [&](size_t axis, Expr position, Expr tap) {
    return slides[axis].source(position, tap);
  };
  stencil.weight = [&](const Channel &channel, const Index &, const Index &tap) {
    return weight(joined({channel.output, channel.inputInGroup}, tap));
  };
  Grouping grouping(groups, weight.size(1), perGroup(b, weight.size(0), groups));
  return applyStencil(b, input, bias, grouping, stencil);
}

/// One axis of a transposed convolution, where input i and tap k meet at the output
/// i * stride + k * dilation - padding. An output is reached only by the taps of one phase,
/// k = phase + t * phases, so each phase is an ordinary convolution with fewer taps.
class PhasedAxis {
public:
  PhasedAxis(const Slide &slide, Expr outputSize) : slide_(slide) {
    require(slide.stride.constant() && slide.dilation.constant(),
            "a transposed convolution needs a static stride and dilation, not ", slide.stride,
            " and ", slide.dilation);
    int64_t stride = slide.stride.constant().value_or(1);
    int64_t dilation = slide.dilation.constant().value_or(1);
    spacing_ = std::gcd(stride, dilation);
    phases_ = stride / spacing_;
    step_ = dilation / spacing_;
    while ((stepInverse_ * step_ - 1) % phases_ != 0)
      ++stepInverse_;
    first_ = ceilDiv(slide.before - (phases_ - 1) * dilation, stride);
    positions_ = floorDiv(outputSize - 1 + slide.before, stride) + 1 - first_;
  }

  int64_t phases() const { return phases_; }
  Expr positions() const { return positions_; }
  Expr taps() const { return ceilDiv(slide_.kernel, phases_); }
  Expr source(Expr position, Expr tap) const { return position + first_ - tap * step_; }

  /// False for the outputs that only get the bias.
  Expr isReached(Expr output) const { return isEqual(mod(output + slide_.before, spacing_), 0); }
  Expr phaseOf(Expr output) const {
    return mod(floorDiv(output + slide_.before, spacing_) * stepInverse_, phases_);
  }
  Expr positionOf(Expr output) const {
    Expr shift = step_ == 1 ? 0 : phaseOf(output) * slide_.dilation;
    return floorDiv(output + slide_.before - shift, slide_.stride) - first_;
  }

private:
  Slide slide_;
  int64_t spacing_;
  int64_t phases_;
  int64_t step_;
  /// Modulo `phases_`.
  int64_t stepInverse_ = 1;
  Expr first_;
  Expr positions_;
};

Tensor interleavePhases(Builder &b, const Tensor &phased, const MaybeTensor &bias,
                        const Shape &shape, const std::vector<PhasedAxis> &axes) {
  return b.map(shape, phased.dtype(), [&](const Index &at) {
    Index phase{at[0]};
    Index position{at[1]};
    Expr reached = 1;
    for (size_t axis = 0; axis < axes.size(); ++axis) {
      if (axes[axis].phases() > 1)
        phase.push_back(axes[axis].phaseOf(at[axis + 2]));
      position.push_back(axes[axis].positionOf(at[axis + 2]));
      reached = both(reached, axes[axis].isReached(at[axis + 2]));
    }
    Scalar element = phased(joined(phase, position));
    Scalar offset =
        bias ? cast((*bias)({at[1]}), element.type()) : Scalar::integer(0, element.type());
    return select(holds(reached), element, offset);
  });
}

Tensor convolveTransposed(Builder &b, const Tensor &input, const Tensor &weight,
                          const MaybeTensor &bias, const std::vector<Slide> &slides,
                          const Shape &outputPadding, Expr groups) {
  Expr inputs = sameSize(b, input.size(1), weight.size(0));
  Grouping grouping(groups, perGroup(b, inputs, groups), weight.size(1));
  Shape shape{input.size(0), grouping.outputCount()};
  std::vector<PhasedAxis> axes;
  Stencil stencil;
  for (size_t axis = 0; axis < slides.size(); ++axis) {
    const Slide &slide = slides[axis];
    shape.push_back((input.size(axis + 2) - 1) * slide.stride + slide.reach() - slide.before -
                    slide.after + outputPadding[axis]);
    b.guard(isAtMost(0, shape.back()), "the padding must not exceed the output");
    const PhasedAxis &phased = axes.emplace_back(slide, shape.back());
    if (phased.phases() > 1)
      stencil.phases.emplace_back(phased.phases());
    stencil.positions.push_back(phased.positions());
    stencil.taps.push_back(phased.taps());
  }
  if (product(shape) == 0)
    return full(b, shape, input.dtype(), {});
  stencil.source = [&](size_t axis, Expr position, Expr tap) {
    return axes[axis].source(position, tap);
  };
  stencil.weight = [&](const Channel &channel, const Index &phase, const Index &tap) {
    Index source{channel.input, channel.outputInGroup};
    auto nextPhase = phase.begin();
    for (size_t axis = 0; axis < axes.size(); ++axis)
      source.push_back(tap[axis] * axes[axis].phases() +
                       (axes[axis].phases() > 1 ? *nextPhase++ : 0));
    return weight.loadOrZero(source);
  };
  Tensor phased = applyStencil(b, input, bias, grouping, stencil);
  bool isDense = true;
  for (const Slide &slide : slides)
    isDense = isDense && slide.stride == 1;
  return isDense ? phased : interleavePhases(b, phased, bias, shape, axes);
}

void requireSameDType(const Tensor &input, const Tensor &weight) {
  require(input.dtype() == weight.dtype(), "input is ", input.dtype(), " but weight is ",
          weight.dtype());
}

Tensor convolve(Builder &b, const Tensor &input, const Tensor &weight, const MaybeTensor &bias,
                const Shape &stride, const Shape &padding, const Shape &dilation, bool transposed,
                const Shape &outputPadding, Expr groups) {
  requireSameDType(input, weight);
  std::vector<Slide> slides = slidesOf(b, axesFrom(weight.shape(), 2), stride, padding, dilation);
  return withBatchAxis(b, input, weight.rank(), [&](const Tensor &batched) {
    if (!transposed)
      return convolveForward(b, batched, weight, bias, slides, groups);
    return convolveTransposed(b, batched, weight, bias, slides,
                              perAxis(outputPadding, slides.size(), "output_padding"), groups);
  });
}

const std::initializer_list<Constraint> kConvolutionOperands = {
    dtypes("input", kNumbers), ranks("input", 2, 5), ranks("weight", 3, 5), ranks("bias", 1, 1)};

const Op kConvolution(
    {"convolution(Tensor input, Tensor weight, Tensor? bias, SymInt[] stride, SymInt[] padding, "
     "SymInt[] dilation, bool transposed, SymInt[] output_padding, SymInt groups) -> Tensor",
     "_convolution(Tensor input, Tensor weight, Tensor? bias, SymInt[] stride, SymInt[] padding, "
     "SymInt[] dilation, bool transposed, SymInt[] output_padding, SymInt groups, bool benchmark, "
     "bool deterministic, bool cudnn_enabled, bool allow_tf32) -> Tensor"},
    kIsProduct, kConvolutionOperands, convolve);

const Op kConv({"conv1d(Tensor input, Tensor weight, Tensor? bias=None, SymInt[1] stride=1, "
                "SymInt[1] padding=0, SymInt[1] dilation=1, SymInt groups=1) -> Tensor",
                "conv2d(Tensor input, Tensor weight, Tensor? bias=None, SymInt[2] stride=1, "
                "SymInt[2] padding=0, SymInt[2] dilation=1, SymInt groups=1) -> Tensor",
                "conv3d(Tensor input, Tensor weight, Tensor? bias=None, SymInt[3] stride=1, "
                "SymInt[3] padding=0, SymInt[3] dilation=1, SymInt groups=1) -> Tensor"},
               kIsProduct, kConvolutionOperands,
               [](Builder &b, const Tensor &input, const Tensor &weight, const MaybeTensor &bias,
                  const Shape &stride, const Shape &padding, const Shape &dilation, Expr groups) {
                 return convolve(b, input, weight, bias, stride, padding, dilation, false, {},
                                 groups);
               });

const Op kConvTranspose(
    {"conv_transpose1d(Tensor input, Tensor weight, Tensor? bias=None, SymInt[1] stride=1, "
     "SymInt[1] padding=0, SymInt[1] output_padding=0, SymInt groups=1, SymInt[1] dilation=1) "
     "-> Tensor",
     "conv_transpose2d.input(Tensor input, Tensor weight, Tensor? bias=None, SymInt[2] stride=1, "
     "SymInt[2] padding=0, SymInt[2] output_padding=0, SymInt groups=1, SymInt[2] dilation=1) "
     "-> Tensor",
     "conv_transpose3d.input(Tensor input, Tensor weight, Tensor? bias=None, SymInt[3] stride=1, "
     "SymInt[3] padding=0, SymInt[3] output_padding=0, SymInt groups=1, SymInt[3] dilation=1) "
     "-> Tensor"},
    kIsProduct, kConvolutionOperands,
    [](Builder &b, const Tensor &input, const Tensor &weight, const MaybeTensor &bias,
       const Shape &stride, const Shape &padding, const Shape &outputPadding, Expr groups,
       const Shape &dilation) {
      return convolve(b, input, weight, bias, stride, padding, dilation, true, outputPadding,
                      groups);
    });

Tensor convolveWithNamedPadding(Builder &b, const Tensor &input, const Tensor &weight,
                                const MaybeTensor &bias, const Shape &stride,
                                const std::string &padding, const Shape &dilation, Expr groups) {
  requireSameDType(input, weight);
  require(padding == "same" || padding == "valid", "padding is \"", padding, "\"");
  std::vector<Slide> slides = slidesOf(b, axesFrom(weight.shape(), 2), stride, {0}, dilation);
  if (padding == "same")
    for (Slide &slide : slides) {
      slide.before = floorDiv(slide.reach() - 1, 2);
      slide.after = slide.reach() - 1 - slide.before;
    }
  return withBatchAxis(b, input, weight.rank(), [&](const Tensor &batched) {
    return convolveForward(b, batched, weight, bias, slides, groups);
  });
}
const Op kConvNamedPadding(
    {"conv1d.padding(Tensor input, Tensor weight, Tensor? bias=None, SymInt[1] stride=1, "
     "str padding=\"valid\", SymInt[1] dilation=1, SymInt groups=1) -> Tensor",
     "conv2d.padding(Tensor input, Tensor weight, Tensor? bias=None, SymInt[2] stride=1, "
     "str padding=\"valid\", SymInt[2] dilation=1, SymInt groups=1) -> Tensor",
     "conv3d.padding(Tensor input, Tensor weight, Tensor? bias=None, SymInt[3] stride=1, "
     "str padding=\"valid\", SymInt[3] dilation=1, SymInt groups=1) -> Tensor"},
    kIsProduct, kConvolutionOperands, convolveWithNamedPadding);

} // namespace
} // namespace pumice::ops
