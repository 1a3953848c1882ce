pumice_stage(Report LINK pumiceIR $<TARGET_NAME_IF_EXISTS:pumiceImport> pumicePartition nlohmann_json::nlohmann_json)
