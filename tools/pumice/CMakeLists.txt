find_package(CLI11 CONFIG REQUIRED)

# Calls and results as NumPy files, which the runtime's tests read too.
set(arrays Call.cpp FileClaims.cpp Npy.cpp Npz.cpp Zip.cpp)
add_library(pumiceArrays STATIC ${arrays})
target_include_directories(pumiceArrays PUBLIC .)
target_link_libraries(pumiceArrays PUBLIC pumiceRuntime pumiceSupport libzip::zip)

file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
list(REMOVE_ITEM sources ${arrays})
add_executable(pumice ${sources})
target_link_libraries(pumice PRIVATE
  pumiceVerify pumiceTarget pumiceArrays pumiceHazards CLI11::CLI11 nlohmann_json::nlohmann_json)
# Parsing one command line gains nothing from optimisation, and CLI11 is slow to optimise.
set_source_files_properties(Command.cpp PROPERTIES
  COMPILE_DEFINITIONS PUMICE_VERSION="${PROJECT_VERSION}" COMPILE_OPTIONS -O0)

set_target_properties(pumice PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS pumice COMPONENT tools)
