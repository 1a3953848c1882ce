pumice_stage(Driver LINK pumiceOps pumiceEmit pumiceReport)
