// Turns a value into a kernel of the CPU executor.
#pragma once

#include "cpu_generated.h"
#include "pumice/IR/Graph.h"

namespace pumice {

/// The tables that a kernel refers into. Each call returns a position in one.
class KernelTables {
public:
  virtual ~KernelTables() = default;
  virtual uint32_t expression(Expr uniform) = 0;
  virtual uint32_t hostTensor(ValueId id) = 0;
  virtual uint32_t failure(const std::string &message) = 0;
  /// Of an operand's host tensor, in elements. Nothing means dense and row-major.
  virtual std::optional<std::span<const int64_t>> stridesOf(ValueId /*id*/) const {
    return std::nullopt;
  }
};

/// `value` loads from `graph`, but need not be in it. A Read gives a Map of one element.
flatbuffers::Offset<fb::CpuKernel> encodeCpuKernel(flatbuffers::FlatBufferBuilder &flat,
                                                   const Graph &graph, const Value &value,
                                                   uint32_t result, KernelTables &tables);

inline fb::DType encoded(DType dtype) { return static_cast<fb::DType>(dtype); }

} // namespace pumice
