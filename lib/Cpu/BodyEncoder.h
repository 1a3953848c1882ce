#pragma once

#include "pumice/Cpu/KernelEncoder.h"

#include <unordered_map>

namespace pumice {

/// Flattens scalars, and the index arithmetic in them, into one list of instructions.
class BodyEncoder {
public:
  /// Appends to `operands` the host tensors that are not there yet.
  BodyEncoder(const Graph &graph, KernelTables &tables, std::vector<uint32_t> &operands)
      : graph_(graph), tables_(tables), operands_(operands) {}

  flatbuffers::Offset<fb::CpuBody> encode(flatbuffers::FlatBufferBuilder &flat,
                                          std::span<const Scalar> results);

private:
  using Register = uint32_t;

  Register emit(fb::CpuOp op, DType type, std::vector<Register> operands = {}, int64_t bits = 0);
  Register convert(Register value, DType type);
  Register of(Scalar scalar);
  Register of(Expr expr);
  Register compute(Scalar scalar);
  Register compute(Expr expr);
  Register load(Scalar scalar);
  Register sum(Expr expr);
  Register product(Expr expr);
  Register function(Expr expr);

  const Graph &graph_;
  KernelTables &tables_;
  std::vector<uint32_t> &operands_;
  std::vector<fb::CpuInstruction> instructions_;
  std::unordered_map<Scalar, Register> scalars_;
  std::unordered_map<Expr, Register> exprs_;
};

} // namespace pumice
