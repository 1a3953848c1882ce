pumice_stage(Emit LINK pumiceCpu pumiceCodegen)
