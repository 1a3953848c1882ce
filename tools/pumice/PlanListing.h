#pragma once

#include "program/Schema.h"
#include "pumice/Support/Text.h"

#include <cstdio>

namespace pumice::cli {

template <class... Parts> void printLine(size_t depth, const Parts &...parts) {
  std::puts(concat(std::string(2 * depth, ' '), parts...).c_str());
}

/// Prints a plan's guards, requirements, memory and steps.
void printPlan(const fb::Plan &plan, size_t depth);

} // namespace pumice::cli
