# The commands of `pumice` that need only the runtime, from the same sources. They use no library
# that a cross-compiler would lack: none of these may include LLVM.
find_path(PUMICE_CLI11_INCLUDE CLI/CLI.hpp REQUIRED NO_CMAKE_FIND_ROOT_PATH)
find_path(PUMICE_JSON_INCLUDE nlohmann/json.hpp REQUIRED NO_CMAKE_FIND_ROOT_PATH)

set(commands Bench BenchText Call Command Devices FileClaims NamedArrays Npy Npz Progress Run
  RuntimeFlags SampleInputs Tool)
list(TRANSFORM commands REPLACE ".+" "../pumice/\\0.cpp")
set(lib ${PROJECT_SOURCE_DIR}/lib)
file(GLOB sources CONFIGURE_DEPENDS *.cpp ${lib}/Target/*.cpp)
set(support OutputFile Suggest TemporaryName Text)
list(TRANSFORM support REPLACE ".+" "${lib}/Support/\\0.cpp")
add_executable(pumice-device ${sources} ${commands} ${support})
pumice_embed(pumice-device targetProfiles ${lib}/Target/profiles/*.json)
pumice_embed(pumice-device planProfiles ${lib}/Target/plans/*.json)
target_include_directories(pumice-device PRIVATE ../pumice ${PROJECT_SOURCE_DIR}/include)
target_include_directories(pumice-device SYSTEM PRIVATE ${PUMICE_CLI11_INCLUDE} ${PUMICE_JSON_INCLUDE})
target_link_libraries(pumice-device PRIVATE pumiceRuntime)
# The work is in the runtime, and JSON and CLI11 are slow to optimise.
target_compile_options(pumice-device PRIVATE -O1)
set_source_files_properties(../pumice/Command.cpp PROPERTIES
  COMPILE_DEFINITIONS PUMICE_VERSION="${PROJECT_VERSION}" COMPILE_OPTIONS -O0)
if(WIN32)
  target_link_options(pumice-device PRIVATE -static)
elseif(ANDROID)
  target_link_options(pumice-device PRIVATE LINKER:-z,max-page-size=16384)
endif()

install(TARGETS pumice-device COMPONENT device)
