#pragma once

#include "program/Schema.h"
#include "pumice/Support/Text.h"

#include <cstdio>
#include <map>

namespace pumice::cli {

template <class... Parts> void printLine(size_t depth, const Parts &...parts) {
  std::puts(concat(std::string(2 * depth, ' '), parts...).c_str());
}

struct MemoryTotal {
  uint64_t bytes = 0;
  size_t count = 0;
  size_t sizedAtCall = 0;
};
/// By kind, such as "scratch buffers".
std::map<std::string, MemoryTotal> memoryOf(const fb::Plan &plan);

/// Prints a plan's guards, requirements, memory and steps.
void printPlan(const fb::Plan &plan, size_t depth);

} // namespace pumice::cli
