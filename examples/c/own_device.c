/* Reads one digit on the application's own Vulkan device, from its own buffer and into it. Lower
 * examples/digits/digits.pt2 for the generic target, which needs no optional feature. */
#include "digit.h"

#include <pumice/pumice_vulkan.h>
#include <vulkan/vulkan.h>

#include <string.h>

/* The image comes first in the buffer, and the probabilities after it. */
enum { RESULT_OFFSET = 256, BUFFER_SIZE = 512 };

static void checkVulkan(VkResult result) {
  if (result < VK_SUCCESS) {
    fprintf(stderr, "Vulkan failed with %d\n", result);
    exit(1);
  }
}

static pumice_vulkan_context createContext(void) {
  pumice_vulkan_context context = {.struct_size = sizeof context,
                                   .get_instance_proc_addr = vkGetInstanceProcAddr};
  VkApplicationInfo application = {VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                   .apiVersion = VK_API_VERSION_1_1};
  VkInstanceCreateInfo instance = {VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                   .pApplicationInfo = &application};
  checkVulkan(vkCreateInstance(&instance, NULL, &context.instance));
  uint32_t count = 1;
  checkVulkan(vkEnumeratePhysicalDevices(context.instance, &count, &context.physical_device));
  checkVulkan(count > 0 ? VK_SUCCESS : VK_ERROR_INCOMPATIBLE_DRIVER);

  VkQueueFamilyProperties families[16];
  count = sizeof families / sizeof *families;
  vkGetPhysicalDeviceQueueFamilyProperties(context.physical_device, &count, families);
  while (context.queue_family + 1 < count &&
         !(families[context.queue_family].queueFlags & VK_QUEUE_COMPUTE_BIT))
    ++context.queue_family;

  float priority = 1;
  VkDeviceQueueCreateInfo queue = {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                   .queueFamilyIndex = context.queue_family, .queueCount = 1,
                                   .pQueuePriorities = &priority};
  VkDeviceCreateInfo device = {VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, .queueCreateInfoCount = 1,
                               .pQueueCreateInfos = &queue};
  checkVulkan(vkCreateDevice(context.physical_device, &device, NULL, &context.device));
  /* With optional features, also give `device` as context.device_info. */
  context.api_version = application.apiVersion;
  vkGetDeviceQueue(context.device, context.queue_family, 0, &context.queue);
  return context;
}

/* A camera would fill the buffer on the device. This example fills it by mapping it. */
static VkDeviceMemory bindMappableMemory(const pumice_vulkan_context *context, VkBuffer buffer) {
  VkMemoryRequirements needs;
  VkPhysicalDeviceMemoryProperties offered;
  vkGetBufferMemoryRequirements(context->device, buffer, &needs);
  vkGetPhysicalDeviceMemoryProperties(context->physical_device, &offered);
  /* Vulkan promises that every buffer can use such memory. */
  const VkMemoryPropertyFlags wanted =
      VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
  uint32_t type = 0;
  while (!(needs.memoryTypeBits >> type & 1) ||
         (offered.memoryTypes[type].propertyFlags & wanted) != wanted)
    ++type;

  VkMemoryAllocateInfo allocation = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                     .allocationSize = needs.size, .memoryTypeIndex = type};
  VkDeviceMemory memory;
  checkVulkan(vkAllocateMemory(context->device, &allocation, NULL, &memory));
  checkVulkan(vkBindBufferMemory(context->device, buffer, memory, 0));
  return memory;
}

int main(int argc, char **argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: own_device digits.pumice\n");
    return 2;
  }
  pumice_vulkan_context context = createContext();
  VkBufferCreateInfo description = {VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, .size = BUFFER_SIZE,
                                    .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                             VK_BUFFER_USAGE_TRANSFER_DST_BIT};
  VkBuffer buffer;
  checkVulkan(vkCreateBuffer(context.device, &description, NULL, &buffer));
  VkDeviceMemory memory = bindMappableMemory(&context, buffer);
  void *mapped;
  checkVulkan(vkMapMemory(context.device, memory, 0, BUFFER_SIZE, 0, &mapped));
  memcpy(mapped, kSeven, sizeof kSeven);

  pumice_load_options options = {.struct_size = sizeof options, .vulkan = &context};
  pumice_program *program;
  pumice_instance *instance;
  check(pumice_program_load_file(argv[1], &options, &program));
  check(pumice_instance_create(program, NULL, &instance));
  check(pumice_instance_set_input_buffer(instance, 0, PUMICE_UINT8, 3, kImageShape, buffer, 0));
  check(pumice_instance_set_output_buffer(instance, 0, buffer, RESULT_OFFSET,
                                          BUFFER_SIZE - RESULT_OFFSET));
  check(pumice_instance_run(instance));
  printDigit(program, (const float *)((const char *)mapped + RESULT_OFFSET));

  pumice_instance_destroy(instance);
  pumice_program_destroy(program);
  vkDestroyBuffer(context.device, buffer, NULL);
  vkFreeMemory(context.device, memory, NULL);
  vkDestroyDevice(context.device, NULL);
  vkDestroyInstance(context.instance, NULL);
  return 0;
}
