#pragma once

#include "Elements.h"

#include <memory>

namespace pumice::cpu {

/// Unwinds to `run`, which reports it.
struct FailedCheck {
  uint32_t failure;
};

/// Interprets a body for a whole box at a time, so that the cost of an instruction is shared by its
/// lanes. A value that is the same in all lanes, or affine, is computed once.
class BodyEvaluator {
public:
  BodyEvaluator(const fb::CpuBody &body, std::span<const Operand> operands,
                const Expressions &expressions);

  AxisSet axesUsed() const;
  DType type(size_t result = 0) const { return registers_[results_[result]].type; }

  /// The faster way to visit `space`, for a caller to whom the order is nothing.
  Order bestOrder(const Space &space);
  void evaluate(const Box &box);
  /// After `evaluate` of the same box.
  const void *lanes(const Box &box, size_t result = 0) {
    return lanesOf(registers_[results_[result]], box, box.lanes);
  }
  /// Stores the first result at every point of `space`, whose first point goes to position 0.
  void fill(const Space &space, const Strides &strides, Result destination);

private:
  struct Register {
    DType type;
    AxisSet axes = 0;
    bool uniform = false;
    /// Only for an i64; and always for a uniform one.
    std::optional<Affine> affine;
    /// How many lanes hold the value. A uniform or affine one is spread on demand.
    int64_t filled = 0;
    int64_t capacity = 0;
    std::unique_ptr<std::byte[]> storage;

    void *reserve(int64_t count);
    void setInteger(const Affine &value);
    void setReal(double value);
    /// After `count` lanes were written. One lane stands for all.
    void setLanes(int64_t count);
  };

  void execute(const fb::CpuInstruction &instruction, Register &out, const Box &box);
  bool executeAsAffine(const fb::CpuInstruction &instruction, Register &out, const Box &box);
  void executeOnLanes(const fb::CpuInstruction &instruction, Register &out, const Box &box);
  static const void *lanesOf(Register &value, const Box &box, int64_t count);

  const fb::CpuBody &body_;
  std::span<const Operand> operands_;
  const Expressions &expressions_;
  std::vector<uint32_t> results_;
  std::vector<Register> registers_;
  bool hasInvariants_ = false;
};

} // namespace pumice::cpu
