#pragma once

#include "pumice/Report/Formats.h"

namespace pumice {

struct ShaderListing {
  /// GLSL, and disassembled SPIR-V.
  std::vector<std::pair<std::string, std::string>> shaders;
  std::vector<size_t> shaderOfKernel;
};

/// The explorer's data: the reports on one line, each with its kernels' code.
std::string toJson(std::span<const NamedReport> reports, std::span<const ShaderListing> listings);

} // namespace pumice
