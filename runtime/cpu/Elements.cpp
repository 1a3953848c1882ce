#include "Elements.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>

namespace pumice::cpu {
namespace {

struct alignas(int64_t) LaneScratch {
  std::byte bytes[kMaxLanes * sizeof(int64_t)];
};

template <class To, class From, class Convert>
void convertEach(const void *in, void *out, int64_t count, Convert convert) {
  for (int64_t i = 0; i < count; ++i) {
    From from;
    std::memcpy(&from, static_cast<const std::byte *>(in) + i * sizeof(From), sizeof(From));
    auto to = static_cast<To>(convert(from));
    std::memcpy(static_cast<std::byte *>(out) + i * sizeof(To), &to, sizeof(To));
  }
}

template <class To, class From> To converted(From value) {
  if constexpr (std::is_same_v<To, Flag>) {
    return value != 0;
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    constexpr auto lowest = static_cast<From>(std::numeric_limits<To>::min());
    return static_cast<To>(value >= lowest && value < -lowest ? value : lowest);
  } else {
    return static_cast<To>(value);
  }
}

// The conversions of halves have no branches, so that their loops vectorise.
constexpr int32_t kFloatInfinity = 0x7f800000;
constexpr int32_t kHalfInfinity = 0x7c00;
constexpr int32_t kHalfQuietBit = 0x200;
constexpr int32_t kDroppedBits = 13;
constexpr int32_t kExponentShift = (127 - 15) << 23;

uint16_t halfOf(float value) {
  auto bits = std::bit_cast<int32_t>(value);
  int32_t magnitude = std::min(bits & 0x7fffffff, kFloatInfinity + 1);
  int32_t toEven = 0xfff + ((magnitude >> kDroppedBits) & 1);
  int32_t normal = std::min((magnitude - kExponentShift + toEven) >> kDroppedBits, kHalfInfinity);
  // In [0.5, 1) a float's last place is a subnormal half's, so the addition does the rounding.
  int32_t subnormal =
      std::bit_cast<int32_t>(std::bit_cast<float>(magnitude) + 0.5F) - std::bit_cast<int32_t>(0.5F);
  int32_t half = magnitude < std::bit_cast<int32_t>(0x1p-14F) ? subnormal : normal;
  half |= magnitude > kFloatInfinity ? kHalfQuietBit : 0;
  return static_cast<uint16_t>(half | ((bits >> 16) & 0x8000));
}

uint32_t floatBitsOfHalf(uint16_t half) {
  int32_t magnitude = half & 0x7fff;
  int32_t normal = (magnitude << kDroppedBits) + kExponentShift;
  normal |= magnitude >= kHalfInfinity ? kFloatInfinity : 0;
  auto subnormal = std::bit_cast<int32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  return static_cast<uint32_t>(magnitude < 0x400 ? subnormal : normal) | ((half & 0x8000U) << 16);
}

uint16_t bfloatOf(uint32_t bits) {
  bool isNan = static_cast<int32_t>(bits & 0x7fffffff) > kFloatInfinity;
  return static_cast<uint16_t>(isNan ? 0x7fc0 : (bits + 0x7fff + ((bits >> 16) & 1)) >> 16);
}

bool isHeldAsStored(DType dtype) { return dtype != DType::Bool && computeTypeOf(dtype) == dtype; }

void widen(DType dtype, const void *in, void *out, int64_t count) {
  switch (dtype) {
  case DType::Bool:
    return convertEach<Flag, uint8_t>(in, out, count, [](uint8_t byte) { return byte != 0; });
  case DType::U8:
    return convertEach<int32_t, uint8_t>(in, out, count, std::identity());
  case DType::I8:
    return convertEach<int32_t, int8_t>(in, out, count, std::identity());
  case DType::I16:
    return convertEach<int32_t, int16_t>(in, out, count, std::identity());
  case DType::F16:
    return convertEach<uint32_t, uint16_t>(in, out, count,
                                           [](uint16_t half) { return floatBitsOfHalf(half); });
  case DType::BF16:
    return convertEach<uint32_t, uint16_t>(in, out, count, [](uint32_t top) { return top << 16; });
  default:
    std::memcpy(out, in, count * sizeOf(dtype));
  }
}

void pack(DType dtype, const void *in, void *out, int64_t count) {
  switch (dtype) {
  case DType::U8:
  case DType::I8:
    return convertEach<uint8_t, int32_t>(in, out, count, std::identity());
  case DType::I16:
    return convertEach<uint16_t, int32_t>(in, out, count, std::identity());
  case DType::F16:
    return convertEach<uint16_t, float>(in, out, count, [](float value) { return halfOf(value); });
  case DType::BF16:
    return convertEach<uint16_t, uint32_t>(in, out, count,
                                           [](uint32_t bits) { return bfloatOf(bits); });
  default:
    std::memcpy(out, in, count * sizeOf(dtype));
  }
}

template <class Visit> void withElementSize(DType dtype, Visit visit) {
  switch (sizeOf(dtype)) {
  case 1:
    return visit(std::integral_constant<int64_t, 1>());
  case 2:
    return visit(std::integral_constant<int64_t, 2>());
  case 4:
    return visit(std::integral_constant<int64_t, 4>());
  default:
    return visit(std::integral_constant<int64_t, 8>());
  }
}

/// One loop of a copy, with its steps in elements.
struct CopyLoop {
  int64_t count = 1;
  int64_t tensorStep = 0;
  int64_t laneStep = 0;
};

/// Innermost first. Axes that follow each other in memory are merged, so that runs are long, and a
/// transposing copy walks the tensor in order, since the lanes are in the cache either way.
std::array<CopyLoop, kBoxRank> copyLoops(const Box &box, const Affine &position) {
  constexpr int64_t kFarStep = 16;
  std::array<CopyLoop, kBoxRank> loops;
  size_t used = 0;
  int64_t laneStep = 1;
  for (size_t i = kBoxRank; i-- > 0 && box.sizes[i] > 1; laneStep *= box.sizes[i]) {
    if (used > 0 && position.steps[i] == loops[used - 1].tensorStep * loops[used - 1].count)
      loops[used - 1].count *= box.sizes[i];
    else
      loops[used++] = {box.sizes[i], position.steps[i], laneStep};
  }
  for (size_t i = 1; i < used && std::abs(loops[0].tensorStep) >= kFarStep; ++i)
    if (loops[i].tensorStep != 0 && std::abs(loops[i].tensorStep) < std::abs(loops[0].tensorStep))
      std::swap(loops[0], loops[i]);
  return loops;
}

/// Calls `copy(tensor byte, lane byte, bytes)` for each element or contiguous run.
template <class Copy>
void copyBox(Operand tensor, const Box &box, const Affine &position, Copy copy) {
  constexpr int64_t kShortRun = 8;
  constexpr int64_t kCacheLine = 64;
  std::array<CopyLoop, kBoxRank> loops = copyLoops(box, position);
  auto repeat = [](CopyLoop loop, auto body) {
    return [=](int64_t at, int64_t lane) {
      for (int64_t i = 0; i < loop.count; ++i)
        body(at + i * loop.tensorStep, lane + i * loop.laneStep);
    };
  };
  auto forEachInnerLoop = [&](auto body) {
    repeat(loops[3], repeat(loops[2], repeat(loops[1], body)))(position.base, 0);
  };
  withElementSize(tensor.dtype, [&](auto size) {
    CopyLoop inner = loops[0];
    // The runs of a transposed box lie too far apart for the processor to fetch them ahead.
    if (inner.laneStep != 1)
      forEachInnerLoop([=](int64_t at, int64_t) {
        for (int64_t i = 0; i < inner.count; i += kCacheLine / size)
          __builtin_prefetch(&tensor.bytes[(at + i * inner.tensorStep) * size]);
        __builtin_prefetch(&tensor.bytes[(at + (inner.count - 1) * inner.tensorStep) * size]);
      });
    if (inner.tensorStep == 1 && inner.laneStep == 1 && inner.count > kShortRun)
      forEachInnerLoop(
          [=](int64_t at, int64_t lane) { copy(at * size, lane * size, inner.count * size); });
    else
      forEachInnerLoop(
          repeat(inner, [=](int64_t at, int64_t lane) { copy(at * size, lane * size, size); }));
  });
}

/// Lets `fetch` write stored elements, and widens them into `out`.
template <class Fetch> void fetchWidened(DType dtype, void *out, int64_t count, Fetch fetch) {
  LaneScratch stored;
  fetch(isHeldAsStored(dtype) ? static_cast<std::byte *>(out) : stored.bytes);
  if (!isHeldAsStored(dtype))
    widen(dtype, stored.bytes, out, count);
}

} // namespace

int64_t sizeOf(DType dtype) {
  constexpr std::array<int64_t, 10> kSizes = {1, 1, 1, 2, 4, 8, 2, 2, 4, 8};
  return kSizes[static_cast<size_t>(dtype)];
}

DType computeTypeOf(DType dtype) {
  if (dtype == DType::F16 || dtype == DType::BF16)
    return DType::F32;
  return dtype >= DType::U8 && dtype <= DType::I16 ? DType::I32 : dtype;
}

void convertLanes(DType from, const void *in, DType to, void *out, int64_t count) {
  withLaneType(from, [&]<class From>(From) {
    withLaneType(to, [&]<class To>(To) {
      convertEach<To, From>(in, out, count, [](From value) { return converted<To>(value); });
    });
  });
}

void narrowLanes(DType dtype, const void *in, void *out, int64_t count) {
  LaneScratch stored;
  pack(dtype, in, stored.bytes, count);
  widen(dtype, stored.bytes, out, count);
}

void castLanes(DType from, const void *in, DType dtype, std::byte *out, int64_t count) {
  if (from == computeTypeOf(dtype))
    return pack(dtype, in, out, count);
  LaneScratch lanes;
  for (int64_t first = 0; first < count; first += kMaxLanes) {
    int64_t length = std::min(kMaxLanes, count - first);
    convertLanes(from, static_cast<const std::byte *>(in) + first * sizeOf(from),
                 computeTypeOf(dtype), lanes.bytes, length);
    pack(dtype, lanes.bytes, out + first * sizeOf(dtype), length);
  }
}

void convert(Operand from, Result to) {
  if (from.dtype == to.dtype) {
    std::ranges::copy(from.bytes, to.bytes.begin());
    return;
  }
  LaneScratch lanes;
  int64_t count = std::ssize(from.bytes) / sizeOf(from.dtype);
  for (int64_t first = 0; first < count; first += kMaxLanes) {
    int64_t length = std::min(kMaxLanes, count - first);
    fetchWidened(from.dtype, lanes.bytes, length, [&](std::byte *stored) {
      std::memcpy(stored, &from.bytes[first * sizeOf(from.dtype)], length * sizeOf(from.dtype));
    });
    castLanes(computeTypeOf(from.dtype), lanes.bytes, to.dtype, &to.bytes[first * sizeOf(to.dtype)],
              length);
  }
}

void loadBox(Operand tensor, const Box &box, const Affine &position, void *out) {
  fetchWidened(tensor.dtype, out, box.lanes, [&](std::byte *stored) {
    copyBox(tensor, box, position,
            [stored, source = tensor.bytes.data()](int64_t at, int64_t lane, auto size) {
              std::memcpy(stored + lane, source + at, size);
            });
  });
}

void gatherLanes(Operand tensor, const int64_t *positions, int64_t count, void *out) {
  uint64_t elements = tensor.bytes.size() / sizeOf(tensor.dtype);
  fetchWidened(tensor.dtype, out, count, [&](std::byte *stored) {
    withElementSize(tensor.dtype, [&](auto size) {
      for (int64_t i = 0; i < count; ++i) {
        if (static_cast<uint64_t>(positions[i]) < elements)
          std::memcpy(stored + i * size, tensor.bytes.data() + positions[i] * size, size);
        else
          std::memset(stored + i * size, 0, size);
      }
    });
  });
}

void storeBox(DType from, const void *in, const Box &box, const Affine &position, Result tensor) {
  LaneScratch stored;
  const auto *source = static_cast<const std::byte *>(in);
  if (from != tensor.dtype) {
    castLanes(from, in, tensor.dtype, stored.bytes, box.lanes);
    source = stored.bytes;
  }
  copyBox({tensor.dtype, tensor.bytes}, box, position,
          [source, destination = tensor.bytes.data()](int64_t at, int64_t lane, auto size) {
            std::memcpy(destination + at, source + lane, size);
          });
}

} // namespace pumice::cpu
