pumice_add_subdirectories()

find_package(Threads REQUIRED)
find_path(PUMICE_VULKAN_INCLUDE vulkan/vulkan_core.h REQUIRED NO_CMAKE_FIND_ROOT_PATH)
find_path(PUMICE_VMA_INCLUDE vma/vk_mem_alloc.h REQUIRED NO_CMAKE_FIND_ROOT_PATH)

# For use inside this project. Its private headers are visible too.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
add_library(pumiceRuntime STATIC ${sources})
target_include_directories(pumiceRuntime PUBLIC include src)
target_include_directories(pumiceRuntime SYSTEM PUBLIC ${PUMICE_VULKAN_INCLUDE} ${PUMICE_VMA_INCLUDE})
target_link_libraries(pumiceRuntime PUBLIC pumiceCpuExecutor Threads::Threads ${CMAKE_DL_LIBS})
target_compile_definitions(pumiceRuntime PRIVATE PUMICE_BUILDING_SHARED)
set_source_files_properties(src/api/Basics.cpp PROPERTIES
  COMPILE_DEFINITIONS PUMICE_VERSION="${PROJECT_VERSION}")
# Every load hashes the whole file, so this must be fast in every build.
set_source_files_properties(src/support/Bytes.cpp PROPERTIES COMPILE_OPTIONS -O2)
set_source_files_properties(src/gpu/Allocator.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

include(shaders/Shaders.cmake)
include(package/Package.cmake)
