pumice_stage(Emit LINK pumiceCpu pumiceCodegen)
target_compile_definitions(pumiceEmit PRIVATE PUMICE_VERSION="${PROJECT_VERSION}")
