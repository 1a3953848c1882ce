pumice_stage(Algorithms LINK pumiceIR pumiceTarget)
