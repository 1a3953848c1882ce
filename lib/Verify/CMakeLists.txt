pumice_stage(Verify LINK pumiceDriver pumiceRuntime)
