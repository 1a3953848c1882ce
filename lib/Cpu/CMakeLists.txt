pumice_stage(Cpu LINK pumiceIR pumiceCpuExecutor)
