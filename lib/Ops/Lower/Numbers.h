// Python's numbers while a model is lowered.
#pragma once

#include "pumice/Import/Model.h"
#include "pumice/Ops/Definition.h"

#include <unordered_map>

namespace pumice::ops {

/// Applies an operator for which `isNumberOp` holds. Refuses the calls at which Python would raise.
Number applyToNumbers(Builder &b, std::string_view op, const std::vector<Argument> &passed);

/// Python's integers never overflow, and ours have 64 bits. Refuses the calls at which one that a
/// node was passed does not fit.
void guardAgainstOverflow(Builder &b, const Model &model, const std::vector<Argument> &passed,
                          const Results &results);

/// What the symbols that tracing recorded for data-dependent sizes stand for.
class StandIns {
public:
  /// Notes that a size or a number that was recorded as the first is the second.
  void note(Expr recorded, Expr actual);
  /// Refuses the node if the expression has a stand-in that was never noted.
  Expr resolve(Expr recorded) const;

private:
  std::unordered_map<Expr, Expr> actual_;
};

} // namespace pumice::ops
