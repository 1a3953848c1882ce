# libpumice, shared and static, with its headers and its CMake and pkg-config files.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# So that the linker can drop what the API never reaches, most of the allocator among it.
target_compile_options(pumiceRuntime PRIVATE -ffunction-sections -fdata-sections)

foreach(kind IN ITEMS shared static)
  string(TOUPPER ${kind} type)
  add_library(pumice_${kind} ${type}
    $<TARGET_OBJECTS:pumiceRuntime> $<TARGET_OBJECTS:pumiceCpuExecutor>)
  add_dependencies(pumice_${kind} pumiceRuntime)
  target_include_directories(pumice_${kind} INTERFACE
    $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
    $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_link_libraries(pumice_${kind} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
  set_target_properties(pumice_${kind} PROPERTIES OUTPUT_NAME pumice LINKER_LANGUAGE CXX)
endforeach()
set_target_properties(pumice_shared PROPERTIES EXPORT_NAME pumice SOVERSION 1)
set_target_properties(pumice_static PROPERTIES EXPORT_NAME static)
add_library(pumice::pumice ALIAS pumice_shared)
add_library(pumice::static ALIAS pumice_static)

# Hidden visibility leaves the standard library's templates exported, so the linker is told too.
if(APPLE)
  target_link_options(pumice_shared PRIVATE LINKER:-dead_strip LINKER:-exported_symbol,_pumice_*)
elseif(WIN32)
  # So that no library of MinGW's has to lie beside it.
  target_link_options(pumice_shared PRIVATE LINKER:--gc-sections -static)
elseif(ANDROID)
  # Since Android 15 a device may have pages of 16 KB.
  target_link_options(pumice_shared PRIVATE LINKER:--gc-sections LINKER:-z,max-page-size=16384
    LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/exports.map)
else()
  target_link_options(pumice_shared PRIVATE LINKER:--gc-sections
    LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/exports.map)
endif()

# A C program that links the static library needs the C++ library as well.
set(cxx_libraries ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES})
list(REMOVE_ITEM cxx_libraries ${CMAKE_C_IMPLICIT_LINK_LIBRARIES} gcc_s gcc)
list(REMOVE_DUPLICATES cxx_libraries)
target_link_libraries(pumice_static INTERFACE "$<$<LINK_LANGUAGE:C>:${cxx_libraries}>")
set(private_libraries ${cxx_libraries} ${CMAKE_DL_LIBS})
list(TRANSFORM private_libraries PREPEND -l REGEX "^[^-]")
list(JOIN private_libraries " " private_libraries)

file(RELATIVE_PATH headers_from_pkgconfig
  ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(${CMAKE_CURRENT_LIST_DIR}/pumice.pc.in pumice.pc @ONLY)
write_basic_package_version_file(pumice-config-version.cmake COMPATIBILITY AnyNewerVersion)

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/pumice)
install(TARGETS pumice_shared pumice_static EXPORT pumice-targets COMPONENT runtime)
install(DIRECTORY include/ TYPE INCLUDE COMPONENT runtime)
install(EXPORT pumice-targets NAMESPACE pumice:: DESTINATION ${package} COMPONENT runtime)
install(FILES ${CMAKE_CURRENT_LIST_DIR}/pumice-config.cmake
  ${CMAKE_CURRENT_BINARY_DIR}/pumice-config-version.cmake DESTINATION ${package} COMPONENT runtime)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/pumice.pc
  DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT runtime)
