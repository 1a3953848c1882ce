find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module
  OPTIONAL_COMPONENTS Development.SABIModule)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_native STABLE_ABI NB_SUPPRESS_WARNINGS Module.cpp)
target_link_libraries(_native PRIVATE pumiceRuntime)
if(TARGET pumice_executorch)
  add_dependencies(_native pumice_executorch)
endif()

if(SKBUILD)
  include(Wheel.cmake)
  return()
endif()

# build/python is the package as it would be installed, with links in place of copies.
set(package ${CMAKE_CURRENT_BINARY_DIR}/pumice)
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package}/bin ${package}/executorch ${package}/language)
if(TARGET pumice_executorch)
  set_target_properties(pumice_executorch PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package}/executorch)
endif()
file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/pumice ${package}/bin/pumice SYMBOLIC)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} pumice/*.py)
foreach(source IN LISTS sources)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${source} ${CMAKE_CURRENT_BINARY_DIR}/${source}
    SYMBOLIC)
endforeach()
