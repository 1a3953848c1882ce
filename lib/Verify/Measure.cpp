#include "Measure.h"

#include "pumice/Report/Wording.h"
#include "pumice/Support/Text.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <random>

namespace pumice {
namespace {

/// Models mask scores with -1e9 or with the lowest float.
constexpr double kMaskLevel = -1e8;
constexpr double kSmallestHalf = 0x1p-24;

/// A tensor or a number, read as a list of doubles.
class Elements {
public:
  explicit Elements(pumice_value value) : value_(value) {
    if (value.kind != PUMICE_TENSOR) {
      value_.dtype = value.kind == PUMICE_REAL ? PUMICE_FLOAT64 : PUMICE_INT64;
      value_.rank = 0;
      value_.size = sizeof(int64_t);
    }
    // A complex number counts as its two parts, and a float8 as its bits.
    if (value_.dtype == PUMICE_COMPLEX64 || value_.dtype == PUMICE_COMPLEX128)
      value_.dtype = value_.dtype == PUMICE_COMPLEX64 ? PUMICE_FLOAT32 : PUMICE_FLOAT64;
  }

  size_t size() const { return value_.size / pumice_dtype_size(value_.dtype); }
  bool isFloating() const {
    return value_.dtype >= PUMICE_FLOAT16 && value_.dtype <= PUMICE_FLOAT64;
  }
  std::span<const int64_t> shape() const { return {value_.shape, value_.rank}; }
  std::string type() const {
    return concat(pumice_dtype_name(value_.dtype), "[", join(shape()), "]");
  }

  int64_t integer(size_t i) const {
    // clang-format off
    switch (value_.dtype) {
    case PUMICE_INT8: return read<int8_t>(i);
    case PUMICE_INT16: return read<int16_t>(i);
    case PUMICE_UINT16: return read<uint16_t>(i);
    case PUMICE_UINT32: return read<uint32_t>(i);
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

Deviation otherType(const Elements &got, const Elements &wanted) {
  return {.agrees = false,
          .cosine = 0,
          .share = INFINITY,
          .mismatch = concat("it is ", got.type(), ", not ", wanted.type())};
}

std::string countText(size_t count, size_t total) {
  return concat(count, " of ", counted(total, "element"), count == 1 ? " differs" : " differ");
}

/// Judges integers, given their largest error.
void judgeIntegers(Deviation &deviation, const Elements &got, const Elements &wanted,
                   const Allowance &allowance) {
  double slack = allowance.isRounded ? allowance.tolerance * deviation.largestMagnitude : 0;
  size_t off = 0;
  for (size_t i = 0; i < wanted.size(); ++i)
    off += got.integer(i) != wanted.integer(i) && std::abs(got[i] - wanted[i]) >= slack ? 1 : 0;
  if (off == 0) {
    deviation.agrees = true;
    return;
  }
  deviation.agrees =
      allowance.isRounded && deviation.largestError <= 1 + slack && 2 * off <= wanted.size() + 1;
  if (deviation.agrees)
    deviation.excuse = concat(countText(off, wanted.size()), " by a step of rounding");
  else
    deviation.mismatch = countText(off, wanted.size());
  if (!allowance.isRounded)
    deviation.share = static_cast<double>(off) / static_cast<double>(wanted.size());
}

} // namespace

Deviation measureDeviation(const pumice_value &actual, const pumice_value &reference,
                           const Allowance &allowance) {
  Elements got(actual), wanted(reference);
  if (!std::ranges::equal(got.shape(), wanted.shape()) || got.isFloating() != wanted.isFloating())
    return otherType(got, wanted);

  Deviation deviation;
  Cosine cosine;
  size_t unequal = 0;
  for (size_t i = 0; i < wanted.size(); ++i) {
    double a = got[i], b = wanted[i];
    if (allowance.allowsMasks && b <= kMaskLevel && a <= -kLargestHalf)
      continue;
    if (!std::isfinite(a) || !std::isfinite(b)) {
      unequal += a == b || (std::isnan(a) && std::isnan(b)) ? 0 : 1;
      continue;
    }
    deviation.largestError = std::max(deviation.largestError, std::abs(a - b));
    deviation.largestMagnitude = std::max(deviation.largestMagnitude, std::abs(b));
    cosine.add(a, b);
  }
  deviation.cosine = unequal > 0 && unequal == wanted.size() ? 0 : cosine.value();
  if (deviation.largestError > 0)
    deviation.share = deviation.largestError / deviation.largestMagnitude;
  if (unequal > 0) {
    deviation.share = INFINITY;
    deviation.mismatch = concat(countText(unequal, wanted.size()), " in being NaN or infinite");
  }
  deviation.agrees = unequal == 0 && deviation.share <= allowance.tolerance;
  if (!wanted.isFloating())
    judgeIntegers(deviation, got, wanted, allowance);
  return deviation;
}

Deviation compareDraws(const pumice_value &actual, const pumice_value &reference) {
  Elements got(actual), wanted(reference);
  // Even a size may be drawn.
  if (got.shape().size() != wanted.shape().size() || got.isFloating() != wanted.isFloating())
    return otherType(got, wanted);
  if (hasNans(actual) && !hasNans(reference))
    return {.agrees = false, .cosine = 0, .share = INFINITY, .mismatch = "it has NaNs"};
  return {.excuse = "it is random, so its values are compared only with the CPU's"};
}

bool hasNans(const pumice_value &value) {
  Elements elements(value);
  for (size_t i = 0; i < elements.size() && elements.isFloating(); ++i)
    if (std::isnan(elements[i]))
      return true;
  return false;
}

std::optional<double> overflowOfHalves(const pumice_value &value) {
  Elements elements(value);
  double largest = 0;
  for (size_t i = 0; i < elements.size(); ++i)
    if (double element = elements[i]; std::isfinite(element) && element > kMaskLevel)
      largest = std::max(largest, std::abs(element));
  return largest > kLargestHalf ? std::optional(largest) : std::nullopt;
}

bool underflowsHalves(const pumice_value &value, double tolerance) {
  Elements elements(value);
  double largest = 0;
  for (size_t i = 0; i < elements.size(); ++i)
    largest = std::max(largest, std::abs(elements[i]));
  return largest > 0 && largest * tolerance < kSmallestHalf / 2;
}

Nudged::Nudged(const pumice_value &value) : value_(value) {
  Elements elements(value);
  if (value.kind != PUMICE_TENSOR || !elements.isFloating())
    return;
  const auto *data = static_cast<const std::byte *>(value.data);
  bytes_.assign(data, data + value.size);
  size_t width = value.size / std::max<size_t>(elements.size(), 1);
  std::mt19937 random(0);
  for (size_t i = 0; i < elements.size(); ++i)
    if (std::isnormal(elements[i]))
      bytes_[i * width] ^= static_cast<std::byte>(width == 2 ? random() % 2 : 1 + random() % 3);
}

pumice_value Nudged::value() const {
  pumice_value nudged = value_;
  if (!bytes_.empty())
    nudged.data = bytes_.data();
  return nudged;
}

} // namespace pumice
