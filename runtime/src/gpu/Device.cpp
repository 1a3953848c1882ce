#include "gpu/Device.h"

#include "gpu/Allocator.h"
#include "gpu/Fork.h"
#include "support/Failure.h"

namespace pumice::engine {
namespace {

const pumice_vulkan_context &consistent(const pumice_vulkan_context &context,
                                        std::string_view selector) {
  bool all = context.instance && context.physical_device && context.device && context.queue;
  bool any = context.instance || context.physical_device || context.device || context.queue;
  if (any != all)
    raise(PUMICE_ERROR_USAGE,
          "a Vulkan context needs all of instance, physical_device, device and queue, or none");
  if (all && !selector.empty())
    raise(PUMICE_ERROR_USAGE, "give a device selector or a device of your own, not both");
  if (!context.lock_queue != !context.unlock_queue)
    raise(PUMICE_ERROR_USAGE,
          "a Vulkan context needs both lock_queue and unlock_queue, or neither");
  return context;
}

} // namespace

Device::Device(std::string_view selector, const pumice_vulkan_context &context)
    : context_(consistent(context, selector)), driver_(context),
      physical_(driver_.devices()[driver_.select(selector)]) {
  if (belongsToApplication()) {
    checkQueueFamily();
    enabled_.insert(context.features, context.features + context.feature_count);
    device_.reset(context.device, [](VkDevice) {});
  } else {
    enabled_ = physical_.features();
    createDevice(enabled_);
  }
  vk_.load(driver_.vk().GetDeviceProcAddr, handle());
  if (!belongsToApplication())
    vk_.GetDeviceQueue(handle(), queueFamily(), 0, &context_.queue);
  createAllocator();
}

void Device::createDevice(const Names &features) {
  Names extensions = FeatureChain::extensionsFor(features);
  FeatureChain enabled(extensions);
  for (const std::string &feature : features)
    enabled.enable(feature);
  // The specification demands that a device which has it enable it.
  constexpr const char *kPortabilitySubset = "VK_KHR_portability_subset";
  if (physical_.hasExtension(kPortabilitySubset))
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
  checkVulkan(driver_.vk().CreateDevice(physical_.handle(), &info, nullptr, &created),
              "open the device");
  device_.reset(created, [destroy = driver_.vk().DestroyDevice](VkDevice device) {
    destroy(device, nullptr);
  });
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

void Device::submit(VkCommandBuffer commands, VkFence fence) const {
  VkSubmitInfo info{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                    .commandBufferCount = 1,
                    .pCommandBuffers = &commands};
  VkResult result =
      lost_ ? VK_ERROR_DEVICE_LOST
            : withQueue([&](VkQueue queue) { return vk_.QueueSubmit(queue, 1, &info, fence); });
  if (result == VK_ERROR_DEVICE_LOST)
    abandon();
  checkVulkan(result, "submit work");
}

void Device::abandon() const {
  if (!lost_.exchange(true))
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
