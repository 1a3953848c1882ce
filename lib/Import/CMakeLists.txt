find_package(libzip CONFIG REQUIRED GLOBAL)
find_package(ZLIB REQUIRED GLOBAL)
pumice_stage(Import LINK pumiceIR libzip::zip ZLIB::ZLIB nlohmann_json::nlohmann_json)
target_include_directories(pumiceImport PRIVATE .)
