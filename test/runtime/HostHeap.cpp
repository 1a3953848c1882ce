#include "HostHeap.h"

#include <malloc.h>

#include <algorithm>
#include <new>

using pumice::test::HostHeap;

void *operator new(size_t size, const std::nothrow_t &) noexcept {
  if (HostHeap::ration && !HostHeap::ration->take())
    return nullptr;
  void *memory = malloc(std::max<size_t>(size, 1));
  ++HostHeap::allocationCount;
  HostHeap::liveBytes += malloc_usable_size(memory);
  return memory;
}

void *operator new(size_t size) {
  void *memory = operator new(size, std::nothrow);
  return memory ? memory : throw std::bad_alloc();
}

// Not inlined, or GCC takes `free` for a mismatch with `new`.
[[gnu::noinline]] void operator delete(void *memory) noexcept {
  HostHeap::liveBytes -= malloc_usable_size(memory);
  free(memory);
}

void *operator new[](size_t size) { return operator new(size); }
void operator delete(void *memory, size_t) noexcept { operator delete(memory); }
void operator delete[](void *memory) noexcept { operator delete(memory); }
void operator delete[](void *memory, size_t) noexcept { operator delete(memory); }
