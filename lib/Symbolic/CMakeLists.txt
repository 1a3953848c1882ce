pumice_stage(Symbolic LINK pumiceSupport)
