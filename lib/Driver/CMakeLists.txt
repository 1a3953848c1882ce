pumice_stage(Driver LINK $<TARGET_NAME_IF_EXISTS:pumiceOps> pumiceEmit pumiceReport)
