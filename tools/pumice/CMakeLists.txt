find_package(CLI11 CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(pumice ${sources})
target_include_directories(pumice PRIVATE ${PROJECT_SOURCE_DIR}/runtime/include)
target_link_libraries(pumice PRIVATE CLI11::CLI11 LLVMSupport pumiceSupport)
foreach(stage Driver Report Emit Codegen Plan Partition Transforms Cpu Ops Import Target IR Runtime)
  target_link_libraries(pumice PRIVATE $<TARGET_NAME_IF_EXISTS:pumice${stage}>)
endforeach()
# Parsing one command line gains nothing from optimisation, and CLI11 is slow to optimise.
set_source_files_properties(Command.cpp PROPERTIES
  COMPILE_DEFINITIONS PUMICE_VERSION="${PROJECT_VERSION}" COMPILE_OPTIONS -O0)
