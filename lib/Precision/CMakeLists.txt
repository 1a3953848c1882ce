pumice_stage(Precision LINK pumiceCpu)
# Its loop over every weight must vectorise in every build.
set_source_files_properties(Weights.cpp PROPERTIES COMPILE_OPTIONS -O3)
