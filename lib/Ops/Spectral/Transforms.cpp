// torch.fft, and the short-time transforms.
#include "Spatial/Padding.h"
#include "Spectral/Fourier.h"

namespace pumice::ops {
namespace {

using MaybeText = std::optional<std::string>;
using MaybeSize = std::optional<Expr>;

/// Which side, if any, holds only the first half of a symmetric spectrum along the last axis named.
enum class Halved : uint8_t { Neither, Result, Input };

Parts withLength(Builder &b, const Parts &parts, size_t axis, Expr length) {
  Parts fitted;
  for (const Tensor &part : parts)
    fitted.push_back(b.map(replaced(part.shape(), axis, length), part.dtype(),
                           [&](const Index &at) { return part.loadOrZero(at); }));
  return fitted;
}

/// A size that is -1 or left out is that of the input.
Parts transformAxes(Builder &b, Parts parts, Ints dims, Shape sizes, Direction direction,
                    Halved halved, int64_t scaleHalves) {
  Shape shape = parts.at(0).shape();
  if (dims.empty())
    for (auto dim = -static_cast<int64_t>(sizes.empty() ? shape.size() : sizes.size()); dim < 0;
         ++dim)
      dims.push_back(dim);
  require(!dims.empty() && (sizes.empty() || sizes.size() == dims.size()), "there are ",
          sizes.size(), " sizes for ", dims.size(), " axes");
  sizes.resize(dims.size(), -1);
  size_t last = wrapAxis(dims.back(), shape.size());
  for (size_t i = 0; i < dims.size(); ++i) {
    Expr own = shape[wrapAxis(dims[i], shape.size())];
    bool isHalved = halved == Halved::Input && i + 1 == dims.size();
    sizes[i] = select(isEqual(sizes[i], -1), isHalved ? 2 * (own - 1) : own, sizes[i]);
  }

  auto along = [&](size_t axis, Expr length, Expr count) {
    parts = fourier(b, withLength(b, parts, axis, length), axis, direction, count);
  };
  if (halved != Halved::Input)
    along(last, sizes.back(),
          halved == Halved::Result ? floorDiv(sizes.back(), 2) + 1 : sizes.back());
  for (size_t i = 0; i + 1 < dims.size(); ++i)
    along(wrapAxis(dims[i], shape.size()), sizes[i], sizes[i]);
  if (halved == Halved::Input)
    parts = {fourierToReal(b, parts, last, direction, sizes.back())};
  return dividedByRoot(b, parts, product(sizes), scaleHalves);
}

auto namedTransform(Direction direction, Halved halved) {
  return [=](Builder &b, const Parts &self, const Shape &sizes, const Ints &dims,
             const MaybeText &norm) {
    bool scalesForward = norm == "forward";
    int64_t halves = scalesForward == (direction == Direction::Forward) ? 2 : 0;
    return transformAxes(b, self, dims, sizes, direction, halved, norm == "ortho" ? 1 : halves);
  };
}

/// The schemas of a transform over one, two and any number of axes.
std::vector<std::string> transformSchemas(std::string_view name, std::string_view results) {
  std::vector<std::string> schemas;
  for (const char *signature :
       {"n(Tensor[] self, SymInt[1]? s=None, int[1]? dim=None, str? norm=None) -> ",
        "2(Tensor[] self, SymInt[1]? s=None, int[1] dim=[-2, -1], str? norm=None) -> ",
        "(Tensor[] self, SymInt? n=None, int dim=-1, str? norm=None) -> "})
    schemas.push_back(concat("complex::fft_", name, signature, results));
  return schemas;
}
/// A transform with a real result may take a real spectrum, and then has no complex value at all.
std::vector<std::string> realResultSchemas(std::string_view name) {
  std::vector<std::string> schemas = transformSchemas(name, "Tensor");
  for (std::string schema : transformSchemas(name, "Tensor")) {
    schema.erase(schema.find("[] self"), 2);
    schemas.push_back(schema.substr(schema.find("fft_")));
  }
  return schemas;
}
constexpr std::string_view kTwoParts = "(Tensor, Tensor)";
const Op kFft(transformSchemas("fft", kTwoParts), {ranks("self", 1)},
              namedTransform(Direction::Forward, Halved::Neither));
const Op kIfft(transformSchemas("ifft", kTwoParts), {ranks("self", 1)},
               namedTransform(Direction::Inverse, Halved::Neither));
const Op kRfft(transformSchemas("rfft", kTwoParts), {ranks("self", 1)},
               namedTransform(Direction::Forward, Halved::Result));
const Op kIrfft(realResultSchemas("irfft"), {ranks("self", 1)},
                namedTransform(Direction::Inverse, Halved::Input));
const Op kHfft(realResultSchemas("hfft"), {ranks("self", 1)},
               namedTransform(Direction::Forward, Halved::Input));
const Op kIhfft(transformSchemas("ihfft", kTwoParts), {ranks("self", 1)},
                namedTransform(Direction::Inverse, Halved::Result));

const Op kRealToComplex(
    "complex::_fft_r2c(Tensor self, int[] dim, int normalization, bool onesided) "
    "-> (Tensor, Tensor)",
    {dtypes("self", kFloats), ranks("self", 1)},
    [](Builder &b, const Tensor &self, const Ints &dims, int64_t halves, bool onesided) {
      return transformAxes(b, {self}, dims, {}, Direction::Forward,
                           onesided ? Halved::Result : Halved::Neither, halves);
    });
const Op kComplexToReal("complex::_fft_c2r(Tensor[] self, int[] dim, int normalization, SymInt "
                        "last_dim_size) -> Tensor",
                        {ranks("self", 1)},
                        [](Builder &b, const Parts &self, const Ints &dims, int64_t halves,
                           Expr length) {
                          Shape sizes(dims.size(), -1);
                          sizes.at(dims.size() - 1) = length;
                          return transformAxes(b, self, dims, sizes, Direction::Inverse,
                                               Halved::Input, halves);
                        });
const Op kComplexToComplex(
    "complex::_fft_c2c(Tensor[] self, SymInt[] dim, int normalization, bool forward) "
    "-> (Tensor, Tensor)",
    {ranks("self", 1)},
    [](Builder &b, const Parts &self, const Ints &dims, int64_t halves, bool forward) {
      return transformAxes(b, self, dims, {}, forward ? Direction::Forward : Direction::Inverse,
                           Halved::Neither, halves);
    });

/// The window, or ones, centred in a frame of `length` samples.
Tensor centredWindow(Builder &b, const Parts &window, Expr length, MaybeSize windowLength,
                     DType dtype) {
  Expr size = windowLength.value_or(length);
  require(window.size() < 2, "the window is complex");
  if (!window.empty())
    sameSize(b, window[0].size(0), size);
  Expr before = floorDiv(length - size, 2);
  return pad(b, window.empty() ? full(b, {size}, dtype, {1}) : convert(b, window[0], dtype),
             {before, length - size - before}, "constant");
}

/// Gives [..., frequencies, frames].
Parts shortTimeTransform(Builder &b, const Tensor &signal, Expr length, MaybeSize givenHop,
                         MaybeSize windowLength, const Parts &window, bool normalized,
                         std::optional<bool> onesided) {
  Expr hop = givenHop.value_or(floorDiv(length, 4));
  b.guard(isLess(0, hop), "hop_length must be positive");
  size_t axis = signal.rank() - 1;
  b.guard(isAtMost(length, signal.size(axis)), "the signal must hold at least one frame");
  Tensor taper = centredWindow(b, window, length, windowLength, signal.dtype());
  Shape shape = joined(axesOf(signal.shape(), 0, axis),
                       {floorDiv(signal.size(axis) - length, hop) + 1, length});
  Tensor frames = b.map(shape, signal.dtype(), [&](const Index &at) {
    return signal(joined(axesOf(at, 0, axis), {at[axis] * hop + at.back()})) * taper({at.back()});
  });
  Parts spectrum =
      transformAxes(b, {frames}, {-1}, {}, Direction::Forward,
                    onesided.value_or(true) ? Halved::Result : Halved::Neither, normalized ? 1 : 0);
  return {transpose(b, spectrum[0], -1, -2), transpose(b, spectrum[1], -1, -2)};
}

auto shortTime(bool stacksParts) {
  return [=](Builder &b, const Parts &self, Expr length, MaybeSize hop, MaybeSize windowLength,
             const Parts &window, bool normalized, std::optional<bool> onesided,
             const Argument & /*return_complex*/, std::optional<bool> alignsToWindow) {
    require(self.size() == 1, "the signal is complex");
    require(!alignsToWindow.value_or(false), "align_to_window is True");
    Tensor signal =
        window.empty() ? self[0] : convert(b, self[0], resultType({self[0], window[0]}));
    Parts parts =
        shortTimeTransform(b, signal, length, hop, windowLength, window, normalized, onesided);
    return stacksParts ? Parts{stack(b, parts, -1)} : parts;
  };
}
constexpr std::string_view kShortTimeArguments =
    "(Tensor self, int n_fft, int? hop_length=None, int? win_length=None, Tensor? window=None, "
    "bool normalized=False, bool? onesided=None, bool? return_complex=None, "
    "bool? align_to_window=None) -> ";
const std::initializer_list<Constraint> kSignal = {dtypes("self", kFloats), ranks("self", 1, 2),
                                                   ranks("window", 1, 1)};
const Op kStft(concat("stft", kShortTimeArguments, "Tensor"), kSignal, shortTime(true));
const Op kComplexStft(concat("complex::stft", kShortTimeArguments, kTwoParts), kSignal,
                      shortTime(false));

/// Adds up the overlapping frames, and divides by the window's squares added up likewise.
Tensor inverseShortTime(Builder &b, const Parts &self, Expr length, MaybeSize givenHop,
                        MaybeSize windowLength, const Parts &window, bool centres, bool normalized,
                        const Argument & /*onesided*/, MaybeSize signalLength,
                        bool returnsComplex) {
  require(!returnsComplex, "return_complex is True");
  Expr hop = givenHop.value_or(floorDiv(length, 4));
  b.guard(isLess(0, hop), "hop_length must be positive");
  Tensor frames = transformAxes(b, self, {-2}, {length}, Direction::Inverse, Halved::Input,
                                normalized ? 1 : 2)[0];
  size_t axis = frames.rank() - 2;
  Expr count = frames.size(axis + 1);
  Expr margin = centres ? floorDiv(length, 2) : 0;
  Expr covered = length + hop * (count - 1) - margin;
  Expr samples = signalLength.value_or(covered - margin);
  Tensor taper = centredWindow(b, window, length, windowLength, frames.dtype());
  // Sums `term` over the frames that hold a sample, given the sample's place in each.
  auto overlapAdd = [&](const Shape &shape, const Builder::InnerBody &term) {
    return b.reduce(Combine::Sum, shape, frames.dtype(), {ceilDiv(length, hop)},
                    [&](const Index &at, const Index &back) {
                      Expr time = at.back() + margin;
                      Index place{mod(time, hop) + back[0] * hop, floorDiv(time, hop) - back[0]};
                      return select(holds(isInside(place, {length, count})),
                                    term(at, place) * taper({place[0]}), 0);
                    });
  };
  Tensor envelope =
      overlapAdd({samples}, [&](const Index &, const Index &place) { return taper({place[0]}); });
  Tensor sums = overlapAdd(joined(axesOf(frames.shape(), 0, axis), {samples}),
                           [&](const Index &at, const Index &place) {
                             return frames(joined(axesOf(at, 0, axis), place));
                           });
  return b.map(sums.shape(), sums.dtype(), [&](const Index &at) {
    Scalar isCovered = holds(isLess(at.back(), covered));
    Scalar weight = envelope({at.back()});
    return b.check(select(isCovered, sums(at) / weight, 0), ~isCovered | isAtMost(1e-11, weight),
                   "the windows leave a sample with no weight");
  });
}
const Op kIstft("complex::istft(Tensor[] self, int n_fft, int? hop_length=None, "
                "int? win_length=None, Tensor? window=None, bool center=True, "
                "bool normalized=False, bool? onesided=None, int? length=None, "
                "bool return_complex=False) -> Tensor",
                {ranks("self", 2, 3), ranks("window", 1, 1)}, inverseShortTime);

} // namespace
} // namespace pumice::ops
