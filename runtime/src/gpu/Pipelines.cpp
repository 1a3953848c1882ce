#include "gpu/Pipelines.h"

#include "gpu/PipelineCache.h"
#include "support/Failure.h"

#include <functional>
#include <future>
#include <thread>

namespace pumice::engine {
namespace {

std::vector<VkDescriptorType> descriptorTypesOf(const fb::Kernel &kernel) {
  std::vector<VkDescriptorType> types;
  for (fb::BindingKind kind : list(kernel.bindings()))
    types.push_back(descriptorType(kind));
  return types;
}

void forEachInParallel(uint32_t count, const std::function<void(uint32_t)> &work) {
  std::atomic<uint32_t> next = 0;
  auto drain = [&] {
    for (uint32_t index = next++; index < count; index = next++)
      work(index);
  };
  // These futures wait when they are destroyed, so no thread outlives a failure.
  std::vector<std::future<void>> helpers;
  for (uint32_t thread = 1; thread < std::min(count, std::thread::hardware_concurrency()); ++thread)
    helpers.push_back(std::async(std::launch::async | std::launch::deferred, drain));
  drain();
  for (std::future<void> &helper : helpers)
    helper.get();
}

} // namespace

VkDescriptorType descriptorType(fb::BindingKind kind) {
  constexpr std::array kTypes = {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                 VK_DESCRIPTOR_TYPE_SAMPLED_IMAGE, VK_DESCRIPTOR_TYPE_STORAGE_IMAGE,
                                 VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER};
  return kTypes[static_cast<size_t>(kind)];
}

Layout::Layout(const Device &device, std::span<const VkDescriptorType> types,
               uint32_t pushConstantWords, VkSampler sampler) {
  const DeviceFunctions &vk = device.vk();
  std::vector<VkDescriptorSetLayoutBinding> bindings;
  for (uint32_t index = 0; index < types.size(); ++index)
    bindings.push_back(
        {index, types[index], 1, VK_SHADER_STAGE_COMPUTE_BIT,
         types[index] == VK_DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER ? &sampler : nullptr});
  set = device.create(vk.CreateDescriptorSetLayout, vk.DestroyDescriptorSetLayout,
                      {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                       .bindingCount = static_cast<uint32_t>(bindings.size()),
                       .pBindings = bindings.data()},
                      "create a descriptor layout");

  VkDescriptorSetLayout only = set.get();
  VkPushConstantRange constants{VK_SHADER_STAGE_COMPUTE_BIT, 0,
                                pushConstantWords * uint32_t{sizeof(uint32_t)}};
  pipeline = device.create(vk.CreatePipelineLayout, vk.DestroyPipelineLayout,
                           {.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                            .setLayoutCount = 1,
                            .pSetLayouts = &only,
                            .pushConstantRangeCount = constants.size > 0 ? 1U : 0U,
                            .pPushConstantRanges = &constants},
                           "create a pipeline layout");
}

Layout::Layout(const Device &device, const fb::Kernel &kernel)
    : Layout(device, descriptorTypesOf(kernel), kernel.push_constant_words()) {}

VkDescriptorSet Layout::allocateSet(const Device &device, VkDescriptorPool pool) const {
  VkDescriptorSetLayout layout = set.get();
  VkDescriptorSetAllocateInfo info{.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
                                   .descriptorPool = pool,
                                   .descriptorSetCount = 1,
                                   .pSetLayouts = &layout};
  VkDescriptorSet allocated = VK_NULL_HANDLE;
  checkVulkan(device.vk().AllocateDescriptorSets(device.handle(), &info, &allocated),
              "allocate descriptors");
  return allocated;
}

PipelineSource PipelineSource::of(const fb::Kernel &kernel) {
  return {.name = text(kernel.name()),
          .spirv = {kernel.spirv()->data(), kernel.spirv()->size()},
          .subgroupSize = kernel.subgroup_size()};
}

Owned<VkPipeline> compilePipeline(const Device &device, const PipelineSource &source,
                                  const Layout &layout, VkPipelineCache cache) {
  const DeviceFunctions &vk = device.vk();
  std::string action = message("compile the kernel ", source.name);
  Owned<VkShaderModule> module =
      device.create(vk.CreateShaderModule, vk.DestroyShaderModule,
                    {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                     .codeSize = source.spirv.size_bytes(),
                     .pCode = source.spirv.data()},
                    action.c_str());

  std::vector<VkSpecializationMapEntry> entries;
  for (uint32_t index = 0; index < source.constants.size(); ++index)
    entries.push_back({index, index * uint32_t{sizeof(uint32_t)}, sizeof(uint32_t)});
  VkSpecializationInfo constants{static_cast<uint32_t>(entries.size()), entries.data(),
                                 source.constants.size_bytes(), source.constants.data()};
  VkComputePipelineCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
      .flags = source.flags,
      .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                .module = module.get(),
                .pName = "main",
                .pSpecializationInfo = entries.empty() ? nullptr : &constants},
      .layout = layout.pipeline.get()};
  VkPipelineShaderStageRequiredSubgroupSizeCreateInfo subgroupSize{
      .sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO,
      .requiredSubgroupSize = source.subgroupSize};
  if (source.subgroupSize != 0) {
    info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
    if (device.physical().hasSeveralSubgroupSizes())
      info.stage.pNext = &subgroupSize;
  }
  VkPipeline pipeline = VK_NULL_HANDLE;
  checkVulkan(vk.CreateComputePipelines(device.handle(), cache, 1, &info, nullptr, &pipeline),
              action.c_str());
  return {device.handle(), pipeline, vk.DestroyPipeline};
}

Pipelines::Pipelines(const Device &device, const fb::Plan &plan, const std::string &cachePath,
                     bool areSliced) {
  const auto &kernels = list(plan.kernels());
  for (const fb::Kernel *kernel : kernels)
    pipelines_.push_back({&layoutFor(device, *kernel)});

  std::optional<PipelineCache> cache;
  if (!cachePath.empty())
    cache.emplace(device, cachePath);
  forEachInParallel(kernels.size(), [&](uint32_t index) {
    Pipeline &pipeline = pipelines_[index];
    PipelineSource source = PipelineSource::of(*kernels[index]);
    const uint32_t isSliced = VK_TRUE;
    if (areSliced && kernels[index]->takes_first_workgroup())
      source.constants = {&isSliced, 1};
    pipeline.handle =
        compilePipeline(device, source, *pipeline.layout, cache ? cache->handle() : VK_NULL_HANDLE);
  });
  if (cache)
    cache->save();
}

const Layout &Pipelines::layoutFor(const Device &device, const fb::Kernel &kernel) {
  std::vector<fb::BindingKind> kinds(list(kernel.bindings()).begin(),
                                     list(kernel.bindings()).end());
  return layouts_.try_emplace({kinds, kernel.push_constant_words()}, device, kernel).first->second;
}

} // namespace pumice::engine
