// Moves elements between tensors and lanes. Lanes hold a compute type: Bool, I32, I64, F32 or F64.
#pragma once

#include "Space.h"
#include "pumice/cpu/Executor.h"

#include <type_traits>

namespace pumice::cpu {

using fb::DType;

/// A bool in a lane: 0 or 1.
using Flag = uint8_t;

int64_t sizeOf(DType dtype);
DType computeTypeOf(DType dtype);
inline bool isFloat(DType dtype) { return dtype >= DType::F16; }

/// Calls `visit` with a value of the C++ type of a compute type.
template <class Visit> void withLaneType(DType type, Visit visit) {
  switch (type) {
  case DType::Bool:
    return visit(Flag{});
  case DType::I32:
    return visit(int32_t{});
  case DType::I64:
    return visit(int64_t{});
  case DType::F32:
    return visit(float{});
  default:
    return visit(double{});
  }
}

/// Between compute types. A float that an integer cannot hold gives the lowest integer.
void convertLanes(DType from, const void *in, DType to, void *out, int64_t count);
/// Rounds or wraps lanes of the compute type of `dtype` to what it holds.
void narrowLanes(DType dtype, const void *in, void *out, int64_t count);
/// Converts lanes of any compute type to dense elements of `dtype`.
void castLanes(DType from, const void *in, DType dtype, std::byte *out, int64_t count);

/// Every position must lie in the tensor.
void loadBox(Operand tensor, const Box &box, const Affine &position, void *out);
/// A position outside the tensor gives 0.
void gatherLanes(Operand tensor, const int64_t *positions, int64_t count, void *out);
/// Casts lanes of type `from` to the tensor's dtype. Every position must lie in the tensor.
void storeBox(DType from, const void *in, const Box &box, const Affine &position, Result tensor);

} // namespace pumice::cpu
