find_library(PUMICE_SHADERC NAMES shaderc_combined shaderc_shared shaderc REQUIRED)
pumice_stage(Codegen LINK pumicePlan pumiceFormat ${PUMICE_SHADERC})
pumice_embed(pumiceCodegen glslFiles glsl/*.glsl)
