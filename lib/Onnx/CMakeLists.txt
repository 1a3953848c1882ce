find_package(ONNX 1.22 CONFIG REQUIRED GLOBAL)
pumice_stage(Onnx LINK pumiceOps)
target_link_libraries(pumiceOnnx PRIVATE ONNX::onnx protobuf::libprotobuf)
target_include_directories(pumiceOnnx PRIVATE . ../Import)

# Each folder is one unit. Only File sees protobuf, whose headers are slow to compile.
set_target_properties(pumiceOnnx PROPERTIES UNITY_BUILD_MODE GROUP)
foreach(folder File Writer Reader Operators)
  file(GLOB_RECURSE sources ${folder}/*.cpp)
  set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${folder})
endforeach()
# This code runs once for each node, so only a release gains from optimising it.
target_compile_options(pumiceOnnx PRIVATE $<$<CONFIG:>:-O0>)

# Nothing refers to an operator's translation, so a linker would drop it from the archive.
target_link_libraries(pumiceOnnx INTERFACE $<TARGET_OBJECTS:pumiceOnnx>)
