pumice_stage(Plan LINK pumicePartition pumiceCpu)
