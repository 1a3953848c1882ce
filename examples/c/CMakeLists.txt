# Builds against an installed Pumice: cmake -S . -B build -DCMAKE_PREFIX_PATH=/where/it/is
cmake_minimum_required(VERSION 3.20)
project(pumice_examples LANGUAGES C)

find_package(pumice 0.1 REQUIRED)
add_executable(read_digit read_digit.c)
target_link_libraries(read_digit PRIVATE pumice::pumice)

# Only an application that makes Vulkan calls of its own needs Vulkan to build.
find_package(Vulkan)
if(Vulkan_FOUND)
  add_executable(own_device own_device.c)
  target_link_libraries(own_device PRIVATE pumice::static Vulkan::Vulkan)
endif()
