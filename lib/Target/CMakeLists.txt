pumice_stage(Target LINK pumiceSupport pumiceFormat pumiceRuntime nlohmann_json::nlohmann_json)
pumice_embed(pumiceTarget targetProfiles profiles/*.json)
