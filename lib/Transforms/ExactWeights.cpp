#include "ExactWeights.h"

#include "pumice/IR/Rewrite.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <ranges>

namespace pumice {
namespace {

float storedFloat(const std::byte *element, DType dtype) {
  uint32_t bits = 0;
  std::memcpy(&bits, element, dtype == DType::F32 ? 4 : 2);
  if (dtype != DType::F16)
    return std::bit_cast<float>(dtype == DType::BF16 ? bits << 16 : bits);
  // Moved to a float's places, a half is 2^112 times too small. An infinity or a NaN becomes huge.
  return std::bit_cast<float>((bits & 0x8000) << 16 | (bits & 0x7fff) << 13) * 0x1p112F;
}

/// Calls `visit` on each element from `axis` inwards.
template <class Visit>
void forEachStored(const Value &weight, size_t axis, const std::byte *first, const Visit &visit) {
  int64_t step = weight.data()->strides[axis] * byteSize(weight.dtype);
  int64_t count = step == 0 ? 1 : weight.shape[axis].constant().value_or(0);
  bool isInnermost = axis + 1 == weight.rank();
  for (int64_t position = 0; position < count; ++position) {
    if (isInnermost)
      visit(storedFloat(first + position * step, weight.dtype));
    else
      forEachStored(weight, axis + 1, first + position * step, visit);
  }
}

} // namespace

std::vector<bool> valuesUsedAsIntegers(const Graph &graph) {
  std::vector<bool> used(graph.values.size());
  auto markLoads = [&](Scalar root) {
    for (Scalar load : loadsOf(root))
      used[load->tensor] = used[load->tensor] || isFloating(load.type());
  };
  std::vector<ValueId> live = graph.liveValues();
  for (ValueId id : std::views::reverse(live)) {
    const Value &value = graph[id];
    if (used[id] && value.is<prim::Map>())
      markLoads(value.get<prim::Map>().element);
    forEachPart(value.bodies(), [&](Scalar part) {
      if (part.op() == ScalarOp::Convert && isInteger(part.type()) &&
          isFloating(part.operand(0).type()))
        markLoads(part.operand(0));
    });
  }
  return used;
}

bool toleratesRounding(const Value &weight) {
  // The mildest mask in common use. It would swamp the other weights of its group.
  constexpr float kHuge = 1e4;
  if (!weight.data()->isLearned)
    return false;
  float first = storedFloat(weight.data()->bytes.data(), weight.dtype);
  bool isModerate = true, isWhole = true, isUniform = true;
  forEachStored(weight, 0, weight.data()->bytes.data(), [&](float element) {
    isModerate = isModerate && std::abs(element) < kHuge;
    isWhole = isWhole && element == std::trunc(element);
    isUniform = isUniform && element == first;
  });
  return isModerate && (!isWhole || isUniform);
}

} // namespace pumice
