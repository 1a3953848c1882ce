pumice_stage(Transforms LINK pumiceIR)
