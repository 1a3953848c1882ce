find_package(SPIRV-Tools CONFIG REQUIRED GLOBAL)
pumice_stage(Report LINK pumiceEmit pumiceImport pumicePartition nlohmann_json::nlohmann_json SPIRV-Tools)
pumice_embed(pumiceReport explorerFiles explorer/*)
