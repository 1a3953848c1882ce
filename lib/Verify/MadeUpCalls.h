// Calls that stand in for typical ones. The same model always gets the same.
#pragma once

#include "GenerateCalls.h"
#include "WeightProbes.h"
#include "pumice/Verify/Calibrate.h"

namespace pumice {

class MadeUpCalls {
public:
  explicit MadeUpCalls(const WeightProbes &probes);

  /// Calls that follow each other, and together give most products about so many rows, if a few
  /// can. Empty if no sizes are admitted. `attempt` is as for CallGenerator.
  std::vector<TypicalCall> make(int64_t rows, int attempt);

private:
  /// Each size near `length`, but for batches, and each integer near `position`.
  SizeChoice wishFor(int64_t length, int64_t position) const;
  int64_t rowsAt(const SizeChoice &sizes) const;

  const WeightProbes &probes_;
  SizeSpace space_;
  CallGenerator generator_;
};

} // namespace pumice
