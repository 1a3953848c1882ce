find_library(PUMICE_SHADERC NAMES shaderc_combined shaderc_shared shaderc REQUIRED)
find_library(PUMICE_SPIRV_TOOLS SPIRV-Tools REQUIRED)
pumice_stage(Codegen LINK pumiceFusion pumiceFormat ${PUMICE_SHADERC} ${PUMICE_SPIRV_TOOLS})
pumice_embed(pumiceCodegen glslFiles glsl/*.glsl)
