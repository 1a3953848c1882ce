#pragma once

#include "gpu/Driver.h"
#include "program/Schema.h"

#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <utility>

VK_DEFINE_HANDLE(VmaAllocator)

namespace pumice::engine {

/// Destroys a child of a device.
template <class Handle> class Owned {
public:
  using Destroy = void(VKAPI_PTR *)(VkDevice, Handle, const VkAllocationCallbacks *);

  Owned() = default;
  Owned(VkDevice device, Handle handle, Destroy destroy)
      : device_(device), handle_(handle), destroy_(destroy) {}
  Owned(Owned &&other) noexcept { *this = std::move(other); }
  Owned &operator=(Owned &&other) noexcept {
    std::swap(device_, other.device_);
    std::swap(handle_, other.handle_);
    std::swap(destroy_, other.destroy_);
    return *this;
  }
  ~Owned() {
    if (destroy_)
      destroy_(device_, handle_, nullptr);
  }

  Handle get() const { return handle_; }

private:
  VkDevice device_ = VK_NULL_HANDLE;
  Handle handle_ = VK_NULL_HANDLE;
  Destroy destroy_ = nullptr;
};

/// A logical device: ours, with every feature that Pumice knows and the GPU has, or the
/// application's. Threads and programs share it.
class Device {
public:
  Device(std::string_view selector, const pumice_vulkan_context &context,
         bool reportsStatistics = false);

  const Driver &driver() const { return driver_; }
  const DeviceFunctions &vk() const { return vk_; }
  VkInstance instance() const { return driver_.instance(); }
  VkDevice handle() const { return device_.get(); }
  const PhysicalDevice &physical() const { return physical_; }
  const VkPhysicalDeviceLimits &limits() const { return physical_.properties().limits; }
  VmaAllocator allocator() const { return allocator_.get(); }
  uint32_t queueFamily() const { return context_.queue_family; }
  bool belongsToApplication() const { return context_.device != VK_NULL_HANDLE; }
  bool locksQueue() const { return context_.lock_queue != nullptr; }
  bool isLost() const { return lost_; }
  bool hasEnabled(std::string_view feature) const { return enabled_.contains(feature); }
  uint32_t timestampBits() const {
    return physical_.queueFamilies()[queueFamily()].timestampValidBits;
  }
  bool hasTimestamps() const { return timestampBits() != 0 && limits().timestampPeriod > 0; }
  /// What `test` said the first time that it was asked under this name.
  bool remember(const std::string &name, const std::function<bool()> &test) const;

  template <class Info, class Handle>
  Owned<Handle>
  create(VkResult(VKAPI_PTR *make)(VkDevice, const Info *, const VkAllocationCallbacks *, Handle *),
         typename Owned<Handle>::Destroy destroy, const Info &info, const char *action) const {
    Handle made = VK_NULL_HANDLE;
    checkVulkan(make(handle(), &info, nullptr, &made), action);
    return {handle(), made, destroy};
  }

  void submit(std::span<const VkCommandBuffer> commands, VkFence fence) const;
  /// As `checkVulkan`, for a function that can find the device lost.
  void check(VkResult result, const char *action) const;
  /// The memory of a lost device stays mapped, but what it holds is undefined.
  void refuseIfLost(const char *action) const;
  /// For when submitted work may not have finished: drains the queue and refuses all further work.
  void abandon() const;

private:
  void createDevice();
  VkResult tryToCreate(const Names &features);
  void readEnabled(const pumice_vulkan_context &context);
  void checkQueueFamily() const;
  void createAllocator();
  template <class Use> VkResult withQueue(const Use &use) const;

  pumice_vulkan_context context_;
  Driver driver_;
  const PhysicalDevice &physical_;
  Names enabled_;
  DeviceFunctions vk_;
  std::shared_ptr<std::remove_pointer_t<VkDevice>> device_;
  std::shared_ptr<std::remove_pointer_t<VmaAllocator>> allocator_;
  mutable std::mutex queueMutex_;
  mutable std::atomic<bool> lost_ = false;
  mutable std::mutex testMutex_;
  mutable std::map<std::string, bool> testResults_;
};

/// Gives the programs on one GPU the same device, for as long as any of them lives, so that tensors
/// can pass between them.
std::shared_ptr<const Device> openDevice(std::string_view selector,
                                         const pumice_vulkan_context &context);

} // namespace pumice::engine
