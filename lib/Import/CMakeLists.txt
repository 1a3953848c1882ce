find_package(libzip CONFIG REQUIRED GLOBAL)
pumice_stage(Import LINK pumiceIR libzip::zip nlohmann_json::nlohmann_json)
target_include_directories(pumiceImport PRIVATE .)
