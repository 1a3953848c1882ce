# Names everything that the compiler's build lacks in one message, before the first search fails.
block()
  set(missing "")
  find_package(LLVM 21.1 CONFIG QUIET GLOBAL)
  if(NOT LLVM_FOUND)
    list(APPEND missing "LLVM 21 (llvmdev)")
  endif()
  find_program(PUMICE_FLATC flatc)
  if(NOT PUMICE_FLATC)
    list(APPEND missing "flatc (flatbuffers)")
  endif()
  find_program(PUMICE_GLSLC glslc)
  if(NOT PUMICE_GLSLC)
    list(APPEND missing "glslc (shaderc)")
  endif()

  set(headers flatbuffers/flatbuffers.h xxhash.h vulkan/vulkan_core.h vma/vk_mem_alloc.h
    shaderc/shaderc.hpp spirv-tools/libspirv.hpp nlohmann/json.hpp zip.h zlib.h
    onnx/onnx_pb.h CLI/CLI.hpp)
  set(packages flatbuffers xxhash libvulkan-headers vulkan-memory-allocator
    shaderc spirv-tools nlohmann_json libzip zlib libonnx cli11)
  foreach(header package IN ZIP_LISTS headers packages)
    unset(folder)
    find_path(folder ${header} NO_CACHE)
    if(NOT folder)
      list(APPEND missing "${header} (${package})")
    endif()
  endforeach()

  if(missing)
    list(JOIN missing "\n  " missing)
    message(FATAL_ERROR "Pumice cannot be built without these (conda-forge's package in brackets):\n"
      "  ${missing}\n"
      "Install them, or put `tools/dev run` before the command: it creates an environment that "
      "has them all.")
  endif()
endblock()
