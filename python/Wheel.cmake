# The wheel carries every library that the command needs except the C library, so that it works
# where the build environment is absent. The machine supplies the Vulkan driver.

# These share a process with PyTorch, which may have loaded an older C++ library.
set(self_contained -static-libstdc++ -static-libgcc LINKER:--exclude-libs,ALL)
target_link_options(_native PRIVATE ${self_contained})
if(TARGET pumice_executorch)
  target_link_options(pumice_executorch PRIVATE ${self_contained})
  set(delegate $<TARGET_FILE:pumice_executorch>)
endif()

find_program(PUMICE_PATCHELF patchelf REQUIRED)
find_library(PUMICE_VULKAN_LOADER NAMES libvulkan.so.1)
install(CODE "
  set(command [[$<TARGET_FILE:pumice>]])
  set(module [[$<TARGET_FILE:_native>]])
  set(delegate [[${delegate}]])
  set(loader [[${PUMICE_VULKAN_LOADER}]])
  set(patchelf [[${PUMICE_PATCHELF}]])
  set(strip [[${CMAKE_STRIP}]])
  include([[${CMAKE_CURRENT_SOURCE_DIR}/Bundle.cmake]])"
  COMPONENT python)
