# libpumice_executorch: the backend that runs Pumice's part of a .pte file, with the runtime in it.
option(PUMICE_BUILD_DELEGATE "Build the ExecuTorch delegate, or fail without ExecuTorch" OFF)
# The Python package takes it along wherever ExecuTorch is found.
if(NOT PUMICE_BUILD_DELEGATE AND NOT (PUMICE_BUILD_PYTHON AND PUMICE_BUILD_COMPILER))
  return()
endif()

find_package(executorch 1.5.1...<1.6 CONFIG QUIET)
if(NOT TARGET executorch::runtime)
  set(severity STATUS)
  if(PUMICE_BUILD_DELEGATE)
    set(severity FATAL_ERROR)
  endif()
  message(${severity} "The ExecuTorch delegate is not built. It needs CMake 3.28, and "
    "executorch_ROOT set to the folder of the executorch package: 1.5, from 1.5.1 on.")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(pumice_executorch SHARED ${sources})
add_library(pumice::executorch ALIAS pumice_executorch)
target_link_libraries(pumice_executorch PRIVATE pumice::static executorch::runtime)
# ExecuTorch is built without type information, so a class derived from one of its own has none.
target_compile_options(pumice_executorch PRIVATE -fno-rtti)
target_link_options(pumice_executorch
  PRIVATE LINKER:--gc-sections LINKER:--exclude-libs,ALL
  # It registers itself when loaded and nothing calls it, so the linker would leave it out.
  INTERFACE LINKER:--push-state,--no-as-needed,$<TARGET_FILE:pumice::executorch>,--pop-state)
set_target_properties(pumice_executorch PROPERTIES EXPORT_NAME executorch)

include(GNUInstallDirs)
install(TARGETS pumice_executorch EXPORT pumice_executorch-config COMPONENT delegate)
install(EXPORT pumice_executorch-config NAMESPACE pumice::
  DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/pumice_executorch COMPONENT delegate)
