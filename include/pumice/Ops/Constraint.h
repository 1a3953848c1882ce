// What an operator asks of a node, held as data so that it can be listed, explained and swept.
#pragma once

#include "pumice/IR/DType.h"

#include <initializer_list>
#include <limits>

namespace pumice::ops {

class DTypeSet {
public:
  constexpr DTypeSet(std::initializer_list<DType> members = {}) {
    for (DType member : members)
      bits_ |= bitOf(member);
  }
  constexpr bool contains(DType dtype) const { return (bits_ & bitOf(dtype)) != 0; }
  constexpr DTypeSet operator|(DTypeSet other) const {
    other.bits_ |= bits_;
    return other;
  }

private:
  static constexpr unsigned bitOf(DType dtype) { return 1U << static_cast<unsigned>(dtype); }
  unsigned bits_ = 0;
};
std::string toString(DTypeSet set);

inline constexpr DTypeSet kFloats{DType::F16, DType::BF16, DType::F32, DType::F64};
inline constexpr DTypeSet kIntegers{DType::U8, DType::I8, DType::I16, DType::I32, DType::I64};
inline constexpr DTypeSet kIndices{DType::I32, DType::I64};
inline constexpr DTypeSet kBool{DType::Bool};
inline constexpr DTypeSet kNumbers = kFloats | kIntegers;
inline constexpr DTypeSet kBitwise = kIntegers | kBool;
/// For an operator with real results, whose steps PyTorch lets wrap in a narrow integer.
inline constexpr DTypeSet kWideNumbers = kFloats | kIndices;

inline constexpr size_t kAnyRank = std::numeric_limits<size_t>::max();

/// A constraint on an argument that a schema lacks, or that is None or a Python number, holds.
struct Constraint {
  enum class Kind : uint8_t { InputDType, OutputDType, Rank, Static };

  Kind kind = Kind::InputDType;
  /// As the definition's first schema names it.
  std::string_view argument;
  size_t output = 0;
  DTypeSet dtypes;
  size_t lowestRank = 0;
  size_t highestRank = kAnyRank;
};
/// Such as "self has rank 3 to 4".
std::string toString(const Constraint &constraint);

constexpr Constraint dtypes(std::string_view argument, DTypeSet allowed) {
  return {.kind = Constraint::Kind::InputDType, .argument = argument, .dtypes = allowed};
}
constexpr Constraint outputDTypes(size_t output, DTypeSet allowed) {
  return {.kind = Constraint::Kind::OutputDType, .output = output, .dtypes = allowed};
}
constexpr Constraint ranks(std::string_view argument, size_t lowest, size_t highest = kAnyRank) {
  return {.kind = Constraint::Kind::Rank,
          .argument = argument,
          .lowestRank = lowest,
          .highestRank = highest};
}
/// The registry adds this itself for each argument that the lowering takes as a C++ number.
constexpr Constraint isStatic(std::string_view argument) {
  return {.kind = Constraint::Kind::Static, .argument = argument};
}

} // namespace pumice::ops
