#include "VulkanSpy.h"

#include "HostHeap.h"
#include "support/Platform.h"

#include <algorithm>
#include <tuple>
#include <utility>

namespace pumice::test {
namespace {

VulkanSpy *spy = nullptr;

PFN_vkVoidFunction intercept(std::string_view name, PFN_vkVoidFunction real);

template <size_t kSize> struct Name {
  constexpr Name(const char (&literal)[kSize]) { std::copy_n(literal, kSize, text.begin()); }
  constexpr std::string_view view() const { return text.data(); }
  std::array<char, kSize> text{};
};

void copyRanges(uint32_t count, const VkMappedMemoryRange *ranges, bool toDevice) {
  for (const VkMappedMemoryRange &range : std::span(ranges, count)) {
    VulkanSpy::Memory &memory = spy->memories.at(range.memory);
    std::byte *host = &memory.hostCopy.at(range.offset);
    std::byte *real = memory.real + range.offset;
    std::copy_n(toDevice ? host : real, std::min(range.size, memory.size - range.offset),
                toDevice ? real : host);
  }
}

void editMemoryTypes(VkPhysicalDeviceMemoryProperties &properties) {
  for (VkMemoryType &type : properties.memoryTypes)
    if (spy->incoherentMemory)
      type.propertyFlags &= ~VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
}

/// Runs after each call that succeeded.
template <Name kName, class... Arguments> void observe(Arguments... all) {
  constexpr std::string_view kFunction = kName.view();
  std::tuple arguments(all...);
  if constexpr (kFunction.starts_with("vkCreate") || kFunction == "vkAllocateMemory")
    ++spy->liveObjects;
  if constexpr (kFunction.starts_with("vkDestroy") || kFunction == "vkFreeMemory")
    spy->liveObjects -= std::get<sizeof...(Arguments) - 2>(arguments) ? 1 : 0;

  if constexpr (kFunction == "vkAllocateMemory") {
    spy->memories[*std::get<3>(arguments)].size = std::get<1>(arguments)->allocationSize;
  } else if constexpr (kFunction == "vkFreeMemory") {
    spy->memories.erase(std::get<1>(arguments));
  } else if constexpr (kFunction == "vkMapMemory") {
    VulkanSpy::Memory &memory = spy->memories.at(std::get<1>(arguments));
    if (spy->incoherentMemory) {
      memory.hostCopy.resize(memory.size, std::byte{0xAB});
      memory.real =
          static_cast<std::byte *>(std::exchange(*std::get<5>(arguments), memory.hostCopy.data()));
    }
  } else if constexpr (kFunction.ends_with("MappedMemoryRanges")) {
    copyRanges(std::get<1>(arguments), std::get<2>(arguments), kFunction.starts_with("vkFlush"));
  } else if constexpr (kFunction == "vkGetPhysicalDeviceMemoryProperties") {
    editMemoryTypes(*std::get<1>(arguments));
  } else if constexpr (kFunction == "vkGetPhysicalDeviceProperties") {
    if (spy->editProperties)
      spy->editProperties(*std::get<1>(arguments));
  } else if constexpr (kFunction == "vkGetPhysicalDeviceProperties2") {
    if (spy->editProperties)
      spy->editProperties(std::get<1>(arguments)->properties);
  } else if constexpr (kFunction == "vkEnumerateDeviceExtensionProperties") {
    if (spy->hidesExtensions && std::get<3>(arguments))
      *std::get<2>(arguments) = 0;
  } else if constexpr (kFunction == "vkCreatePipelineCache") {
    spy->initialCacheSize = std::get<1>(arguments)->initialDataSize;
  }
}

template <Name kName, class Function> struct Hook;
template <Name kName, class Result, class... Arguments>
struct Hook<kName, Result (*)(Arguments...)> {
  static inline Result (*real)(Arguments...) = nullptr;

  static Result call(Arguments... arguments) {
    // A driver written in C++ shares the heap, and does not survive its failures.
    HostHeap::Rationed exempt(nullptr);
    static const std::string kFunction(kName.view());
    std::scoped_lock lock(spy->mutex);
    ++spy->calls[kFunction];
    if constexpr (std::is_void_v<Result>) {
      real(arguments...);
      observe<kName>(arguments...);
    } else if constexpr (std::is_same_v<Result, VkResult>) {
      VkResult result = spy->fault ? spy->fault(kFunction) : VK_SUCCESS;
      if (result == VK_SUCCESS && (result = real(arguments...)) == VK_SUCCESS)
        observe<kName>(arguments...);
      return result;
    } else {
      return intercept(std::get<1>(std::tuple(arguments...)), real(arguments...));
    }
  }
};

PFN_vkVoidFunction intercept(std::string_view name, PFN_vkVoidFunction real) {
#define HOOK(function)                                                                             \
  if (real && name == "vk" #function) {                                                            \
    Hook<"vk" #function, PFN_vk##function>::real = reinterpret_cast<PFN_vk##function>(real);       \
    return reinterpret_cast<PFN_vkVoidFunction>(Hook<"vk" #function, PFN_vk##function>::call);     \
  }
#define OBJECT(type) HOOK(Create##type) HOOK(Destroy##type)
  // clang-format off
  HOOK(GetInstanceProcAddr) HOOK(GetDeviceProcAddr) HOOK(EnumeratePhysicalDevices)
  HOOK(GetPhysicalDeviceProperties) HOOK(GetPhysicalDeviceProperties2)
  HOOK(GetPhysicalDeviceMemoryProperties) HOOK(EnumerateDeviceExtensionProperties)
  OBJECT(Instance) OBJECT(Device) OBJECT(Buffer) OBJECT(Image) OBJECT(ImageView) OBJECT(Fence)
  OBJECT(ShaderModule) OBJECT(DescriptorSetLayout) OBJECT(PipelineLayout) OBJECT(PipelineCache)
  OBJECT(DescriptorPool) OBJECT(QueryPool) OBJECT(CommandPool)
  HOOK(CreateComputePipelines) HOOK(DestroyPipeline) HOOK(AllocateMemory) HOOK(FreeMemory)
  HOOK(MapMemory) HOOK(FlushMappedMemoryRanges) HOOK(InvalidateMappedMemoryRanges)
  HOOK(BindBufferMemory) HOOK(BindImageMemory) HOOK(AllocateDescriptorSets)
  HOOK(AllocateCommandBuffers) HOOK(ResetCommandPool) HOOK(BeginCommandBuffer)
  HOOK(EndCommandBuffer) HOOK(QueueSubmit) HOOK(WaitForFences) HOOK(GetFenceStatus)
  HOOK(CmdCopyBuffer) HOOK(EnumerateInstanceExtensionProperties) HOOK(GetQueryPoolResults)
  return real;
  // clang-format on
}

} // namespace

VulkanSpy::VulkanSpy() : context{sizeof context} {
  spy = this;
  context.get_instance_proc_addr = reinterpret_cast<PFN_vkGetInstanceProcAddr>(intercept(
      "vkGetInstanceProcAddr", reinterpret_cast<PFN_vkVoidFunction>(engine::findVulkanLoader())));
}

void VulkanSpy::poseAs(VkPhysicalDeviceType type) {
  editProperties = [type](VkPhysicalDeviceProperties &device) { device.deviceType = type; };
}

VulkanSpy::~VulkanSpy() { spy = nullptr; }

} // namespace pumice::test
