#include "DeviceMemory.h"

#include "pumice/Support/Error.h"
#include "pumice/Symbolic/Analysis.h"

#include <algorithm>

namespace pumice {
namespace {

class Needs {
public:
  /// A need that grows with the call is cut off by a guard at what the target allows.
  void atMost(const std::string &limit, Expr needed, int64_t allowed) {
    exactly(limit, std::min(upperBound(needed).value_or(allowed), allowed), allowed);
  }

  void exactly(const std::string &limit, int64_t needed, int64_t allowed) {
    invariant(needed <= allowed, "a kernel needs a ", limit, " of ", needed,
              ", but the target has ", allowed);
    limits[limit] = std::max(limits[limit], needed);
  }

  std::map<std::string, int64_t> limits;
};

void addLaunch(Needs &needs, const FusedGraph &fused, const Launch &launch, const Target &target) {
  int64_t buffers = 0, sampled = 0, written = 0;
  for (const Binding &binding : launch.bindings) {
    ++(!binding.isImage ? buffers : binding.writes ? written : sampled);
    if (!binding.isImage)
      needs.atMost("maxStorageBufferRange",
                   binding.end.value_or(fused.buffers[binding.resource].size) - binding.begin,
                   target.maxStorageBufferRange);
  }
  needs.exactly("maxPerStageDescriptorStorageBuffers", buffers,
                target.storageBuffersBeside(sampled + written));
  needs.exactly("maxPerStageDescriptorSampledImages", sampled, target.sampledImages());
  needs.exactly("maxPerStageDescriptorStorageImages", written, target.storageImages());
}

void addLimits(Needs &needs, const FusedGraph &fused, const Code &code, const Target &target) {
  for (const Image &image : fused.images) {
    if (image.extent[2] == 0)
      needs.exactly("maxImageDimension2D", std::ranges::max(image.extent),
                    target.maxImageDimension2D);
    else
      needs.exactly("maxImageDimension3D", std::ranges::max(image.extent),
                    target.maxImageDimension3D);
  }
  for (const PlacedKernel &placed : fused.kernels)
    for (const Launch &launch : placed.launches)
      addLaunch(needs, fused, launch, target);
  for (const Shader &shader : code.shaders) {
    needs.exactly("maxComputeWorkGroupInvocations", shader.invocations,
                  target.maxComputeWorkGroupInvocations);
    needs.exactly("maxComputeWorkGroupSize[0]", shader.invocations,
                  target.maxComputeWorkGroupSize[0]);
    needs.exactly("maxComputeSharedMemorySize", shader.sharedBytes,
                  target.maxComputeSharedMemorySize);
  }
  for (const std::vector<Variant> &variants : code.variants) {
    for (const Variant &variant : variants) {
      needs.exactly("maxPushConstantsSize", std::ssize(variant.pushConstants[0]) * 4,
                    target.maxPushConstantsSize);
      for (const std::array<Expr, 3> &grid : variant.grids)
        for (size_t axis = 0; axis < 2; ++axis)
          needs.atMost(concat("maxComputeWorkGroupCount[", axis, "]"), grid[axis],
                       target.maxComputeWorkGroupCount[axis]);
    }
  }
  needs.exactly("maxUniformBufferRange", std::ssize(code.uniforms) * 4,
                target.maxUniformBufferRange);
}

} // namespace

void addRequirements(ProgramBuilder &builder, std::span<const CompiledGraph> graphs,
                     const Target &target) {
  flatbuffers::FlatBufferBuilder &flat = builder.flat();
  Needs needs;
  for (const CompiledGraph &compiled : graphs)
    addLimits(needs, compiled.fused, compiled.code, target);
  Offsets<fb::Limit> limits;
  for (const auto &[name, value] : needs.limits)
    if (value > 0)
      limits.push_back(fb::CreateLimitDirect(flat, name.c_str(), value));

  std::set<std::string_view> used;
  std::vector<fb::MatrixShape> shapes;
  for (const CompiledGraph &compiled : graphs) {
    for (const Shader &shader : compiled.code.shaders) {
      used.insert(shader.features.begin(), shader.features.end());
      // A target has one fragment for all kernels.
      if (shader.matrixShape && shapes.empty())
        shapes.emplace_back(shader.matrixShape->m, shader.matrixShape->n, shader.matrixShape->k);
    }
  }
  Offsets<flatbuffers::String> features;
  for (std::string_view feature : used) {
    invariant(target.has(feature), "a kernel uses ", feature, ", which the target lacks");
    features.push_back(flat.CreateString(feature));
  }
  builder.device().requirements = fb::CreateRequirementsDirect(
      flat, &features, &limits, &shapes, static_cast<uint32_t>(target.submissionMicroseconds));
}

} // namespace pumice
