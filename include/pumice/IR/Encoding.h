// PyTorch's dtypes that no kernel computes in. The importer rewrites a model to do without them,
// so later stages meet them only at its inputs and outputs.
#pragma once

#include "pumice/IR/DType.h"

namespace pumice {

/// What the elements of a tensor stand for.
enum class Encoding : uint8_t {
  Plain,
  /// Each is a pair of floats. At an input or an output, the pairs lie along one more axis.
  Complex,
  // The bits of these are held in an integer of the same width.
  U16,
  U32,
  F8E4M3FN,
  F8E5M2,
  F8E4M3FNUZ,
  F8E5M2FNUZ,
};

/// The number that the C API and the program format give to such a dtype.
constexpr unsigned publicDType(DType dtype, Encoding encoding) {
  if (encoding == Encoding::Plain)
    return static_cast<unsigned>(dtype);
  if (encoding == Encoding::Complex)
    return kDTypeCount + (dtype == DType::F64 ? 1 : 0);
  return kDTypeCount + static_cast<unsigned>(encoding);
}

} // namespace pumice
