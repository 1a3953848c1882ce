// What a program may assume about the device that will run it.
#pragma once

#include "pumice/Target/Rates.h"

#include <array>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace pumice {

/// A subgroup-scope cooperative matrix product of halves that accumulates in float.
struct MatrixShape {
  int64_t m;
  int64_t n;
  int64_t k;
};

/// The defaults are what Vulkan 1.1 guarantees.
struct Target {
  std::string name = "generic";

  // Limits, under Vulkan's names.
  int64_t maxImageDimension2D = 4096;
  int64_t maxImageDimension3D = 256;
  int64_t maxStorageBufferRange = int64_t{1} << 27;
  int64_t maxMemoryAllocationSize = int64_t{1} << 30;
  int64_t maxBufferSize = int64_t{1} << 30;
  int64_t maxUniformBufferRange = 16384;
  int64_t maxPushConstantsSize = 128;
  int64_t maxPerStageDescriptorStorageBuffers = 4;
  int64_t maxPerStageDescriptorStorageImages = 4;
  int64_t maxPerStageDescriptorSampledImages = 16;
  int64_t maxPerStageResources = 128;
  int64_t maxDescriptorSetStorageBuffers = 24;
  int64_t maxDescriptorSetStorageImages = 24;
  int64_t maxDescriptorSetSampledImages = 96;
  int64_t maxComputeSharedMemorySize = 16384;
  int64_t maxComputeWorkGroupInvocations = 128;
  std::array<int64_t, 3> maxComputeWorkGroupSize = {128, 128, 64};
  std::array<int64_t, 3> maxComputeWorkGroupCount = {65535, 65535, 65535};
  /// Vulkan guarantees no number. It matters only with a `subgroupSize`.
  int64_t maxComputeWorkgroupSubgroups = 32;

  /// Names from `pumice/format/features.h`.
  std::set<std::string, std::less<>> features;
  /// A size at which the device runs full subgroups, or 0 if none can be relied on.
  int64_t subgroupSize = 0;
  std::vector<MatrixShape> matrixShapes;

  // Hints. They change speed and memory, never results.
  bool prefersTextures = false;
  /// Metal's language gets a function that is not optimised for each `precise` operation.
  bool preciseIsSlow = false;
  /// Multiprocessors or shader cores.
  int64_t computeUnits = 8;
  /// Scratch memory whose bound exceeds this is sized at the call instead.
  int64_t plannedMemoryLimit = int64_t{1} << 30;
  /// The longest that one submission should keep the device busy, or 0 for no limit.
  int64_t submissionMicroseconds = 0;
  /// What one invocation may take: 32-bit registers, operations in its code, and steps in a row.
  int64_t registerBudget = 128;
  int64_t codeBudget = 2400;
  int64_t stepBudget = 16384;
  Rates rates{};
  /// Measured choices: a problem's description to an algorithm's or a schedule's.
  std::map<std::string, std::string> tuning;

  /// Kinds of device that can do more, the fastest first. A program holds a plan for each.
  std::vector<std::string> plans;

  bool has(std::string_view feature) const { return features.contains(feature); }

  // Where several limits bound one thing, these give the tightest.
  int64_t largestBuffer() const;
  /// In one kernel.
  int64_t storageImages() const;
  int64_t sampledImages() const;
  int64_t storageBuffersBeside(int64_t images) const;
};

} // namespace pumice
