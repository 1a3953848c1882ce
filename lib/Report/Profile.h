#pragma once

#include "pumice/Report/Report.h"

namespace pumice {

/// One dispatch of a profiled call.
struct KernelTime {
  std::vector<std::string> nodes;
  double microseconds;
};

/// Fills in Report::kernelTimes. False if a dispatch is none of the report's.
bool assignTimes(Report &report, std::span<const KernelTime> times);

} // namespace pumice
