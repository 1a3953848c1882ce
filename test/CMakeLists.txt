pumice_add_subdirectories()
