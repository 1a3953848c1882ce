pumice_stage(Target LINK pumiceSupport pumiceFormat nlohmann_json::nlohmann_json)
# For the structure in which the runtime describes a device.
target_include_directories(pumiceTarget PRIVATE ${PROJECT_SOURCE_DIR}/runtime/include)
pumice_embed(pumiceTarget targetProfiles profiles/*.json)
pumice_embed(pumiceTarget planProfiles plans/*.json)
