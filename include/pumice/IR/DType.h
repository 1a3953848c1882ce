#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace pumice {

/// In the order of `schema/types.fbs`.
enum class DType : uint8_t { Bool, U8, I8, I16, I32, I64, F16, BF16, F32, F64 };
inline constexpr unsigned kDTypeCount = 10;

/// "bool", "u8", "i64", "bf16" and so on.
std::string toString(DType dtype);
int64_t byteSize(DType dtype);

constexpr bool isFloating(DType dtype) { return dtype >= DType::F16; }
constexpr bool isInteger(DType dtype) { return dtype != DType::Bool && !isFloating(dtype); }

/// The type that scalar bodies hold such elements in: bool, i32, i64, f32 or f64.
constexpr DType computeType(DType dtype) {
  if (dtype == DType::F16 || dtype == DType::BF16)
    return DType::F32;
  return isInteger(dtype) && dtype != DType::I64 ? DType::I32 : dtype;
}

} // namespace pumice
