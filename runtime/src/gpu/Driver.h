#pragma once

#include "gpu/PhysicalDevice.h"
#include "pumice/pumice_vulkan.h"

#include <deque>
#include <memory>

namespace pumice::engine {

/// A Vulkan instance, ours or the application's, and its usable devices: at least one.
class Driver {
public:
  explicit Driver(const pumice_vulkan_context &context);

  const InstanceFunctions &vk() const { return vk_; }
  VkInstance instance() const { return instance_.get(); }
  const std::deque<PhysicalDevice> &devices() const { return devices_; }
  /// As pumice_devices_select.
  size_t select(std::string_view selector) const;

private:
  void createInstance();
  void addIfUsable(VkPhysicalDevice device);

  uint32_t version_;
  InstanceFunctions vk_;
  std::shared_ptr<std::remove_pointer_t<VkInstance>> instance_;
  std::deque<PhysicalDevice> devices_;
};

} // namespace pumice::engine
