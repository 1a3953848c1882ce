#include "pumice/IR/Ordering.h"

#include "pumice/Symbolic/Analysis.h"

#include <bit>

namespace pumice {

int halvingsOf(Expr extent) {
  int64_t largest = std::min(upperBound(extent).value_or(INT32_MAX), int64_t{INT32_MAX});
  return static_cast<int>(std::bit_width(static_cast<uint64_t>(std::max<int64_t>(largest, 0))));
}

Scalar partitionPoint(Expr extent, const std::function<Scalar(Expr position)> &isBefore) {
  Scalar low = Scalar::integer(0, DType::I32);
  Scalar high = Scalar::of(extent, DType::I32);
  for (int step = halvingsOf(extent); step > 0; --step) {
    Scalar middle = low + ((high - low) >> 1);
    Scalar advances = isLess(low, high) & isBefore(indirectIndex(middle, extent));
    low = select(advances, middle + 1, low);
    high = select(advances, high, middle);
  }
  return low;
}

Scalar sortingKey(Scalar key, bool descending) {
  if (key.type() == DType::Bool)
    key = cast(key, DType::I32);
  if (isFloating(key.type())) {
    Scalar bits = bitcast(key);
    int64_t largest = bits.type() == DType::I64 ? INT64_MAX : INT32_MAX;
    Scalar magnitude = bits & largest;
    key = select(isNan(key), largest, select(isLess(bits, 0), -magnitude, magnitude));
  }
  return descending ? ~key : key;
}

} // namespace pumice
