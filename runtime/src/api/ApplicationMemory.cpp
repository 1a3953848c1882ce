// Inputs and outputs in the application's buffers and images.
#include "api/Boundary.h"
#include "api/Handles.h"

using namespace pumice::engine;

namespace {

Interpreter &onApplicationDevice(pumice_instance *instance) {
  const Device *device = required(instance, "instance").program().device.get();
  if (!device || !device->belongsToApplication())
    raise(PUMICE_ERROR_USAGE,
          "to use your own buffers or images, load the program on your own device");
  return instance->selected();
}

std::shared_ptr<Picture> pictureOf(const Instance &instance, const pumice_vulkan_image &given) {
  pumice_vulkan_image image = readOptions(&given, "pumice_vulkan_image");
  if (!image.image || image.width == 0 || image.height == 0)
    raise(PUMICE_ERROR_USAGE, "an image needs a handle, a width and a height");
  if (image.layout == VK_IMAGE_LAYOUT_UNDEFINED || image.layout == VK_IMAGE_LAYOUT_PREINITIALIZED)
    raise(PUMICE_ERROR_USAGE, "give the layout that a call leaves the image in, such as GENERAL");
  std::optional<TexelFormat> texel = texelFormatOf(image.format);
  if (!texel)
    raise(PUMICE_ERROR_USAGE, "an image cannot have VkFormat ", static_cast<int>(image.format),
          ". Convert it to one that pumice_vulkan.h lists, such as R8G8B8A8_UNORM.");
  return std::make_shared<Picture>(*instance.program().device, image.image, image.layout,
                                   VkExtent2D{image.width, image.height}, *texel);
}

std::shared_ptr<Picture> pictureOf(Instance &instance, AHardwareBuffer *buffer, bool isWritten) {
  if (!instance.program().device)
    raise(PUMICE_ERROR_USAGE,
          "the program runs wholly on the CPU, so pass it a tensor instead of a "
          "hardware buffer");
  return instance.selected().hardwareBuffers().import(*instance.program().device, buffer,
                                                      isWritten);
}

} // namespace

pumice_status pumice_instance_set_input_buffer(pumice_instance *instance, size_t index,
                                               pumice_dtype dtype, size_t rank,
                                               const int64_t *shape, VkBuffer buffer,
                                               VkDeviceSize offset) {
  return guarded([&] {
    onApplicationDevice(instance).inputs().set(index, {PUMICE_TENSOR, dtype, rank, shape}, buffer,
                                               offset);
  });
}

pumice_status pumice_instance_set_output_buffer(pumice_instance *instance, size_t index,
                                                VkBuffer buffer, VkDeviceSize offset,
                                                VkDeviceSize size) {
  return guarded(
      [&] { onApplicationDevice(instance).outputs().redirect(index, buffer, offset, size); });
}

pumice_status pumice_instance_set_input_image(pumice_instance *instance, size_t index,
                                              const pumice_vulkan_image *image,
                                              pumice_channel_order order) {
  return guarded([&] {
    onApplicationDevice(instance).inputs().set(
        index, [&] { return pictureOf(*instance, required(image, "image")); }, order);
  });
}

pumice_status pumice_instance_set_output_image(pumice_instance *instance, size_t index,
                                               const pumice_vulkan_image *image,
                                               pumice_channel_order order) {
  return guarded([&] {
    Outputs &outputs = onApplicationDevice(instance).outputs();
    outputs.redirect(index, image ? pictureOf(*instance, *image) : nullptr, order);
  });
}

pumice_status pumice_instance_set_input_hardware_buffer(pumice_instance *instance, size_t index,
                                                        AHardwareBuffer *buffer,
                                                        pumice_channel_order order) {
  return guarded([&] {
    required(instance, "instance")
        .selected()
        .inputs()
        .set(
            index, [&] { return pictureOf(*instance, &required(buffer, "buffer"), false); }, order);
  });
}

pumice_status pumice_instance_set_output_hardware_buffer(pumice_instance *instance, size_t index,
                                                         AHardwareBuffer *buffer,
                                                         pumice_channel_order order) {
  return guarded([&] {
    Outputs &outputs = required(instance, "instance").selected().outputs();
    outputs.redirect(index, buffer ? pictureOf(*instance, buffer, true) : nullptr, order);
  });
}
