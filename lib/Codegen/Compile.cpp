#include "pumice/Codegen/Codegen.h"

#include "pumice/Support/Error.h"

#include <llvm/Support/Parallel.h>
#include <shaderc/shaderc.hpp>

namespace pumice {

void compileShaders(Code &code) {
  if (code.shaders.empty())
    return;
  // Drivers optimise anyway, and shaderc's own optimiser would be most of the time of lowering.
  shaderc::CompileOptions options;
  options.SetTargetEnvironment(shaderc_target_env_vulkan, shaderc_env_version_vulkan_1_1);
  shaderc::Compiler compiler;
  std::vector<std::string> errors(code.shaders.size());
  llvm::parallelFor(0, code.shaders.size(), [&](size_t position) {
    Shader &shader = code.shaders[position];
    shaderc::SpvCompilationResult result =
        compiler.CompileGlslToSpv(shader.glsl, shaderc_compute_shader, "kernel", options);
    if (result.GetCompilationStatus() == shaderc_compilation_status_success)
      shader.spirv.assign(result.begin(), result.end());
    else
      errors[position] =
          concat("a generated shader does not compile: ", result.GetErrorMessage(), shader.glsl);
  });
  for (const std::string &error : errors)
    invariant(error.empty(), error);
}

} // namespace pumice
