#include "Random/Stream.h"

#include <array>
#include <cmath>
#include <numbers>

namespace pumice::ops {
namespace {

/// The highest `count` bits of an i32.
Scalar topBits(Scalar word, int count) { return (word >> (32 - count)) & ((1 << count) - 1); }

/// Threefry-2x32 with 20 rounds (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3").
/// It needs no wide multiplication, which small GPUs lack.
std::pair<Scalar, Scalar> threefry(Scalar key, Scalar first, Scalar second) {
  constexpr std::array kRotations = {13, 15, 26, 6, 17, 29, 16, 24};
  constexpr int kParity = 0x1BD11BDA;
  constexpr size_t kRounds = 20;
  Scalar low = cast(key, DType::I32);
  Scalar high = cast(key >> 32, DType::I32);
  std::array schedule = {low, high, low ^ high ^ kParity};
  first = first + low;
  second = second + high;
  for (size_t round = 0; round < kRounds; ++round) {
    int rotation = kRotations[round % kRotations.size()];
    first = first + second;
    second = ((second << rotation) | topBits(second, rotation)) ^ first;
    if (round % 4 == 3) {
      size_t injection = round / 4 + 1;
      first = first + schedule[injection % 3];
      second = second + schedule[(injection + 1) % 3] + injection;
    }
  }
  return {first, second};
}

int significantBits(DType dtype) {
  if (dtype == DType::F16 || dtype == DType::BF16)
    return dtype == DType::F16 ? 11 : 8;
  return dtype == DType::F64 ? 53 : 24;
}

/// In (0, 1), so that its logarithm is finite and not zero.
Scalar openUnit(Scalar word, DType dtype) {
  constexpr int kBits = 23;
  return (cast(topBits(word, kBits), computeType(dtype)) + 0.5) * std::ldexp(1, -kBits);
}

} // namespace

RandomStream::RandomStream(Builder &b, Shape shape)
    : shape_(std::move(shape)), number_(static_cast<int64_t>(b.graph().values.size())) {
  b.guard(isAtMost(product(shape_), std::numeric_limits<int32_t>::max()),
          "the number of random elements must fit 32 bits");
}

std::pair<Scalar, Scalar> RandomStream::words(const Index &at) const {
  Expr key = Expr::symbol("random_key", {}, SymbolOrigin::RandomKey);
  return threefry(Scalar::of(key, DType::I64), Scalar::of(linearize(at, shape_), DType::I32),
                  Scalar::integer(number_, DType::I32));
}

Scalar RandomStream::integer(const Index &at) const {
  auto [high, low] = words(at);
  return ((cast(high, DType::I64) << 32) ^ (cast(low, DType::I64) & 0xFFFFFFFFLL)) &
         std::numeric_limits<int64_t>::max();
}

Scalar RandomStream::uniform(const Index &at, DType dtype) const {
  int bits = significantBits(dtype);
  Scalar steps = dtype == DType::F64 ? integer(at) >> (63 - bits) : topBits(words(at).first, bits);
  return cast(steps, computeType(dtype)) * std::ldexp(1, -bits);
}

Scalar RandomStream::exponential(const Index &at, DType dtype) const {
  return -log1p(-openUnit(words(at).first, dtype));
}

Scalar RandomStream::normal(const Index &at, DType dtype) const {
  return sqrt(2 * exponential(at, dtype)) *
         cos(2 * std::numbers::pi * openUnit(words(at).second, dtype));
}

} // namespace pumice::ops
