// Vulkan Memory Allocator, configured the same way for every source.
#pragma once

#define VMA_VULKAN_VERSION 1001000
#define VMA_STATIC_VULKAN_FUNCTIONS 0
#define VMA_DYNAMIC_VULKAN_FUNCTIONS 1
#define VMA_STATS_STRING_ENABLED 0
#define VMA_EXTERNAL_MEMORY_WIN32 0
#define VMA_ASSERT(condition) ((void)0)

#include <vma/vk_mem_alloc.h>
