// The observers that quantization-aware training fuses with their rounding. The importer turns the
// form that writes its buffers into this one.
#include "Common/Compose.h"
#include "Common/Constants.h"
#include "Common/FullPrecision.h"
#include "Quantized/Affine.h"

namespace pumice::ops {
namespace {

/// A flag in a tensor. One that is a weight is settled now, so that the other side leaves no work.
class Switch {
public:
  Switch(Builder &b, const Tensor &flag)
      : b_(b), isOn_(cast(flag(Index(flag.rank())), DType::Bool)), known_(knownTruth(b, isOn_)) {}

  Tensor choose(const Tensor &ifOn, const Tensor &ifOff) const {
    Tensor shaped = reshape(b_, convert(b_, ifOn, ifOff.dtype()), ifOff.shape());
    if (known_)
      return *known_ ? shaped : ifOff;
    return b_.map(ifOff.shape(), ifOff.dtype(),
                  [&](const Index &at) { return select(isOn_, shaped(at), ifOff(at)); });
  }

private:
  Builder &b_;
  Scalar isOn_;
  std::optional<bool> known_;
};

/// An infinite average has seen nothing yet.
Tensor movedAverage(Builder &b, const Tensor &average, const Tensor &latest, Number rate) {
  Tensor old = reshape(b, average, latest.shape());
  return b.map(old.shape(), old.dtype(), [&](const Index &at) {
    Scalar seen = cast(latest(at), old.dtype());
    return select(isInfinite(old(at)), seen, old(at) + rate.as(old.dtype()) * (seen - old(at)));
  });
}

/// The scale and the zero point for each observed range, as FBGEMM chooses them.
Tensors parametersForRanges(Builder &b, const Tensor &lows, const Tensor &highs, int64_t lowest,
                            int64_t highest, bool symmetric) {
  constexpr double kSmallestScale = 6.1e-5F;
  constexpr double kScaleOfNothing = 0.1;
  // PyTorch uses doubles, which cost nothing where they fold.
  DType wide = areConstant(b.graph(), {lows, highs}) ? DType::F64 : DType::F32;
  int64_t steps = highest - lowest, stepsUp = steps / 2, stepsDown = stepsUp + 1;
  auto parameters = [&](const Index &at) {
    Scalar low = min(cast(lows(at), DType::F32), 0), high = max(cast(highs(at), DType::F32), 0);
    Scalar isCentred = Scalar::boolean(symmetric) & isLess(low, 0) & isLess(0, high);
    Scalar step = max(-low / stepsDown, high / stepsUp);
    low = cast(select(isCentred, step * -stepsDown, low), wide);
    high = cast(select(isCentred, step * stepsUp, high), wide);
    Scalar scale = (high - low) / steps;
    scale = select(isLess(scale, 1 / double{std::numeric_limits<float>::max()}), kScaleOfNothing,
                   scale);
    // A scale that is too small is raised together with the range, which keeps the zero point.
    Scalar zero =
        select(isCentred, static_cast<double>(lowest + highest) / 2, lowest - low / scale);
    return std::pair(max(scale, kSmallestScale), round(min(max(zero, lowest), highest)));
  };
  return {b.map(lows.shape(), DType::F32, [&](const Index &at) { return parameters(at).first; }),
          b.map(lows.shape(), DType::I32, [&](const Index &at) { return parameters(at).second; })};
}

Tensors observeAndRound(Builder &b, const Tensor &self, const Tensor &observes,
                        const Tensor &rounds, const Tensor &runningMin, const Tensor &runningMax,
                        const Tensor &scale, const Tensor &zeroPoint, Number rate, int64_t lowest,
                        int64_t highest, int64_t channelDim, bool perChannel, bool symmetric) {
  // A whole tensor is one channel.
  Tensor channels = perChannel ? self : unsqueeze(b, self, 0);
  size_t axis = perChannel ? wrapAxis(channelDim, self.rank()) : 0;
  Switch observing(b, observes), rounding(b, rounds);
  Tensors ranges, chosen;
  {
    FullPrecision precise(b);
    Tensor rows = unsqueeze(b, transpose(b, channels, 0, static_cast<int64_t>(axis)), 1);
    Ints others = firstAxes(rows.rank());
    others.erase(others.begin());
    for (const auto &[which, running] :
         {std::pair(Combine::Min, runningMin), {Combine::Max, runningMax}}) {
      Tensor latest = Reduction(rows.shape(), others, false).apply(b, which, self.dtype(), rows);
      ranges.push_back(observing.choose(movedAverage(b, running, latest, rate), running));
    }
    chosen = parametersForRanges(b, flatten(b, ranges[0]), flatten(b, ranges[1]), lowest, highest,
                                 symmetric);
  }
  Tensors rounded = applyOperator(
      b, "aten.fake_quantize_per_channel_affine_cachemask.default",
      {channels, chosen[0], chosen[1], Number{axis}, Number{lowest}, Number{highest}});
  return {rounding.choose(rounded[0], self),
          rounding.choose(rounded[1], full(b, self.shape(), DType::Bool, {1})),
          ranges[0],
          ranges[1],
          rounding.choose(chosen[0], scale),
          rounding.choose(chosen[1], zeroPoint)};
}
const Op kObserveAndRound(
    "_fused_moving_avg_obs_fq_helper_functional(Tensor self, Tensor observer_on, "
    "Tensor fake_quant_on, Tensor running_min, Tensor running_max, Tensor scale, Tensor "
    "zero_point, "
    "float averaging_const, int quant_min, int quant_max, int ch_axis, "
    "bool per_row_fake_quant=False, bool symmetric_quant=False) -> (Tensor output, Tensor mask, "
    "Tensor running_min_out, Tensor running_max_out, Tensor scale_out, Tensor zero_point_out)",
    {dtypes("self", kUnquantized), dtypes("running_min", kUnquantized),
     dtypes("running_max", kUnquantized)},
    observeAndRound);

} // namespace
} // namespace pumice::ops
