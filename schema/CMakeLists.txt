find_program(PUMICE_FLATC flatc REQUIRED)
# Only headers are used, so a cross build takes them from the build machine.
find_path(PUMICE_FLATBUFFERS_INCLUDE flatbuffers/flatbuffers.h REQUIRED NO_CMAKE_FIND_ROOT_PATH)
find_path(PUMICE_XXHASH_INCLUDE xxhash.h REQUIRED NO_CMAKE_FIND_ROOT_PATH)

set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
set(schemas types.fbs cpu.fbs program.fbs program_v1.fbs)
list(TRANSFORM schemas REPLACE "(.*)\\.fbs" "${generated}/\\1_generated.h" OUTPUT_VARIABLE headers)
add_custom_command(
  OUTPUT ${headers}
  COMMAND ${PUMICE_FLATC} --cpp --cpp-std c++17 --scoped-enums -o ${generated} ${schemas}
  DEPENDS ${schemas}
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  VERBATIM)

add_library(pumiceFormat INTERFACE ${headers})
target_include_directories(pumiceFormat INTERFACE include)
target_include_directories(pumiceFormat SYSTEM INTERFACE
  ${generated} ${PUMICE_FLATBUFFERS_INCLUDE} ${PUMICE_XXHASH_INCLUDE})
