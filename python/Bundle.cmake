# Runs at installation. Copies `command`, `module`, their libraries and the Vulkan `loader` into
# the package, and makes each look for libraries there alone.
function(bundle file folder)
  cmake_path(GET file FILENAME name)
  set(destination ${CMAKE_INSTALL_PREFIX}/pumice/${folder})
  file(MAKE_DIRECTORY ${destination})
  file(COPY_FILE ${file} ${destination}/${name})
  file(CHMOD ${destination}/${name} PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
  file(RELATIVE_PATH libraries ${destination} ${CMAKE_INSTALL_PREFIX}/pumice/lib)
  execute_process(COMMAND ${strip} --strip-unneeded ${destination}/${name}
    COMMAND_ERROR_IS_FATAL ANY)
  execute_process(COMMAND ${patchelf} --set-rpath "$ORIGIN/${libraries}" ${destination}/${name}
    COMMAND_ERROR_IS_FATAL ANY)
endfunction()

file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${command} RESOLVED_DEPENDENCIES_VAR libraries
  PRE_EXCLUDE_REGEXES "^(ld-linux.*|lib(c|m|dl|rt|pthread))\\.so")
if(loader)
  list(APPEND libraries ${loader})
endif()

bundle(${command} bin)
bundle(${module} .)
if(delegate)
  bundle(${delegate} executorch)
endif()
foreach(library IN LISTS libraries)
  bundle(${library} lib)
endforeach()
