pumice_stage(Precision LINK pumiceCpu)
