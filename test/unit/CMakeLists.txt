find_package(Catch2 3 CONFIG REQUIRED)

# Appends to `result` the static libraries that are defined in `folder` or below it.
function(collect_static_libraries result folder)
  get_property(targets DIRECTORY ${folder} PROPERTY BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_target_property(type ${target} TYPE)
    if(type STREQUAL "STATIC_LIBRARY")
      list(APPEND ${result} ${target})
    endif()
  endforeach()
  get_property(children DIRECTORY ${folder} PROPERTY SUBDIRECTORIES)
  foreach(child IN LISTS children)
    collect_static_libraries(${result} ${child})
  endforeach()
  return(PROPAGATE ${result})
endfunction()

collect_static_libraries(libraries ${PROJECT_SOURCE_DIR}/lib)
collect_static_libraries(libraries ${PROJECT_SOURCE_DIR}/runtime)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(pumice-unit ${sources})
# Tests may reach private headers, as "lib/Stage/Name.h".
target_include_directories(pumice-unit PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(pumice-unit PRIVATE PUMICE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(pumice-unit PRIVATE ${libraries} pumiceFormat nlohmann_json::nlohmann_json
                      Catch2::Catch2WithMain)
add_test(NAME unit COMMAND pumice-unit)
