pumice_stage(Fusion LINK pumicePartition pumiceCpu)
