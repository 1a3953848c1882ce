#include "RuntimeFlags.h"

#include "gpu/PipelineCache.h"
#include "pumice/Support/Error.h"

#include <filesystem>

namespace pumice::cli {

void RuntimeFlags::declare(Parameters &parameters) {
  parameters.add(path_,
                 {.names = "PROGRAM", .help = "A file from `pumice lower`", .required = true});
  parameters.add(device_, {.names = "--device",
                           .help = "The device's index or part of its name, from `pumice devices`",
                           .value = "INDEX|NAME"});
  parameters.add(pipelineCache_, {.names = "--pipeline-cache",
                                  .help = "Keep compiled pipelines here, to load faster next time",
                                  .value = "FILE"});
  parameters.add(maxDispatches_,
                 {.names = "--max-dispatches",
                  .help = "Submit at most this many at a time, so that a display stays alive",
                  .value = "N"},
                 1, UINT32_MAX);
}

runtime::Program RuntimeFlags::load() const {
  if (!pipelineCache_.empty() && !engine::mayHoldPipelineCache(pipelineCache_))
    fail(ErrorKind::Usage, "--pipeline-cache names '", pipelineCache_,
         "', which is something else. Give it a file of its own.");
  runtime::Program program(path_,
                           {.device = device_.c_str(), .pipeline_cache = pipelineCache_.c_str()});
  std::error_code ignored;
  if (program.device() && !pipelineCache_.empty() &&
      !std::filesystem::is_regular_file(pipelineCache_, ignored))
    fail(ErrorKind::BadInput, "cannot write the pipeline cache '", pipelineCache_,
         "'. Name a file in a folder that you can write to.");
  return program;
}

pumice_instance_options RuntimeFlags::instanceOptions() const {
  return {.max_dispatches_per_submission = static_cast<uint32_t>(maxDispatches_.value_or(0))};
}

} // namespace pumice::cli
