pumice_stage(Quantize LINK pumiceCpu)
# Its loops must vectorise in every build, and give the same levels on every machine.
set_source_files_properties(ExactWeights.cpp Lines.cpp Metric.cpp Pack.cpp PROPERTIES
  COMPILE_OPTIONS "-O3;-ffp-contract=off;-fno-math-errno;-fno-trapping-math")
