#define VMA_IMPLEMENTATION
#include "gpu/Allocator.h"
