/* Running a program on the application's own Vulkan device and buffers. */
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
  /* What was enabled on the device, by the names that `pumice inspect` prints. Programs for the
   * generic target require nothing. */
  uint32_t feature_count;
  const char *const *features;
  /* Called around each use of the queue. Give them if other threads or programs use it too. */
  void (*lock_queue)(void *user_data);
  void (*unlock_queue)(void *user_data);
  void *user_data;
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

#ifdef __cplusplus
}
#endif

#endif
