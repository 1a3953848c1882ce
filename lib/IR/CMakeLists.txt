pumice_stage(IR LINK pumiceSymbolic)
