// How each kernel's loops map to workgroups, invocations, steps and lanes.
#pragma once

#include "pumice/Fusion/FusedGraph.h"

namespace pumice {

/// What a schedule asks of the device.
struct Needs {
  int64_t invocations = 0;
  int64_t sharedBytes = 0;
  /// These three are estimates, held to the target's budgets: an invocation's 32-bit registers, the
  /// operations in its code with unrolling counted, and the most steps that it takes in a row.
  int64_t registers = 0;
  int64_t code = 0;
  int64_t longest = 0;
  /// If not 0, full subgroups of this size, with shuffles.
  int64_t subgroupSize = 0;
  /// Names from `pumice/format/features.h`.
  std::set<std::string_view> features;
  std::optional<MatrixShape> matrixShape;
};

/// What the hooks that load the operands of a product or of attention give.
enum class OperandForm : uint8_t {
  Floats,         ///< A vec4.
  FloatsToNarrow, ///< A vec4 that the template rounds to halves.
  Halves,         ///< A uvec4 of eight.
  Bytes,          ///< A uint of four.
  Strided         ///< No hook, but where the operand lies in its buffer.
};

/// The loops of a kernel that is printed whole, not from a template.
struct RowLoops {
  /// Invocations that share a row, and how many of those exchange results by shuffles.
  int64_t parts = 1;
  int64_t shuffledParts = 1;
  /// What an invocation takes at a time: rows, and positions of `inner`.
  int64_t rowLanes = 1;
  int64_t innerLanes = 1;
  /// More than one vector of rows is a run of windows along the variable before the last.
  bool slides() const { return rowLanes > kLanes; }
  /// Steps of an invocation, if they are written out. Otherwise a loop takes `stepsAtOnce`.
  std::optional<int64_t> unrolledSteps;
  int64_t stepsAtOnce = 1;
  /// One workgroup takes every step of a recurrence, and loads only once what they all read.
  bool holdsWeights = false;
};
/// The rows of a kernel whose loops slide, with the sliding variable counting runs.
LoopGroup runsOf(const Kernel &kernel, const RowLoops &loops);

/// A macro of a template.
struct Constant {
  std::string name;
  /// Uniform. A flag is printed as true or false.
  Expr value;
  bool isFlag = false;
};

/// All that the printer needs to know.
struct Recipe {
  /// Files of `lib/Codegen/glsl`, which follow the hooks in this order.
  std::vector<std::string> templates;
  std::vector<Constant> constants;
  OperandForm operands = OperandForm::Floats;
  /// What the end of the kernel loads is asked for long before it is needed.
  bool loadsEarly = false;
  RowLoops loops;
  /// For a scatter: all updates are applied at once, by atomic operations.
  bool isAtomic = false;
};

/// One way to run a kernel. At any call, at most one of a kernel's schedules has work.
struct Schedule {
  /// The kernel, or the form that it takes at these sizes.
  Kernel kernel;
  Choice decision;
  Needs needs;
  Recipe recipe;
  /// For each launch. A grid is empty where another schedule has the work.
  std::vector<std::array<Expr, 3>> grids;
  /// For each launch, if it is dispatched several times in a row: how often.
  std::vector<Expr> rounds;

  /// Such as "rows 197x768 code 31: rows threads=64 parts=32 ...".
  std::string description() const;
};

/// For each of FusedGraph::kernels, the likeliest first. None for one that never has any work.
using Schedules = std::vector<std::vector<Schedule>>;

Schedules chooseSchedules(const Graph &graph, const FusedGraph &fused, Chooser &chooser);

/// Each kernel's schedules, with their needs and reasons, as text for tests.
std::string toString(const Schedules &schedules, const Graph &graph);

} // namespace pumice
