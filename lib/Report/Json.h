#pragma once

#include "pumice/Report/Report.h"

namespace pumice {

struct ShaderListing {
  /// GLSL, and disassembled SPIR-V.
  std::vector<std::pair<std::string, std::string>> shaders;
  std::vector<size_t> shaderOfKernel;
};

/// The explorer's data: the report on one line, with the kernels' code.
std::string toJson(const Report &report, const ShaderListing &listing);

} // namespace pumice
