#include "pumice/IR/DType.h"

#include <array>

namespace pumice {
namespace {

struct Facts {
  std::string_view name;
  int64_t bytes;
};

constexpr std::array<Facts, kDTypeCount> kFacts = {{{"bool", 1},
                                                    {"u8", 1},
                                                    {"i8", 1},
                                                    {"i16", 2},
                                                    {"i32", 4},
                                                    {"i64", 8},
                                                    {"f16", 2},
                                                    {"bf16", 2},
                                                    {"f32", 4},
                                                    {"f64", 8}}};

} // namespace

std::string toString(DType dtype) { return std::string(kFacts[static_cast<size_t>(dtype)].name); }

int64_t byteSize(DType dtype) { return kFacts[static_cast<size_t>(dtype)].bytes; }

} // namespace pumice
