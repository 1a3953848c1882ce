pumice_stage(Support LINK LLVMSupport)
