#include "gpu/Functions.h"

#include "support/Failure.h"

namespace pumice::engine {
namespace {

template <class Function>
void assignFunction(Function &function, PFN_vkVoidFunction address, const char *name) {
  if (!address)
    raise(PUMICE_ERROR_DEVICE, "the Vulkan driver lacks ", name,
          ". Pumice needs Vulkan 1.1; update the driver.");
  function = reinterpret_cast<Function>(address);
}

} // namespace

void InstanceFunctions::load(VkInstance instance) {
#define PUMICE_LOAD(name)                                                                          \
  assignFunction(name, GetInstanceProcAddr(instance, "vk" #name), "vk" #name);
  PUMICE_INSTANCE_FUNCTIONS(PUMICE_LOAD)
#undef PUMICE_LOAD
#define PUMICE_LOAD(name)                                                                          \
  name = reinterpret_cast<PFN_vk##name>(GetInstanceProcAddr(instance, "vk" #name));
  PUMICE_OPTIONAL_INSTANCE_FUNCTIONS(PUMICE_LOAD)
#undef PUMICE_LOAD
}

void DeviceFunctions::load(PFN_vkGetDeviceProcAddr lookUp, VkDevice device) {
#define PUMICE_LOAD(name) assignFunction(name, lookUp(device, "vk" #name), "vk" #name);
  PUMICE_DEVICE_FUNCTIONS(PUMICE_LOAD)
#undef PUMICE_LOAD
#define PUMICE_LOAD(name) name = reinterpret_cast<PFN_vk##name>(lookUp(device, "vk" #name));
  PUMICE_OPTIONAL_DEVICE_FUNCTIONS(PUMICE_LOAD)
#undef PUMICE_LOAD
}

void raiseVulkan(VkResult result, const char *action) {
  std::string start = message("Vulkan could not ", action, ": ");
  switch (result) {
  case VK_ERROR_OUT_OF_HOST_MEMORY:
    raise(PUMICE_ERROR_OUT_OF_MEMORY, start, "the host is out of memory.");
  case VK_ERROR_OUT_OF_DEVICE_MEMORY:
  case VK_ERROR_OUT_OF_POOL_MEMORY:
  case VK_ERROR_TOO_MANY_OBJECTS:
  case VK_ERROR_MEMORY_MAP_FAILED:
    raise(PUMICE_ERROR_OUT_OF_MEMORY, start,
          "the device is out of memory. Use smaller inputs, or lower the model with "
          "--precision fp16 or a tighter --bound.");
  case VK_ERROR_DEVICE_LOST:
    raise(PUMICE_ERROR_DEVICE_LOST, start,
          "the device was lost. Load the program again; if this recurs, use shorter submissions.");
  case VK_ERROR_INCOMPATIBLE_DRIVER:
    raise(PUMICE_ERROR_DEVICE, start,
          "no driver was found. Install the GPU's Vulkan driver, or Mesa's lavapipe to run "
          "without a GPU.");
  default:
    raise(PUMICE_ERROR_DEVICE, start, "the driver returned VkResult ", static_cast<int>(result),
          ". Update the driver, or choose another device.");
  }
}

} // namespace pumice::engine
