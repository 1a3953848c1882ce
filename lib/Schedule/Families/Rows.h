// Maps, pooling, depthwise convolution, and softmax or a norm in one kernel. Short loops may be
// unrolled, so that a row that several reductions read is loaded once and stays in registers.
#pragma once

#include "Family.h"

namespace pumice::schedule {

struct Rows {
  static constexpr KernelKind kKernel = KernelKind::Rows;
  static constexpr std::string_view kName = "rows";
  static constexpr std::array kParameters = {"parts", "unroll", "threads",
                                             "run",   "lanes",  "shuffle"};
  enum Unroll : uint8_t { kLoop, kWindowRows, kWhole, kWholeLoadedFirst };

  /// Invocations that share a row.
  int64_t parts;
  int64_t unroll;
  int64_t threads;
  /// Neighbouring windows that an invocation takes.
  int64_t run;
  /// Positions of the inner loop that it takes at a time.
  int64_t lanes;
  int64_t shuffle;

  static std::vector<Rows> candidates(const Work &work);
  Needs needs(const Work &work) const;
  double cost(const Work &work) const;
  Recipe recipe(const Work &work) const;
  Expr workgroups(const Work &work, const Positions &positions) const;

  RowLoops loops(const Work &work) const;
};

} // namespace pumice::schedule
