pumice_stage(Target LINK pumiceSupport pumiceFormat nlohmann_json::nlohmann_json
  $<TARGET_NAME_IF_EXISTS:pumiceRuntime>)
target_include_directories(pumiceTarget PRIVATE ${PROJECT_SOURCE_DIR}/runtime/include)
pumice_embed(pumiceTarget targetProfiles profiles/*.json)
