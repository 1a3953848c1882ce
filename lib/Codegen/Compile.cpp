#include "pumice/Codegen/Codegen.h"

#include "pumice/Support/Error.h"
#include "pumice/format/features.h"

#include <llvm/Support/Parallel.h>
#include <shaderc/shaderc.hpp>
#include <spirv-tools/libspirv.hpp>

namespace pumice {

static bool needsVulkan13(const Shader &shader) {
  return shader.features.contains(format::kCooperativeMatrix2);
}

/// What `spirv-val` has against the module, if anything. Drivers do not check: an invalid module
/// may run on one of them and give other numbers on the next.
static std::string findInvalidity(const Shader &shader) {
  std::string complaint;
  spvtools::SpirvTools validator(needsVulkan13(shader) ? SPV_ENV_VULKAN_1_3 : SPV_ENV_VULKAN_1_1);
  validator.SetMessageConsumer([&](spv_message_level_t, const char *, const spv_position_t &,
                                   const char *message) { complaint += concat(message, "\n"); });
  // Names that are friendly to read are most of the validator's time.
  spvtools::ValidatorOptions options;
  options.SetFriendlyNames(false);
  bool isValid = validator.Validate(shader.spirv.data(), shader.spirv.size(), options);
  return isValid ? "" : "its SPIR-V is not valid: " + complaint;
}

void compileShaders(Code &code) {
  if (code.shaders.empty())
    return;
  shaderc::Compiler compiler;
  std::vector<std::string> errors(code.shaders.size());
  llvm::parallelFor(0, code.shaders.size(), [&](size_t position) {
    Shader &shader = code.shaders[position];
    // Drivers optimise anyway, and shaderc's own optimiser would be most of the time of lowering.
    shaderc::CompileOptions options;
    options.SetTargetEnvironment(shaderc_target_env_vulkan, needsVulkan13(shader)
                                                                ? shaderc_env_version_vulkan_1_3
                                                                : shaderc_env_version_vulkan_1_1);
    shaderc::SpvCompilationResult result =
        compiler.CompileGlslToSpv(shader.glsl, shaderc_compute_shader, "kernel", options);
    shader.spirv.assign(result.begin(), result.end());
    bool compiled = result.GetCompilationStatus() == shaderc_compilation_status_success;
    std::string fault = compiled ? findInvalidity(shader) : result.GetErrorMessage();
    if (!compiled || !fault.empty())
      errors[position] = concat("a generated shader does not compile: ", fault, shader.glsl);
  });
  for (const std::string &error : errors)
    invariant(error.empty(), error);
}

} // namespace pumice
