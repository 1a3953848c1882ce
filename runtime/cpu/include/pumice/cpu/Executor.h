// Runs the kernels of `schema/cpu.fbs`. The runtime uses it for nodes placed on the CPU, and the
// compiler for constants.
#pragma once

#include "cpu_generated.h"

#include <cstddef>
#include <optional>
#include <span>
#include <string>

namespace pumice::cpu {

/// What the program around a kernel holds.
struct ProgramTables {
  /// One for each host tensor.
  std::span<const fb::DType> tensorTypes;
  size_t expressionCount = 0;
  size_t failureCount = 0;
};

/// Says what is wrong with a kernel that passed the FlatBuffers verifier, or nothing. A kernel that
/// passes touches no memory but its operands and its result, whatever their sizes.
std::optional<std::string> findDefect(const fb::CpuKernel &kernel, const ProgramTables &tables);

/// Elements in host memory, which need not be aligned.
struct Operand {
  fb::DType dtype;
  std::span<const std::byte> bytes;
};

struct Result {
  fb::DType dtype;
  std::span<std::byte> bytes;
};

/// Casts each element. The two must have equally many.
void convert(Operand from, Result to);

/// The values of the expression table at this call.
class Expressions {
public:
  virtual ~Expressions() = default;
  /// An integer or the bits of a double; nothing if it is undefined.
  virtual std::optional<int64_t> valueOf(uint32_t expression) const = 0;
  /// Called between strips of work, on the calling thread. It may throw to stop the kernel.
  virtual void checkpoint() const {}
};

struct Outcome {
  enum Kind : uint8_t {
    Done,
    CheckFailed, ///< `failure` is a position in Plan.failures.
    BadShape,    ///< An extent is undefined or negative, or the result's size does not match.
  };
  Kind kind = Done;
  uint32_t failure = 0;
};

/// Positions along the first axis.
struct Rows {
  int64_t begin;
  int64_t end;
};

/// Runs a kernel that has no defect. `operands` is parallel to the kernel's, with the types that it
/// was checked against. A Map can be limited to `rows`, and `result` then holds only those.
/// A large kernel uses every core, which changes no result. Keeps no state, so threads may call it
/// at once. It throws only std::bad_alloc, and what `checkpoint` does.
Outcome run(const fb::CpuKernel &kernel, std::span<const Operand> operands, Result result,
            const Expressions &expressions, std::optional<Rows> rows = std::nullopt);

} // namespace pumice::cpu
