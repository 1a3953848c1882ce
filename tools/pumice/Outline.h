#pragma once

#include "pumice/Report/Formats.h"

namespace pumice::cli {

/// What `diff` compares of a program or a report.
struct Outline {
  struct CpuNode {
    /// Its entry point, module and operator. Names change whenever the model does.
    std::string place;
    std::string description;
  };

  bool isProgram = false;
  std::vector<Decision> decisions;
  std::vector<CpuNode> cpuNodes;
  /// A program of format version 1 says only how many kernels run on the CPU.
  bool namesCpuNodes = true;
  size_t cpuKernels = 0;
};

/// The contents decide which of the two it is, not the name.
Outline readOutline(const std::string &path);

} // namespace pumice::cli
