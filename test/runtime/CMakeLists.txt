# A binary of its own: it replaces operator new, and builds quickly under a sanitizer.
find_package(Catch2 3 CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(pumice-runtime-tests ${sources})
target_compile_definitions(pumice-runtime-tests PRIVATE
  PUMICE_PROGRAMS_DIR="${CMAKE_CURRENT_SOURCE_DIR}/programs")
target_link_libraries(pumice-runtime-tests PRIVATE
  pumiceArrays pumiceHazards Catch2::Catch2WithMain)
add_test(NAME runtime COMMAND pumice-runtime-tests)
