// No driver here has Android's extension. This stands in for it, with linear images on the real
// one.
#include "Interposer.h"
#include "Models.h"
#include "android/NativeWindow.h"

#include <algorithm>
#include <cstring>

using namespace pumice;
using namespace pumice::test;

namespace {

constexpr const char *kAndroidExtension =
    VK_ANDROID_EXTERNAL_MEMORY_ANDROID_HARDWARE_BUFFER_EXTENSION_NAME;
constexpr VkFormat kCameraFormat = VK_FORMAT_G8_B8R8_2PLANE_420_UNORM;
constexpr uint64_t kOpaqueFormat = 0x5EC2E7;

struct Import {
  VkDevice device;
  VkImage image;
  uint8_t *mapped = nullptr;
};
std::map<AHardwareBuffer *, Import> imports;
size_t importCount = 0;

template <class Function> Function deviceFunction(VkDevice device, const char *name) {
  return reinterpret_cast<Function>(ORIGINAL(GetDeviceProcAddr)(device, name));
}

/// Keeps the buffer and its image in step.
void copyPlanes(AHardwareBuffer &buffer, bool toImage) {
  auto [device, image, mapped] = imports.at(&buffer);
  for (uint32_t plane = 0; plane < buffer.planes.size(); ++plane) {
    VkImageSubresource part{buffer.planes.size() == 1
                                ? uint32_t{VK_IMAGE_ASPECT_COLOR_BIT}
                                : uint32_t{VK_IMAGE_ASPECT_PLANE_0_BIT} << plane};
    VkSubresourceLayout layout{};
    deviceFunction<PFN_vkGetImageSubresourceLayout>(device, "vkGetImageSubresourceLayout")(
        device, image, &part, &layout);
    size_t rows = buffer.description.height >> plane, size = buffer.planes[plane].size() / rows;
    for (size_t row = 0; row < rows; ++row) {
      uint8_t *own = &buffer.planes[plane][row * size],
              *theirs = mapped + layout.offset + (row * layout.rowPitch);
      std::memcpy(toImage ? theirs : own, toImage ? own : theirs, size);
    }
  }
}

void offerExtension() {
  REPLACE(EnumerateDeviceExtensionProperties, [](VkPhysicalDevice device, const char *layer,
                                                 uint32_t *count, VkExtensionProperties *items) {
    VkResult result = ORIGINAL(EnumerateDeviceExtensionProperties)(device, layer, count, items);
    if (items)
      std::strncpy(items[*count].extensionName, kAndroidExtension, VK_MAX_EXTENSION_NAME_SIZE - 1);
    ++*count;
    return result;
  });
  REPLACE(CreateDevice, [](VkPhysicalDevice physical, const VkDeviceCreateInfo *given,
                           const VkAllocationCallbacks *allocator, VkDevice *device) {
    VkDeviceCreateInfo info = *given;
    std::vector names(info.ppEnabledExtensionNames,
                      info.ppEnabledExtensionNames + info.enabledExtensionCount);
    info.enabledExtensionCount -= std::erase(names, std::string_view(kAndroidExtension));
    info.ppEnabledExtensionNames = names.data();
    return ORIGINAL(CreateDevice)(physical, &info, allocator, device);
  });
  REPLACE(GetAndroidHardwareBufferPropertiesANDROID,
          [](VkDevice, const AHardwareBuffer *buffer,
             VkAndroidHardwareBufferPropertiesANDROID *properties) {
            properties->allocationSize = 1 << 20;
            properties->memoryTypeBits = 1;
            auto &format =
                *static_cast<VkAndroidHardwareBufferFormatPropertiesANDROID *>(properties->pNext);
            format.format =
                buffer->planes.size() == 1 ? VK_FORMAT_R8G8B8A8_UNORM : VK_FORMAT_UNDEFINED;
            format.externalFormat = kOpaqueFormat;
            format.formatFeatures =
                VK_FORMAT_FEATURE_TRANSFER_SRC_BIT | VK_FORMAT_FEATURE_TRANSFER_DST_BIT;
            format.suggestedYcbcrModel = VK_SAMPLER_YCBCR_MODEL_CONVERSION_YCBCR_601;
            format.suggestedYcbcrRange = VK_SAMPLER_YCBCR_RANGE_ITU_FULL;
            format.suggestedXChromaOffset = format.suggestedYChromaOffset =
                VK_CHROMA_LOCATION_COSITED_EVEN;
            return VK_SUCCESS;
          });
}

/// Gives a structure the format that its external one stands for.
template <class Info> Info withRealFormat(Info info) {
  auto *external =
      findIn<VkExternalFormatANDROID>(info.pNext, VK_STRUCTURE_TYPE_EXTERNAL_FORMAT_ANDROID);
  if (external) {
    CHECK(external->externalFormat == (info.format == VK_FORMAT_UNDEFINED ? kOpaqueFormat : 0));
    info.pNext = nullptr;
  }
  info.format = info.format == VK_FORMAT_UNDEFINED ? kCameraFormat : info.format;
  return info;
}

void importAsLinearImages() {
  REPLACE(CreateImage, [](VkDevice device, const VkImageCreateInfo *given,
                          const VkAllocationCallbacks *allocator, VkImage *image) {
    VkImageCreateInfo info = withRealFormat(*given);
    info.tiling = VK_IMAGE_TILING_LINEAR;
    return ORIGINAL(CreateImage)(device, &info, allocator, image);
  });
  REPLACE(CreateImageView, [](VkDevice device, const VkImageViewCreateInfo *given,
                              const VkAllocationCallbacks *allocator, VkImageView *view) {
    VkImageViewCreateInfo info = withRealFormat(*given);
    return ORIGINAL(CreateImageView)(device, &info, allocator, view);
  });
  REPLACE(CreateSamplerYcbcrConversion,
          [](VkDevice device, const VkSamplerYcbcrConversionCreateInfo *given,
             const VkAllocationCallbacks *allocator, VkSamplerYcbcrConversion *conversion) {
            VkSamplerYcbcrConversionCreateInfo info = withRealFormat(*given);
            return ORIGINAL(CreateSamplerYcbcrConversion)(device, &info, allocator, conversion);
          });
  REPLACE(AllocateMemory, [](VkDevice device, const VkMemoryAllocateInfo *given,
                             const VkAllocationCallbacks *allocator, VkDeviceMemory *memory) {
    auto *import = findIn<VkImportAndroidHardwareBufferInfoANDROID>(
        given->pNext, VK_STRUCTURE_TYPE_IMPORT_ANDROID_HARDWARE_BUFFER_INFO_ANDROID);
    VkMemoryAllocateInfo info = *given;
    info.pNext = import ? nullptr : info.pNext;
    VkResult result = ORIGINAL(AllocateMemory)(device, &info, allocator, memory);
    if (import) {
      ++importCount;
      auto *dedicated = findIn<VkMemoryDedicatedAllocateInfo>(
          given->pNext, VK_STRUCTURE_TYPE_MEMORY_DEDICATED_ALLOCATE_INFO);
      Import &made = imports[import->buffer] = {device, dedicated->image};
      ORIGINAL(MapMemory)(device, *memory, 0, VK_WHOLE_SIZE, 0,
                          reinterpret_cast<void **>(&made.mapped));
      copyPlanes(*import->buffer, /*toImage=*/true);
    }
    return result;
  });
}

struct Phone : Interposer {
  Phone() {
    offerExtension();
    importAsLinearImages();
    importCount = 0;
  }
};

AHardwareBuffer rgbaBuffer(uint32_t width, uint32_t height, uint64_t usage) {
  return {{width, height, 1, AHardwareBuffer::kRgba, usage},
          {randomBytes(size_t{4} * width * height)}};
}

void setInput(runtime::Instance &instance, AHardwareBuffer &buffer) {
  // The call also keeps the stand-in's library linked.
  AHardwareBuffer_describe(&buffer, &buffer.description);
  runtime::check(
      pumice_instance_set_input_hardware_buffer(instance.get(), 0, &buffer, PUMICE_CHANNELS_LAST));
}

} // namespace

TEST_CASE("RGBA hardware buffers are read and written, and imported once", "[android]") {
  Phone phone;
  runtime::Program program(lowered("invert"), phone.options());
  runtime::Instance instance(program, {.poison = 1});
  AHardwareBuffer first = rgbaBuffer(21, 9, AHardwareBuffer::kSampled), second = first;
  AHardwareBuffer result = rgbaBuffer(21, 9, AHardwareBuffer::kColourOutput);
  std::ranges::reverse(second.planes[0]);
  runtime::check(
      pumice_instance_set_output_hardware_buffer(instance.get(), 0, &result, PUMICE_CHANNELS_LAST));
  for (AHardwareBuffer *frame : {&first, &second, &first}) {
    setInput(instance, *frame);
    instance.run();
    copyPlanes(result, /*toImage=*/false);
    for (size_t at = 0; at < result.planes[0].size(); ++at)
      REQUIRE(result.planes[0][at] == (at % 4 == 3 ? 255 : 255 - frame->planes[0][at]));
  }
  CHECK(importCount == 3);
  checkFails(PUMICE_ERROR_USAGE, "USAGE_GPU_SAMPLED_IMAGE", [&] { setInput(instance, result); });
}

TEST_CASE("a camera's YCbCr becomes RGB", "[android]") {
  Phone phone;
  runtime::Program program(lowered("invert"), phone.options());
  runtime::Instance instance(program, {.poison = 1});
  constexpr size_t kWidth = 70, kHeight = 6;
  AHardwareBuffer frame{{kWidth, kHeight, 1, AHardwareBuffer::kYcbcr, AHardwareBuffer::kSampled},
                        {randomBytes(kWidth * kHeight), randomBytes(kWidth * kHeight / 2)}};
  setInput(instance, frame);
  instance.run();
  std::vector<uint8_t> inverse = elementsOf<uint8_t>(instance.output(0));
  REQUIRE(inverse.size() == 3 * kWidth * kHeight);
  for (size_t at = 0; at < kWidth * kHeight; at += 2) {
    // The other texels lie halfway between two samples of chroma, and may take either.
    if (at / kWidth % 2 != 0)
      continue;
    const uint8_t *chroma = &frame.planes[1][(at / kWidth / 2 * kWidth) + (at % kWidth / 2 * 2)];
    double y = frame.planes[0][at], blue = chroma[0] - 128, red = chroma[1] - 128;
    const std::array rgb = {y + (1.402 * red), y - (0.344136 * blue) - (0.714136 * red),
                            y + (1.772 * blue)};
    for (size_t channel = 0; channel < rgb.size(); ++channel)
      REQUIRE(std::abs(255 - inverse[(3 * at) + channel] - std::clamp(rgb[channel], 0.0, 255.0)) <=
              1);
  }
}

TEST_CASE("a device without hardware buffers says so", "[android]") {
  runtime::Program program(lowered("invert"));
  runtime::Instance instance(program);
  AHardwareBuffer frame = rgbaBuffer(2, 2, AHardwareBuffer::kSampled);
  checkFails(PUMICE_ERROR_DEVICE, kAndroidExtension, [&] { setInput(instance, frame); });
}
