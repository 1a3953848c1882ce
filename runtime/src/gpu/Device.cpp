#include "gpu/Device.h"

#include "gpu/Allocator.h"
#include "gpu/Fork.h"
#include "pumice/format/features.h"
#include "support/Failure.h"

#include <algorithm>

namespace pumice::engine {
namespace {

const pumice_vulkan_context &consistent(const pumice_vulkan_context &context,
                                        std::string_view selector) {
  bool all = context.instance && context.physical_device && context.device && context.queue;
  bool any = context.instance || context.physical_device || context.device || context.queue;
  if (any != all)
    raise(PUMICE_ERROR_USAGE,
          "a Vulkan context needs all of instance, physical_device, device and queue, or none");
  if (context.feature_count > 0 && !context.features)
    raise(PUMICE_ERROR_USAGE, "the Vulkan context has a feature_count and no features");
  if (all && !selector.empty())
    raise(PUMICE_ERROR_USAGE, "give a device selector or a device of your own, not both");
  if (!context.lock_queue != !context.unlock_queue)
    raise(PUMICE_ERROR_USAGE,
          "a Vulkan context needs both lock_queue and unlock_queue, or neither");
  return context;
}

} // namespace

Device::Device(std::string_view selector, const pumice_vulkan_context &context,
               bool reportsStatistics)
    : context_(consistent(context, selector)), driver_(context),
      physical_(driver_.devices()[driver_.select(selector)]) {
  if (belongsToApplication()) {
    checkQueueFamily();
    readEnabled(context);
    device_.reset(context.device, [](VkDevice) {});
  } else {
    enabled_ = physical_.features();
    if (!reportsStatistics)
      enabled_.erase(std::string(kPipelineStatistics));
    createDevice();
  }
  vk_.load(driver_.vk().GetDeviceProcAddr, handle());
  if (!belongsToApplication())
    vk_.GetDeviceQueue(handle(), queueFamily(), 0, &context_.queue);
  createAllocator();
}

void Device::createDevice() {
  VkResult result = tryToCreate(enabled_);
  // MoltenVK has refused features that it advertises. Keep each that is accepted.
  if (result == VK_ERROR_FEATURE_NOT_PRESENT) {
    for (const std::string &feature : std::exchange(enabled_, {})) {
      enabled_.insert(feature);
      if (tryToCreate(enabled_) != VK_SUCCESS)
        enabled_.erase(feature);
    }
    result = tryToCreate(enabled_);
  }
  checkVulkan(result, "open the device");
}

VkResult Device::tryToCreate(const Names &features) {
  device_.reset();
  Names extensions = FeatureChain::extensionsFor(features);
  std::erase_if(extensions, [&](const std::string &name) { return physical_.api().isCore(name); });
  FeatureChain enabled({physical_.api().version, extensions});
  for (const std::string &feature : features)
    enabled.enable(feature);
  // The specification demands that a device which has it enable it.
  constexpr const char *kPortabilitySubset = "VK_KHR_portability_subset";
  if (physical_.api().provides(kPortabilitySubset))
    extensions.insert(kPortabilitySubset);
  std::vector<const char *> names;
  for (const std::string &extension : extensions)
    names.push_back(extension.c_str());

  context_.queue_family = physical_.computeFamily().value_or(0);
  float priority = 0.5F;
  VkDeviceQueueCreateInfo queue{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                .queueFamilyIndex = queueFamily(),
                                .queueCount = 1,
                                .pQueuePriorities = &priority};
  VkDeviceCreateInfo info{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                          .pNext = enabled.head(),
                          .queueCreateInfoCount = 1,
                          .pQueueCreateInfos = &queue,
                          .enabledExtensionCount = static_cast<uint32_t>(names.size()),
                          .ppEnabledExtensionNames = names.data()};
  VkDevice created = VK_NULL_HANDLE;
  VkResult result = driver_.vk().CreateDevice(physical_.handle(), &info, nullptr, &created);
  if (result == VK_SUCCESS)
    device_.reset(created, [destroy = driver_.vk().DestroyDevice](VkDevice device) {
      destroy(device, nullptr);
    });
  return result;
}

void Device::readEnabled(const pumice_vulkan_context &context) {
  const VkDeviceCreateInfo *creation = context.device_info;
  if (!creation) {
    enabled_.insert(context.features, context.features + context.feature_count);
    // Vulkan has nothing to enable for these.
    enabled_.emplace(format::kSubgroupOperations);
    enabled_.emplace(format::kQuadFragments);
    return;
  }
  if (std::ranges::count(std::span(creation->pQueueCreateInfos, creation->queueCreateInfoCount),
                         queueFamily(), &VkDeviceQueueCreateInfo::queueFamilyIndex) == 0)
    raise(PUMICE_ERROR_USAGE, "the device was created with no queue of the context's family ",
          queueFamily());
  std::span extensions(creation->ppEnabledExtensionNames, creation->enabledExtensionCount);
  FeatureChain created({physical_.api().version, Names(extensions.begin(), extensions.end())});
  created.read(*creation);
  if (created.forbidsAtomics())
    raise(PUMICE_ERROR_DEVICE,
          "a device with vulkanMemoryModel must have vulkanMemoryModelDeviceScope enabled too");
  for (const std::string &feature : physical_.features())
    if (created.has(feature))
      enabled_.insert(feature);
}

bool Device::remember(const std::string &name, const std::function<bool()> &test) const {
  std::scoped_lock lock(testMutex_);
  if (!testResults_.contains(name))
    testResults_.emplace(name, test());
  return testResults_[name];
}

void Device::checkQueueFamily() const {
  const auto &families = physical_.queueFamilies();
  if (queueFamily() >= families.size() ||
      (families[queueFamily()].queueFlags & VK_QUEUE_COMPUTE_BIT) == 0)
    raise(PUMICE_ERROR_USAGE, "the context's queue family ", queueFamily(), " cannot compute");
}

void Device::createAllocator() {
  VmaVulkanFunctions functions{.vkGetInstanceProcAddr = driver_.vk().GetInstanceProcAddr,
                               .vkGetDeviceProcAddr = driver_.vk().GetDeviceProcAddr};
  // A program has a few large arenas, so the default blocks of 256 MiB would be mostly waste.
  constexpr VkDeviceSize kBlockSize = VkDeviceSize{16} << 20;
  VmaAllocatorCreateInfo info{.physicalDevice = physical_.handle(),
                              .device = handle(),
                              .preferredLargeHeapBlockSize = kBlockSize,
                              .pVulkanFunctions = &functions,
                              .instance = instance(),
                              .vulkanApiVersion = VK_API_VERSION_1_1};
  VmaAllocator created = VK_NULL_HANDLE;
  checkVulkan(vmaCreateAllocator(&info, &created), "set up memory allocation");
  allocator_.reset(created, vmaDestroyAllocator);
}

template <class Use> VkResult Device::withQueue(const Use &use) const {
  std::scoped_lock lock(queueMutex_);
  if (context_.lock_queue)
    context_.lock_queue(context_.user_data);
  VkResult result = use(context_.queue);
  if (context_.unlock_queue)
    context_.unlock_queue(context_.user_data);
  return result;
}

void Device::submit(std::span<const VkCommandBuffer> commands, VkFence fence) const {
  VkSubmitInfo info{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                    .commandBufferCount = static_cast<uint32_t>(commands.size()),
                    .pCommandBuffers = commands.data()};
  refuseIfLost("submit work");
  check(withQueue([&](VkQueue queue) { return vk_.QueueSubmit(queue, 1, &info, fence); }),
        "submit work");
}

void Device::check(VkResult result, const char *action) const {
  if (result == VK_ERROR_DEVICE_LOST)
    abandon();
  checkVulkan(result, action);
}

void Device::refuseIfLost(const char *action) const {
  if (lost_)
    raiseVulkan(VK_ERROR_DEVICE_LOST, action);
}

void Device::abandon() const {
  lost_ = true;
  // Each thread that gets here is about to free what its own work uses.
  withQueue(vk_.QueueWaitIdle);
}

std::shared_ptr<const Device> openDevice(std::string_view selector,
                                         const pumice_vulkan_context &context) {
  if (consistent(context, selector).device || context.lock_queue)
    return std::make_shared<Device>(selector, context);

  refuseInheritedDriver();
  static std::mutex mutex;
  static std::vector<std::pair<PFN_vkGetInstanceProcAddr, std::weak_ptr<const Device>>> opened;
  std::scoped_lock lock(mutex);
  std::erase_if(opened, [](const auto &entry) { return entry.second.expired(); });
  for (const auto &[loader, weak] : opened) {
    std::shared_ptr<const Device> device = weak.lock();
    if (device && loader == context.get_instance_proc_addr && !device->isLost() &&
        &device->driver().devices()[device->driver().select(selector)] == &device->physical())
      return device;
  }
  auto device = std::make_shared<const Device>(selector, context);
  opened.emplace_back(context.get_instance_proc_addr, device);
  return device;
}

} // namespace pumice::engine
