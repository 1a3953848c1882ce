# The runtime's own kernels, each as an initialiser that a source includes: "NAME.spirv".
find_program(PUMICE_GLSLC glslc REQUIRED NO_CMAKE_FIND_ROOT_PATH)

file(GLOB shaders CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.comp)
file(GLOB shared CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.glsl)
set(folder ${CMAKE_CURRENT_BINARY_DIR}/shaders)
set(compiled "")
file(MAKE_DIRECTORY ${folder})
foreach(shader IN LISTS shaders)
  cmake_path(GET shader STEM name)
  add_custom_command(
    OUTPUT ${folder}/${name}.spirv
    COMMAND ${PUMICE_GLSLC} --target-env=vulkan1.1 -mfmt=c -o ${folder}/${name}.spirv ${shader}
    DEPENDS ${shader} ${shared}
    VERBATIM)
  list(APPEND compiled ${folder}/${name}.spirv)
endforeach()
add_custom_target(pumiceShaders DEPENDS ${compiled})
add_dependencies(pumiceRuntime pumiceShaders)
target_include_directories(pumiceRuntime SYSTEM PRIVATE ${folder})
