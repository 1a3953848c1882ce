pumice_stage(Emit LINK pumiceCpu pumicePartition)
