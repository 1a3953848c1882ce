#include "Measure.h"

#include "pumice/Report/Wording.h"
#include "pumice/Support/Text.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

namespace pumice {
namespace {

constexpr double kLargestHalf = 65504;
/// Models mask scores with -1e9 or with the lowest float.
constexpr double kMaskLevel = -1e8;
/// Lets a result that should be zero be a rounding error instead.
constexpr double kSmallestScale = 1e-2;

/// A tensor or a number, read as a list of doubles.
class Elements {
public:
  explicit Elements(pumice_value value) : value_(value) {
    if (value.kind != PUMICE_TENSOR) {
      value_.dtype = value.kind == PUMICE_REAL ? PUMICE_FLOAT64 : PUMICE_INT64;
      value_.rank = 0;
      value_.size = sizeof(int64_t);
    }
  }

  size_t size() const { return value_.size / pumice_dtype_size(value_.dtype); }
  bool isFloating() const { return value_.dtype >= PUMICE_FLOAT16; }
  std::span<const int64_t> shape() const { return {value_.shape, value_.rank}; }
  std::string type() const {
    return concat(pumice_dtype_name(value_.dtype), "[", join(shape()), "]");
  }

  int64_t integer(size_t i) const {
    // clang-format off
    switch (value_.dtype) {
    case PUMICE_INT8: return read<int8_t>(i);
    case PUMICE_INT16: return read<int16_t>(i);
    case PUMICE_INT32: return read<int32_t>(i);
    case PUMICE_INT64: return value_.kind == PUMICE_TENSOR ? read<int64_t>(i) : value_.integer;
    default: return read<uint8_t>(i);
    }
    // clang-format on
  }

  double operator[](size_t i) const {
    // clang-format off
    switch (value_.dtype) {
    case PUMICE_FLOAT16: return read<_Float16>(i);
    case PUMICE_BFLOAT16: return std::bit_cast<float>(uint32_t{read<uint16_t>(i)} << 16);
    case PUMICE_FLOAT32: return read<float>(i);
    case PUMICE_FLOAT64: return value_.kind == PUMICE_TENSOR ? read<double>(i) : value_.real;
    default: return static_cast<double>(integer(i));
    }
    // clang-format on
  }

private:
  template <class T> T read(size_t i) const {
    T element;
    std::memcpy(&element, static_cast<const std::byte *>(value_.data) + i * sizeof(T), sizeof(T));
    return element;
  }

  pumice_value value_;
};

/// Sums of squares need the range of a long double, as elements may be the largest doubles.
struct Cosine {
  long double product = 0;
  long double firstSquares = 0;
  long double secondSquares = 0;

  void add(long double first, long double second) {
    product += first * second;
    firstSquares += first * first;
    secondSquares += second * second;
  }
  double value() const {
    if (firstSquares == 0 || secondSquares == 0)
      return firstSquares == secondSquares ? 1 : 0;
    return static_cast<double>(product / std::sqrt(firstSquares) / std::sqrt(secondSquares));
  }
};

} // namespace

Deviation measureDeviation(const pumice_value &actual, const pumice_value &reference,
                           double tolerance, bool allowMasks) {
  Elements got(actual), wanted(reference);
  if (!std::ranges::equal(got.shape(), wanted.shape()) || got.isFloating() != wanted.isFloating())
    return {.agrees = false,
            .cosine = 0,
            .mismatch = concat("it is ", got.type(), ", not ", wanted.type())};

  Deviation deviation;
  Cosine cosine;
  size_t unequal = 0;
  for (size_t i = 0; i < wanted.size(); ++i) {
    double a = got[i], b = wanted[i];
    if (allowMasks && b <= kMaskLevel && a <= -kLargestHalf)
      continue;
    if (!std::isfinite(a) || !std::isfinite(b)) {
      unequal += a == b || (std::isnan(a) && std::isnan(b)) ? 0 : 1;
      continue;
    }
    unequal += wanted.isFloating() || got.integer(i) == wanted.integer(i) ? 0 : 1;
    deviation.largestError = std::max(deviation.largestError, std::abs(a - b));
    deviation.largestMagnitude = std::max(deviation.largestMagnitude, std::abs(b));
    cosine.add(a, b);
  }
  deviation.cosine =
      unequal == wanted.size() && unequal > 0 && wanted.isFloating() ? 0 : cosine.value();
  if (unequal > 0)
    deviation.mismatch = concat(unequal, " of ", counted(wanted.size(), "element"),
                                unequal == 1 ? " differs" : " differ",
                                wanted.isFloating() ? " in being NaN or infinite" : "");
  deviation.agrees =
      unequal == 0 &&
      deviation.largestError <= tolerance * std::max(deviation.largestMagnitude, kSmallestScale);
  return deviation;
}

std::optional<double> overflowOfHalves(const pumice_value &value) {
  Elements elements(value);
  double largest = 0;
  for (size_t i = 0; i < elements.size(); ++i)
    if (double element = elements[i]; std::isfinite(element) && element > kMaskLevel)
      largest = std::max(largest, std::abs(element));
  return largest > kLargestHalf ? std::optional(largest) : std::nullopt;
}

} // namespace pumice
