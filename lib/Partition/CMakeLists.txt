pumice_stage(Partition LINK pumiceIR)
