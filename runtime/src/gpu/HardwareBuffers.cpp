#include "gpu/HardwareBuffers.h"

#include "gpu/OwnKernel.h"
#include "support/Platform.h"

#include <algorithm>
#include <bit>

// Control-flow checks compare a called function's types by their names.
struct AHardwareBuffer_Desc; // NOLINT(readability-identifier-naming)

namespace pumice::engine {
namespace {

constexpr auto kSamplePicture = std::to_array<uint32_t>(
#include "sample_picture.spirv"
);
constexpr uint32_t kTexelsForEachWorkgroup = 64;
constexpr size_t kMostImports = 16;

/// AHardwareBuffer_Desc, with the values that matter here.
struct HardwareDescription {
  static constexpr uint32_t kBlob = 0x21;
  static constexpr uint64_t kSampled = 1 << 8, kFramebuffer = 1 << 9;
  static constexpr uint64_t kProtected = 1 << 14, kMipmaps = 1 << 26;

  uint32_t width, height, layers, format;
  uint64_t usage;
  std::array<uint64_t, 2> unused;
};

using HardwareFormat = VkAndroidHardwareBufferFormatPropertiesANDROID;

HardwareDescription describeHardware(const AHardwareBuffer *buffer, bool isWritten) {
  using Describe = void (*)(const AHardwareBuffer *, AHardwareBuffer_Desc *);
  static const auto describe = reinterpret_cast<Describe>(
      findSystemFunction("libnativewindow.so", "AHardwareBuffer_describe"));
  if (!describe)
    raise(PUMICE_ERROR_DEVICE, "hardware buffers need Android 8 or later");
  HardwareDescription found{};
  describe(buffer, reinterpret_cast<AHardwareBuffer_Desc *>(&found));
  if (found.layers != 1 || found.format == HardwareDescription::kBlob ||
      (found.usage & (HardwareDescription::kProtected | HardwareDescription::kMipmaps)) != 0)
    raise(PUMICE_ERROR_USAGE,
          "a hardware buffer must hold one picture, with no mipmaps, that is not protected");
  if ((found.usage &
       (isWritten ? HardwareDescription::kFramebuffer : HardwareDescription::kSampled)) == 0)
    raise(PUMICE_ERROR_USAGE, "allocate the hardware buffer with ",
          isWritten ? "USAGE_GPU_COLOR_OUTPUT" : "USAGE_GPU_SAMPLED_IMAGE");
  return found;
}

/// A base of the picture, so that it is made first and destroyed last.
struct ImportedImage {
  ImportedImage(const Device &device, AHardwareBuffer *buffer, VkExtent2D extent,
                const VkAndroidHardwareBufferPropertiesANDROID &properties,
                const HardwareFormat &format, VkImageUsageFlags usage) {
    const DeviceFunctions &vk = device.vk();
    bool isSampled = usage == VK_IMAGE_USAGE_SAMPLED_BIT;
    VkExternalFormatANDROID external{.sType = VK_STRUCTURE_TYPE_EXTERNAL_FORMAT_ANDROID,
                                     .externalFormat = isSampled ? format.externalFormat : 0};
    VkExternalMemoryImageCreateInfo origin{
        .sType = VK_STRUCTURE_TYPE_EXTERNAL_MEMORY_IMAGE_CREATE_INFO,
        .pNext = &external,
        .handleTypes = VK_EXTERNAL_MEMORY_HANDLE_TYPE_ANDROID_HARDWARE_BUFFER_BIT_ANDROID};
    image = device.create(vk.CreateImage, vk.DestroyImage,
                          {.sType = VK_STRUCTURE_TYPE_IMAGE_CREATE_INFO,
                           .pNext = &origin,
                           .imageType = VK_IMAGE_TYPE_2D,
                           .format = isSampled ? VK_FORMAT_UNDEFINED : format.format,
                           .extent = {extent.width, extent.height, 1},
                           .mipLevels = 1,
                           .arrayLayers = 1,
                           .samples = VK_SAMPLE_COUNT_1_BIT,
                           .tiling = VK_IMAGE_TILING_OPTIMAL,
                           .usage = usage},
                          "make an image of the hardware buffer");

    VkMemoryDedicatedAllocateInfo dedicated{
        .sType = VK_STRUCTURE_TYPE_MEMORY_DEDICATED_ALLOCATE_INFO, .image = image.get()};
    VkImportAndroidHardwareBufferInfoANDROID import{
        VK_STRUCTURE_TYPE_IMPORT_ANDROID_HARDWARE_BUFFER_INFO_ANDROID, &dedicated, buffer};
    memory =
        device.create(vk.AllocateMemory, vk.FreeMemory,
                      {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &import, properties.allocationSize,
                       static_cast<uint32_t>(std::countr_zero(properties.memoryTypeBits))},
                      "import the hardware buffer");
    checkVulkan(vk.BindImageMemory(device.handle(), image.get(), memory.get(), 0),
                "import the hardware buffer");
  }

  Owned<VkDeviceMemory> memory;
  Owned<VkImage> image;
};

/// One whose texels are copied as they are.
class HardwarePicture : protected ImportedImage, public Picture {
public:
  HardwarePicture(const Device &device, ImportedImage imported, VkExtent2D extent,
                  TexelFormat texel)
      : ImportedImage(std::move(imported)),
        Picture(device, image.get(), VK_IMAGE_LAYOUT_GENERAL, extent, texel, /*foreign=*/true) {}
};

/// One in a format that only the driver knows, as a camera's is. A sampler turns it into RGBA
/// bytes.
class SampledPicture final : public HardwarePicture {
public:
  SampledPicture(const Device &device, ImportedImage imported, VkExtent2D extent,
                 const HardwareFormat &format)
      : HardwarePicture(device, std::move(imported), extent, {1, 4}) {
    const DeviceFunctions &vk = device.vk();
    VkExternalFormatANDROID external{.sType = VK_STRUCTURE_TYPE_EXTERNAL_FORMAT_ANDROID,
                                     .externalFormat = format.externalFormat};
    conversion_ = device.create(vk.CreateSamplerYcbcrConversion, vk.DestroySamplerYcbcrConversion,
                                {.sType = VK_STRUCTURE_TYPE_SAMPLER_YCBCR_CONVERSION_CREATE_INFO,
                                 .pNext = &external,
                                 .ycbcrModel = format.suggestedYcbcrModel,
                                 .ycbcrRange = format.suggestedYcbcrRange,
                                 .components = format.samplerYcbcrConversionComponents,
                                 .xChromaOffset = format.suggestedXChromaOffset,
                                 .yChromaOffset = format.suggestedYChromaOffset},
                                "convert the hardware buffer's colours");
    VkSamplerYcbcrConversionInfo converted{VK_STRUCTURE_TYPE_SAMPLER_YCBCR_CONVERSION_INFO, nullptr,
                                           conversion_.get()};
    sampler_ = device.create(vk.CreateSampler, vk.DestroySampler,
                             {.sType = VK_STRUCTURE_TYPE_SAMPLER_CREATE_INFO,
                              .pNext = &converted,
                              .addressModeU = VK_SAMPLER_ADDRESS_MODE_CLAMP_TO_EDGE,
                              .addressModeV = VK_SAMPLER_ADDRESS_MODE_CLAMP_TO_EDGE,
                              .addressModeW = VK_SAMPLER_ADDRESS_MODE_CLAMP_TO_EDGE},
                             "create a sampler");
    view_ = device.create(vk.CreateImageView, vk.DestroyImageView,
                          {.sType = VK_STRUCTURE_TYPE_IMAGE_VIEW_CREATE_INFO,
                           .pNext = &converted,
                           .image = image.get(),
                           .viewType = VK_IMAGE_VIEW_TYPE_2D,
                           .subresourceRange = kWholeImage},
                          "create an image view");
    kernel_ = std::make_unique<OwnKernel>(device, PipelineSource{"sample_picture", kSamplePicture},
                                          sizeof extent / sizeof(uint32_t), sampler_.get());
    kernel_->bindPicture(view_.get());
  }

  void recordRead(VkCommandBuffer commands, const std::shared_ptr<const Buffer> &texels) override {
    VkExtent2D size = extent();
    kernel_->bind(1, texels);
    acquire(commands, kKernels, VK_IMAGE_LAYOUT_GENERAL, /*discards=*/false);
    kernel_->record(commands, bytesOf(size),
                    (size.width + kTexelsForEachWorkgroup - 1) / kTexelsForEachWorkgroup,
                    size.height);
    release(commands, kKernels, VK_IMAGE_LAYOUT_GENERAL);
  }

private:
  Owned<VkSamplerYcbcrConversion> conversion_;
  Owned<VkSampler> sampler_;
  Owned<VkImageView> view_;
  std::unique_ptr<OwnKernel> kernel_;
};

std::shared_ptr<Picture> importAnew(const Device &device, AHardwareBuffer *buffer, bool isWritten) {
  if (!device.hasEnabled(kHardwareBuffers) ||
      !device.vk().GetAndroidHardwareBufferPropertiesANDROID)
    raise(PUMICE_ERROR_DEVICE, "for hardware buffers the Vulkan device needs ",
          joined(FeatureChain::extensionsFor({std::string(kHardwareBuffers)}), ", "),
          " and samplerYcbcrConversion. Copy the pixels to a tensor instead.");
  HardwareDescription description = describeHardware(buffer, isWritten);
  VkExtent2D extent{description.width, description.height};
  HardwareFormat format{VK_STRUCTURE_TYPE_ANDROID_HARDWARE_BUFFER_FORMAT_PROPERTIES_ANDROID};
  VkAndroidHardwareBufferPropertiesANDROID properties{
      VK_STRUCTURE_TYPE_ANDROID_HARDWARE_BUFFER_PROPERTIES_ANDROID, &format};
  checkVulkan(
      device.vk().GetAndroidHardwareBufferPropertiesANDROID(device.handle(), buffer, &properties),
      "describe the hardware buffer");
  auto imported = [&](VkImageUsageFlags usage) {
    return ImportedImage(device, buffer, extent, properties, format, usage);
  };

  std::optional<TexelFormat> texel = texelFormatOf(format.format);
  if (texel && (format.formatFeatures & (isWritten ? VK_FORMAT_FEATURE_TRANSFER_DST_BIT
                                                   : VK_FORMAT_FEATURE_TRANSFER_SRC_BIT)) != 0)
    return std::make_shared<HardwarePicture>(
        device,
        imported(isWritten ? VK_IMAGE_USAGE_TRANSFER_DST_BIT : VK_IMAGE_USAGE_TRANSFER_SRC_BIT),
        extent, *texel);
  if (isWritten)
    raise(PUMICE_ERROR_USAGE, "a hardware buffer for an output must be RGBA_8888 or RGBA_FP16");
  return std::make_shared<SampledPicture>(device, imported(VK_IMAGE_USAGE_SAMPLED_BIT), extent,
                                          format);
}

} // namespace

std::shared_ptr<Picture> HardwareBuffers::import(const Device &device, AHardwareBuffer *buffer,
                                                 bool isWritten) {
  std::pair key(buffer, isWritten);
  auto found = std::ranges::find(imported_, key, &decltype(imported_)::value_type::first);
  if (found != imported_.end())
    imported_.splice(imported_.begin(), imported_, found);
  else
    imported_.emplace_front(key, importAnew(device, buffer, isWritten));
  if (imported_.size() > kMostImports)
    imported_.pop_back();
  return imported_.front().second;
}

} // namespace pumice::engine
