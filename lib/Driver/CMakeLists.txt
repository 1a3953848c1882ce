pumice_stage(Driver LINK pumiceOps pumiceTransforms pumiceEmit pumiceReport)
