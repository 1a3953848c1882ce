/* Running a program on the application's own Vulkan device, buffers and images. */
#ifndef PUMICE_PUMICE_VULKAN_H
#define PUMICE_PUMICE_VULKAN_H

#include "pumice/pumice.h"

#include <vulkan/vulkan_core.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The handles must outlive the program and its instances. */
typedef struct pumice_vulkan_context {
  size_t struct_size; /* sizeof(pumice_vulkan_context) */
  /* NULL opens the system's loader. */
  PFN_vkGetInstanceProcAddr get_instance_proc_addr;

  /* Leave the rest zero to let Pumice create its own instance and device. */
  VkInstance instance; /* Created for Vulkan 1.1 or later; 1.3 for cooperativeMatrix2. */
  VkPhysicalDevice physical_device;
  VkDevice device;
  VkQueue queue; /* With compute. */
  uint32_t queue_family;
  /* What was enabled on the device, by the names that `pumice inspect` prints. Pumice must take
   * your word for these, so prefer `device_info`. A baseline plan for the generic target needs
   * none. */
  uint32_t feature_count;
  const char *const *features;
  /* Called around each use of the queue. Give them if other threads or programs use it too. */
  void (*lock_queue)(void *user_data);
  void (*unlock_queue)(void *user_data);
  void *user_data;
  /* What the device was created from. If it is given, Pumice reads the extensions and features
   * there, and not `features`. It is needed only while a program loads. */
  const VkDeviceCreateInfo *device_info;
  /* The instance's VkApplicationInfo.apiVersion. 0 means 1.1, or 1.3 if `features` has
   * cooperativeMatrix2. */
  uint32_t api_version;
  uint32_t reserved;
} pumice_vulkan_context;

/* Takes a dense, row-major tensor from `buffer`, which needs TRANSFER_SRC usage. A call sees what
 * was submitted to the context's queue before it. */
PUMICE_API pumice_status pumice_instance_set_input_buffer(pumice_instance *instance, size_t index,
                                                          pumice_dtype dtype, size_t rank,
                                                          const int64_t *shape, VkBuffer buffer,
                                                          VkDeviceSize offset);

/* Makes calls write an output, dense and row-major, to at most `size` bytes of `buffer`, which
 * needs TRANSFER_DST usage. pumice_instance_get_output then gives its shape and no data.
 * VK_NULL_HANDLE returns the output to host memory. */
PUMICE_API pumice_status pumice_instance_set_output_buffer(pumice_instance *instance, size_t index,
                                                           VkBuffer buffer, VkDeviceSize offset,
                                                           VkDeviceSize size);

/* A 2-D colour image with one sample, of which the first level and layer are used. The context's
 * queue family must own it or share it. */
typedef struct pumice_vulkan_image {
  size_t struct_size; /* sizeof(pumice_vulkan_image) */
  VkImage image;
  /* One, two or four channels of 8-bit UNORM or UINT, or of 16-bit or 32-bit SFLOAT; or
   * R8G8B8A8_SRGB, B8G8R8A8_UNORM or B8G8R8A8_SRGB. Bytes are taken as they are, not decoded. */
  VkFormat format;
  /* The one in which a call finds an input, and leaves an input or an output. */
  VkImageLayout layout;
  uint32_t width;
  uint32_t height;
} pumice_vulkan_image;

/* Takes an input from an image with TRANSFER_SRC usage, as "Pictures" in pumice.h describes. A call
 * sees what was submitted to the context's queue before it. */
PUMICE_API pumice_status pumice_instance_set_input_image(pumice_instance *instance, size_t index,
                                                         const pumice_vulkan_image *image,
                                                         pumice_channel_order order);

/* Makes calls write an output over the whole of an image with TRANSFER_DST usage. Without a fourth
 * channel it is opaque. NULL returns the output to host memory. */
PUMICE_API pumice_status pumice_instance_set_output_image(pumice_instance *instance, size_t index,
                                                          const pumice_vulkan_image *image,
                                                          pumice_channel_order order);

#ifdef __cplusplus
}
#endif

#endif
