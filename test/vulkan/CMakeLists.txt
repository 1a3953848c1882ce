# The runtime against Vulkan's rules and an application's own objects, under the validation layer.
# These tests lower their own small models.
find_package(Catch2 3 CONFIG REQUIRED)

add_library(nativewindow SHARED android/NativeWindow.cpp)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(pumice-vulkan-tests ${sources} ../runtime/Example.cpp)
add_dependencies(pumice-vulkan-tests pumice)
target_include_directories(pumice-vulkan-tests PRIVATE ../runtime)
target_compile_definitions(pumice-vulkan-tests PRIVATE
  PUMICE_PROGRAMS_DIR="${PROJECT_SOURCE_DIR}/test/runtime/programs"
  PUMICE_MODELS_DIR="${CMAKE_CURRENT_SOURCE_DIR}/models"
  PUMICE_COMMAND="$<TARGET_FILE:pumice>")
target_link_libraries(pumice-vulkan-tests PRIVATE pumiceArrays nativewindow Catch2::Catch2WithMain)

set(validation VK_INSTANCE_LAYERS=VK_LAYER_KHRONOS_validation VK_KHRONOS_VALIDATION_REPORT_FLAGS=error)
add_test(NAME vulkan COMMAND pumice-vulkan-tests)
add_test(NAME gpu-assisted COMMAND pumice-vulkan-tests [gpu-assisted])
set_tests_properties(vulkan PROPERTIES ENVIRONMENT "${validation};VK_KHRONOS_VALIDATION_VALIDATE_SYNC=true")
set_tests_properties(gpu-assisted PROPERTIES ENVIRONMENT "${validation};VK_KHRONOS_VALIDATION_GPUAV_ENABLE=true")
set_tests_properties(vulkan gpu-assisted PROPERTIES FAIL_REGULAR_EXPRESSION "Validation Error")
