#include "DeviceMemory.h"

#include "pumice/Support/Error.h"
#include "pumice/Symbolic/Analysis.h"

#include <algorithm>

namespace pumice {
namespace {

class NeededLimits {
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

void addLaunch(NeededLimits &needs, const FusedGraph &fused, const Launch &launch,
               const Target &target) {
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

void addLimits(NeededLimits &needs, const FusedGraph &fused, const Code &code,
               const Target &target) {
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
    needs.exactly("maxComputeWorkGroupInvocations", shader.needs.invocations,
                  target.maxComputeWorkGroupInvocations);
    needs.exactly("maxComputeWorkGroupSize[0]", shader.needs.invocations,
                  target.maxComputeWorkGroupSize[0]);
    needs.exactly("maxComputeSharedMemorySize", shader.needs.sharedBytes,
                  target.maxComputeSharedMemorySize);
  }
  for (const std::vector<Variant> &variants : code.variants) {
    for (const Variant &variant : variants) {
      needs.exactly("maxPushConstantsSize", static_cast<int64_t>(variant.pushedWords()) * 4,
                    target.maxPushConstantsSize);
      for (const std::array<Expr, 3> &grid : variant.schedule.grids)
        for (size_t axis = 0; axis < 2; ++axis)
          needs.atMost(concat("maxComputeWorkGroupCount[", axis, "]"), grid[axis],
                       target.maxComputeWorkGroupCount[axis]);
    }
  }
  if (std::ssize(code.uniforms) * 4 > target.maxUniformBufferRange)
    fail(ErrorKind::Unsupported, "the kernels need ", code.uniforms.size(),
         " different sizes at each call, which exceed the target's maxUniformBufferRange of ",
         target.maxUniformBufferRange,
         " bytes. Export with fewer dynamic dimensions, or choose a larger target.");
  needs.exactly("maxUniformBufferRange", std::ssize(code.uniforms) * 4,
                target.maxUniformBufferRange);
}

} // namespace

void addRequirements(ProgramBuilder &builder, std::span<const CompiledGraph> graphs,
                     const Target &target) {
  flatbuffers::FlatBufferBuilder &flat = builder.flat();
  NeededLimits needs;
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
      used.insert(shader.needs.features.begin(), shader.needs.features.end());
      // A target has one fragment for all kernels.
      if (shader.needs.matrixShape && shapes.empty())
        shapes.emplace_back(shader.needs.matrixShape->m, shader.needs.matrixShape->n,
                            shader.needs.matrixShape->k);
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
