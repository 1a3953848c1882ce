find_package(CLI11 CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(pumice ${sources})
target_link_libraries(pumice PRIVATE
  pumiceVerify pumiceTarget pumiceHazards CLI11::CLI11 libzip::zip nlohmann_json::nlohmann_json)
# Parsing one command line gains nothing from optimisation, and CLI11 is slow to optimise.
set_source_files_properties(Command.cpp PROPERTIES
  COMPILE_DEFINITIONS PUMICE_VERSION="${PROJECT_VERSION}" COMPILE_OPTIONS -O0)

set_target_properties(pumice PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS pumice COMPONENT tools)
