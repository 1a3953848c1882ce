#include "gpu/Driver.h"

#include "gpu/Fork.h"
#include "pumice/format/features.h"
#include "support/Failure.h"
#include "support/Platform.h"

#include <algorithm>
#include <charconv>

namespace pumice::engine {
namespace {

/// The most that the runtime uses. An instance may ask for more than its loader has.
constexpr uint32_t kOwnVersion = VK_API_VERSION_1_3;

uint32_t instanceVersionOf(const pumice_vulkan_context &context) {
  if (!context.instance)
    return kOwnVersion;
  if (context.api_version >= VK_API_VERSION_1_1)
    return std::min(context.api_version, kOwnVersion);
  if (context.api_version != 0)
    raise(PUMICE_ERROR_USAGE, "create the Vulkan instance with an apiVersion of 1.1 or later");
  std::span listed(context.features, context.feature_count);
  return std::ranges::count(listed, format::kCooperativeMatrix2) > 0 ? VK_API_VERSION_1_3
                                                                     : VK_API_VERSION_1_1;
}

PFN_vkGetInstanceProcAddr systemLoader() {
  auto loader = reinterpret_cast<PFN_vkGetInstanceProcAddr>(findVulkanLoader());
  if (!loader)
    raise(PUMICE_ERROR_DEVICE, "the Vulkan loader was not found. Install it (libvulkan1 on Debian "
                               "and Ubuntu) and the GPU's driver.");
  return loader;
}

int preference(const PhysicalDevice &device) {
  // By pumice_device_type: other, integrated, discrete, virtual, software.
  constexpr std::array kRanks = {1, 3, 4, 2, 0};
  return kRanks[device.info().type];
}

bool containsIgnoringCase(std::string_view text, std::string_view part) {
  auto lower = [](char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; };
  return !std::ranges::search(text, part, {}, lower, lower).empty();
}

} // namespace

Driver::Driver(const pumice_vulkan_context &context) : version_(instanceVersionOf(context)) {
  noteDriverOpened();
  vk_.GetInstanceProcAddr =
      context.get_instance_proc_addr ? context.get_instance_proc_addr : systemLoader();
  if (context.instance)
    instance_.reset(context.instance, [](VkInstance) {});
  else
    createInstance();
  vk_.load(instance());

  if (context.physical_device) {
    addIfUsable(context.physical_device);
  } else {
    for (VkPhysicalDevice device :
         enumerate(VkPhysicalDevice{}, [&](uint32_t *count, VkPhysicalDevice *items) {
           VkResult result = vk_.EnumeratePhysicalDevices(instance(), count, items);
           // The loader's answer when no driver found its hardware.
           return result == VK_ERROR_INITIALIZATION_FAILED ? VK_ERROR_INCOMPATIBLE_DRIVER : result;
         }))
      addIfUsable(device);
  }
  if (devices_.empty())
    raise(PUMICE_ERROR_DEVICE, "no device has Vulkan 1.1 and a compute queue. Install or update "
                               "the GPU's driver, or Mesa's lavapipe to run without a GPU.");
}

void Driver::createInstance() {
  auto create =
      reinterpret_cast<PFN_vkCreateInstance>(vk_.GetInstanceProcAddr(nullptr, "vkCreateInstance"));
  auto listExtensions = reinterpret_cast<PFN_vkEnumerateInstanceExtensionProperties>(
      vk_.GetInstanceProcAddr(nullptr, "vkEnumerateInstanceExtensionProperties"));
  if (!create || !listExtensions)
    raiseVulkan(VK_ERROR_INCOMPATIBLE_DRIVER, "start");

  VkApplicationInfo application{
      .sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .pEngineName = "Pumice", .apiVersion = version_};
  VkInstanceCreateInfo info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                            .pApplicationInfo = &application};
  // Without this the loader hides MoltenVK.
  const char *portability = VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME;
  for (const VkExtensionProperties &extension :
       enumerate(VkExtensionProperties{}, [&](uint32_t *count, VkExtensionProperties *items) {
         return listExtensions(nullptr, count, items);
       })) {
    if (std::string_view(extension.extensionName) == portability) {
      info.flags = VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR;
      info.enabledExtensionCount = 1;
      info.ppEnabledExtensionNames = &portability;
    }
  }
  VkInstance created = VK_NULL_HANDLE;
  checkVulkan(create(&info, nullptr, &created), "start");
  auto destroy = reinterpret_cast<PFN_vkDestroyInstance>(
      vk_.GetInstanceProcAddr(created, "vkDestroyInstance"));
  instance_.reset(created, [destroy](VkInstance instance) { destroy(instance, nullptr); });
}

void Driver::addIfUsable(VkPhysicalDevice device) {
  VkPhysicalDeviceProperties properties{};
  vk_.GetPhysicalDeviceProperties(device, &properties);
  if (properties.apiVersion >= VK_API_VERSION_1_1 &&
      !devices_.emplace_back(vk_, device, version_).computeFamily())
    devices_.pop_back();
}

size_t Driver::select(std::string_view selector) const {
  if (selector.empty())
    return static_cast<size_t>(std::ranges::max_element(devices_, {}, preference) -
                               devices_.begin());
  size_t number = 0;
  const char *end = selector.data() + selector.size();
  // "4090" is part of a name; "1" is not.
  bool isIndex = selector.size() <= 2 && std::from_chars(selector.data(), end, number).ptr == end;
  std::string known;
  for (size_t index = 0; index < devices_.size(); ++index) {
    const char *name = devices_[index].info().name;
    if (isIndex ? index == number : containsIgnoringCase(name, selector))
      return index;
    known += message("\n  ", index, ": ", name);
  }
  raise(PUMICE_ERROR_DEVICE, "no Vulkan device matches '", selector, "'. Choose one of:", known);
}

} // namespace pumice::engine
