#include "pumice/Codegen/Codegen.h"

#include "pumice/Support/Error.h"
#include "pumice/format/features.h"

#include <llvm/Support/Parallel.h>
#include <shaderc/shaderc.hpp>
#include <spirv-tools/optimizer.hpp>

#include <algorithm>
#include <cstring>

namespace pumice {

static bool needsVulkan13(const Shader &shader) {
  return shader.needs.features.contains(format::kCooperativeMatrix2);
}

static spv_target_env environmentOf(const Shader &shader) {
  return needsVulkan13(shader) ? SPV_ENV_VULKAN_1_3 : SPV_ENV_VULKAN_1_1;
}

static std::vector<uint32_t> declarationOf(std::string_view extension) {
  constexpr uint32_t kOpExtension = 10;
  std::vector<uint32_t> words(2 + extension.size() / sizeof(uint32_t));
  words[0] = static_cast<uint32_t>(words.size()) << 16 | kOpExtension;
  std::memcpy(&words[1], extension.data(), extension.size());
  return words;
}

/// glslang gives each temporary a named variable and a store, and loads and unpacks it at each use,
/// which is most of a long kernel. Drivers optimise anyway, so only that is undone, and only where
/// size may trouble them.
static void dropTemporaries(Shader &shader) {
  constexpr size_t kLargeModuleWords = 16 << 10;
  // The optimiser has a record of breaking cooperative matrices, whose kernels are short.
  if (shader.spirv.size() < kLargeModuleWords ||
      shader.needs.features.contains(format::kCooperativeMatrix))
    return;
  // The passes skip a module with an extension that they do not list. This one only sets modes of
  // arithmetic, of which they do none.
  std::vector<uint32_t> &words = shader.spirv;
  auto found = std::ranges::search(words, declarationOf("SPV_KHR_float_controls"));
  std::vector<uint32_t> hidden(found.begin(), found.end());
  std::ptrdiff_t place = hidden.empty() ? 0 : found.begin() - words.begin();
  words.erase(found.begin(), found.end());

  spvtools::Optimizer optimizer(environmentOf(shader));
  optimizer.RegisterPass(spvtools::CreateStripDebugInfoPass())
      .RegisterPass(spvtools::CreateLocalAccessChainConvertPass())
      .RegisterPass(spvtools::CreateLocalSingleBlockLoadStoreElimPass())
      .RegisterPass(spvtools::CreateLocalSingleStoreElimPass())
      .RegisterPass(spvtools::CreateRedundancyEliminationPass())
      .RegisterPass(spvtools::CreateAggressiveDCEPass(/*preserve_interface=*/true));
  spvtools::OptimizerOptions options;
  options.set_run_validator(false);
  std::vector<uint32_t> smaller;
  if (optimizer.Run(words.data(), words.size(), &smaller, options))
    words = std::move(smaller);
  words.insert(words.begin() + place, hidden.begin(), hidden.end());
}

/// What `spirv-val` has against the module, if anything. Drivers do not check: an invalid module
/// may run on one of them and give other numbers on the next.
static std::string findInvalidity(const Shader &shader) {
  std::string complaint;
  spvtools::SpirvTools validator(environmentOf(shader));
  validator.SetMessageConsumer([&](spv_message_level_t, const char *, const spv_position_t &,
                                   const char *message) { complaint += concat(message, "\n"); });
  // Names that are friendly to read are most of the validator's time.
  spvtools::ValidatorOptions options;
  options.SetFriendlyNames(false);
  bool isValid = validator.Validate(shader.spirv.data(), shader.spirv.size(), options);
  return isValid ? "" : "its SPIR-V is not valid: " + complaint;
}

void compileShaders(std::span<Shader *const> shaders) {
  if (shaders.empty())
    return;
  std::map<std::string_view, Shader *> firstWithText;
  std::vector<Shader *> distinct;
  for (Shader *shader : shaders)
    if (firstWithText.emplace(shader->glsl, shader).second)
      distinct.push_back(shader);
  shaderc::Compiler compiler;
  std::vector<std::string> errors(distinct.size());
  llvm::parallelFor(0, distinct.size(), [&](size_t position) {
    Shader &shader = *distinct[position];
    // shaderc's own optimiser would be most of the time of lowering.
    shaderc::CompileOptions options;
    options.SetTargetEnvironment(shaderc_target_env_vulkan, needsVulkan13(shader)
                                                                ? shaderc_env_version_vulkan_1_3
                                                                : shaderc_env_version_vulkan_1_1);
    shaderc::SpvCompilationResult result =
        compiler.CompileGlslToSpv(shader.glsl, shaderc_compute_shader, "kernel", options);
    shader.spirv.assign(result.begin(), result.end());
    bool compiled = result.GetCompilationStatus() == shaderc_compilation_status_success;
    if (compiled)
      dropTemporaries(shader);
    std::string fault = compiled ? findInvalidity(shader) : result.GetErrorMessage();
    if (!compiled || !fault.empty())
      errors[position] = concat("a generated shader does not compile: ", fault, shader.glsl);
  });
  for (const std::string &error : errors)
    invariant(error.empty(), error);
  for (Shader *shader : shaders)
    shader->spirv = firstWithText.at(shader->glsl)->spirv;
}

} // namespace pumice
