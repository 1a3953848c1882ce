pumice_stage(Ops LINK pumiceImport pumiceIR pumiceCpu nlohmann_json::nlohmann_json)
pumice_embed(pumiceOps decompositionLists Registry/decomposed.txt)
target_include_directories(pumiceOps PRIVATE .)

# Nothing refers to an operator's definition, so a linker would drop it from the archive.
target_link_libraries(pumiceOps INTERFACE $<TARGET_OBJECTS:pumiceOps>)
