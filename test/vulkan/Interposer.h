#pragma once

#include "gpu/Functions.h"
#include "pumice/pumice_vulkan.h"
#include "support/Platform.h"

#include <map>
#include <string>

/// Makes the runtime call a lambda without captures in place of a Vulkan function.
#define REPLACE(name, ...)                                                                         \
  pumice::test::Interposer::replacements["vk" #name] =                                             \
      reinterpret_cast<PFN_vkVoidFunction>(static_cast<PFN_vk##name>(__VA_ARGS__))
/// The driver's function, once the runtime has looked it up.
#define ORIGINAL(name)                                                                             \
  reinterpret_cast<PFN_vk##name>(pumice::test::Interposer::originals.at("vk" #name))

namespace pumice::test {

/// A Vulkan loader whose functions can be replaced while it lives.
struct Interposer {
  Interposer() {
    originals["vkGetInstanceProcAddr"] =
        reinterpret_cast<PFN_vkVoidFunction>(engine::findVulkanLoader());
    REPLACE(GetDeviceProcAddr, [](VkDevice device, const char *name) {
      return choose(name, ORIGINAL(GetDeviceProcAddr)(device, name));
    });
    context.get_instance_proc_addr = [](VkInstance instance, const char *name) {
      return choose(name, ORIGINAL(GetInstanceProcAddr)(instance, name));
    };
  }
  Interposer(const Interposer &) = delete;
  Interposer &operator=(const Interposer &) = delete;
  ~Interposer() { replacements.clear(); }

  pumice_load_options options() const { return {.vulkan = &context}; }

  static PFN_vkVoidFunction choose(const char *name, PFN_vkVoidFunction original) {
    originals[name] = original;
    return replacements.contains(name) ? replacements[name] : original;
  }

  static inline std::map<std::string, PFN_vkVoidFunction> replacements, originals;
  pumice_vulkan_context context{sizeof context};
};

/// The structure of this type in a pNext chain, or null.
template <class T> T *findIn(const void *chain, VkStructureType type) {
  auto *link = static_cast<VkBaseOutStructure *>(const_cast<void *>(chain));
  while (link && link->sType != type)
    link = link->pNext;
  return reinterpret_cast<T *>(link);
}

} // namespace pumice::test
