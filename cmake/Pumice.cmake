# pumice_stage(Name [LINK libraries...]) builds every source below this folder as pumiceName.
# Sources are found, not listed, so that no file has to be edited for each new operator or pass.
function(pumice_stage name)
  cmake_parse_arguments(PARSE_ARGV 1 stage "" "" "LINK")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(pumice${name} STATIC ${sources})
  target_include_directories(pumice${name} PUBLIC ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(pumice${name} PUBLIC ${stage_LINK})
endfunction()

# Adds each folder below this one that has a CMakeLists.txt.
function(pumice_add_subdirectories)
  file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
  foreach(list IN LISTS lists)
    cmake_path(GET list PARENT_PATH folder)
    add_subdirectory(${folder})
  endforeach()
endfunction()

# pumice_embed(target function patterns...) compiles files into `target`, so that an installed tool
# needs nothing beside it. Declare: std::span<const pumice::EmbeddedFile> pumice::function();
function(pumice_embed target function)
  file(GLOB files CONFIGURE_DEPENDS ${ARGN})
  set(output ${CMAKE_CURRENT_BINARY_DIR}/${function}.cpp)
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${CMAKE_COMMAND} -Dfunction=${function} "-Dfiles=${files}" -Doutput=${output}
            -P ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
    DEPENDS ${files} ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
    VERBATIM)
  target_sources(${target} PRIVATE ${output})
  set_source_files_properties(${output} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()
