pumice_stage(Driver LINK pumiceOps pumiceOnnx pumiceTransforms pumiceEmit pumiceReport)
