#pragma once

#include "pumice/Target/Target.h"

#include <nlohmann/json_fwd.hpp>

namespace pumice {

/// The values that a whole number in a target file may take.
struct FieldRange {
  int64_t least;
  int64_t most;
};

/// Calls `visit(name, field, range)` for each of Vulkan's limits. The floors lie far below what
/// Vulkan guarantees, so that tests can describe a tiny device.
template <class SomeTarget, class Visitor> void forEachLimit(SomeTarget &target, Visitor visit) {
  constexpr int64_t kMost = UINT32_MAX;
  visit("maxImageDimension2D", target.maxImageDimension2D, FieldRange{1, kMost});
  visit("maxImageDimension3D", target.maxImageDimension3D, FieldRange{1, kMost});
  visit("maxStorageBufferRange", target.maxStorageBufferRange, FieldRange{256, kMost});
  visit("maxMemoryAllocationSize", target.maxMemoryAllocationSize, FieldRange{256, INT64_MAX});
  visit("maxBufferSize", target.maxBufferSize, FieldRange{256, INT64_MAX});
  visit("maxUniformBufferRange", target.maxUniformBufferRange, FieldRange{16, kMost});
  visit("maxPushConstantsSize", target.maxPushConstantsSize, FieldRange{4, kMost});
  visit("maxPerStageDescriptorStorageBuffers", target.maxPerStageDescriptorStorageBuffers,
        FieldRange{1, kMost});
  visit("maxPerStageDescriptorStorageImages", target.maxPerStageDescriptorStorageImages,
        FieldRange{0, kMost});
  visit("maxPerStageDescriptorSampledImages", target.maxPerStageDescriptorSampledImages,
        FieldRange{0, kMost});
  visit("maxPerStageResources", target.maxPerStageResources, FieldRange{2, kMost});
  visit("maxDescriptorSetStorageBuffers", target.maxDescriptorSetStorageBuffers,
        FieldRange{1, kMost});
  visit("maxDescriptorSetStorageImages", target.maxDescriptorSetStorageImages,
        FieldRange{0, kMost});
  visit("maxDescriptorSetSampledImages", target.maxDescriptorSetSampledImages,
        FieldRange{0, kMost});
  visit("maxComputeSharedMemorySize", target.maxComputeSharedMemorySize, FieldRange{0, kMost});
  visit("maxComputeWorkGroupInvocations", target.maxComputeWorkGroupInvocations,
        FieldRange{1, kMost});
  visit("maxComputeWorkGroupSize", target.maxComputeWorkGroupSize, FieldRange{1, kMost});
  visit("maxComputeWorkGroupCount", target.maxComputeWorkGroupCount, FieldRange{1, kMost});
  visit("maxComputeWorkgroupSubgroups", target.maxComputeWorkgroupSubgroups, FieldRange{1, kMost});
}

/// Calls `visit(name, field)` for each rate.
template <class SomeRates, class Visitor> void forEachRate(SomeRates &rates, Visitor visit) {
  visit("cyclesPerMicrosecond", rates.cyclesPerMicrosecond);
  visit("dispatch", rates.dispatch);
  visit("lanes", rates.lanes);
  visit("halfLanes", rates.halfLanes);
  visit("unitInvocations", rates.unitInvocations);
  visit("unitRegisters", rates.unitRegisters);
  visit("unitSharedBytes", rates.unitSharedBytes);
  visit("unitCacheBytes", rates.unitCacheBytes);
  visit("memoryLatency", rates.memoryLatency);
  visit("memoryBytes", rates.memoryBytes);
  visit("cacheBytes", rates.cacheBytes);
  visit("barrier", rates.barrier);
  visit("shuffle", rates.shuffle);
  visit("workgroupStart", rates.workgroupStart);
  visit("smallSharedBytes", rates.smallSharedBytes);
  visit("largeSharedDelay", rates.largeSharedDelay);
  visit("largeSharedMisses", rates.largeSharedMisses);
  visit("wideWork", rates.wideWork);
  visit("wideLatency", rates.wideLatency);
  visit("wideEpilogue", rates.wideEpilogue);
  visit("lineBytes", rates.lineBytes);
  visit("overlappedSteps", rates.overlappedSteps);
  visit("reservedSharedBytes", rates.reservedSharedBytes);
  visit("wideStart", rates.wideStart);
  visit("tiledAttention", rates.tiledAttention);
  visit("fusedAttention", rates.fusedAttention);
  visit("decodedWeights", rates.decodedWeights);
  visit("hiddenNormColumns", rates.hiddenNormColumns);
  visit("busyNormColumns", rates.busyNormColumns);
  for (auto [kind, tiles] :
       {std::pair{"matrix.", &rates.matrixProducts}, {"float.", &rates.floatProducts}}) {
    visit(kind + std::string("fetch"), tiles->fetch);
    visit(kind + std::string("deviceFetch"), tiles->deviceFetch);
    visit(kind + std::string("shared"), tiles->shared);
    visit(kind + std::string("products"), tiles->products);
    visit(kind + std::string("addresses"), tiles->addresses);
    visit(kind + std::string("windowAddresses"), tiles->windowAddresses);
    visit(kind + std::string("results"), tiles->results);
    visit(kind + std::string("slabLatency"), tiles->slabLatency);
    visit(kind + std::string("barrier"), tiles->barrier);
    visit(kind + std::string("resultLatency"), tiles->resultLatency);
    visit(kind + std::string("start"), tiles->start);
    visit(kind + std::string("lone"), tiles->lone);
  }
  visit("fragment.fetch", rates.fragments.fetch);
  visit("fragment.deviceFetch", rates.fragments.deviceFetch);
  visit("fragment.memory", rates.fragments.memory);
  visit("fragment.shared", rates.fragments.shared);
  visit("fragment.products", rates.fragments.products);
  visit("fragment.windowCode", rates.fragments.windowCode);
  visit("fragment.conversionCode", rates.fragments.conversionCode);
  visit("fragment.latency", rates.fragments.latency);
  visit("fragment.stagingLatency", rates.fragments.stagingLatency);
  visit("fragment.exchange", rates.fragments.exchange);
  visit("fragment.resultLatency", rates.fragments.resultLatency);
  visit("fragment.start", rates.fragments.start);
  visit("fragment.coldCode", rates.fragments.coldCode);
  visit("fragment.soleStaging", rates.fragments.soleStaging);
  visit("fragment.lone", rates.fragments.lone);
}

std::vector<std::string> planNames();

/// Reads the text of a target file over the fields of `start`, unless it names a base.
Target parseOver(Target start, std::string_view json, std::string_view origin);

/// Rewrites a target file from version 1 to the current one.
void upgradeFromVersion1(nlohmann::ordered_json &file);

} // namespace pumice
