#include "RuntimeFlags.h"

#include "FileClaims.h"
#include "NamedArrays.h"
#include "gpu/PipelineCache.h"
#include "pumice/Support/Error.h"

#include <cstdio>
#include <filesystem>

namespace pumice::cli {
namespace {

/// An error is printed as the command ends.
void printMessage(void * /*userData*/, pumice_log_level level, const char *message) {
  if (level != PUMICE_LOG_ERROR)
    std::fprintf(stderr, "pumice: %s%s\n", level == PUMICE_LOG_WARNING ? "warning: " : "", message);
}

} // namespace

void RuntimeFlags::declare(Parameters &parameters) {
  parameters.add(path_,
                 {.names = "PROGRAM", .help = "A file from `pumice lower`", .required = true});
  parameters.add(entryPoint_,
                 {"--entry-point", "The one to call, in a program of several", "NAME"});
  parameters.add(plan_,
                 {"--plan",
                  "The plan to run, from `pumice inspect`; baseline needs least. By default, "
                  "the first that the device can run",
                  "NAME"});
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
  parameters.add(weights_,
                 {"--weights", "Sets replaceable weights from a safetensors or .npz file", "FILE"});
  parameters.add(verbose_, {"--verbose", "Prints the runtime's messages on standard error"});
  parameters.add(budget_,
                 {"--max-submission-us",
                  "Cut calls into submissions of about this many microseconds. By default, what "
                  "the target says",
                  "N"},
                 1, UINT32_MAX);
}

runtime::Program RuntimeFlags::load() const {
  if (!pipelineCache_.empty() && !engine::mayHoldPipelineCache(pipelineCache_))
    fail(ErrorKind::Usage, "--pipeline-cache names '", pipelineCache_,
         "', which is something else. Give it a file of its own.");
  claimInput(path_);
  if (verbose_)
    pumice_set_log_callback(printMessage, nullptr);
  if (!pipelineCache_.empty())
    claimOutput(pipelineCache_, "the pipeline cache");
  runtime::Program program(
      path_, {.device = device_.c_str(),
              .pipeline_cache = pipelineCache_.c_str(),
              .plan = plan_.c_str(),
              .max_submission_microseconds = static_cast<uint64_t>(budget_.value_or(0))});
  std::error_code ignored;
  if (program.device() && !pipelineCache_.empty() &&
      !std::filesystem::is_regular_file(pipelineCache_, ignored))
    fail(ErrorKind::BadInput, "cannot write the pipeline cache '", pipelineCache_,
         "'. Name a file in a folder that you can write to.");
  if (weights_) {
    NamedArrays weights(*weights_, program.replaceable());
    if (pumice_program_set_weights(program.get(), weights.values().data(),
                                   weights.values().size()) != PUMICE_OK)
      fail(ErrorKind::BadInput, *weights_, ": ", pumice_last_error());
  }
  return entryPoint_ ? program[*entryPoint_] : std::move(program);
}

void RuntimeFlags::requireEntryPoint(const runtime::Program &program,
                                     const std::string &otherWay) const {
  if (std::vector<std::string> names = program.entryPoints(); !entryPoint_ && names.size() > 1)
    fail(ErrorKind::Usage, path_, " has the entry points ", join(names),
         ". Name one with --entry-point", otherWay, ".");
}

pumice_instance_options RuntimeFlags::instanceOptions() const {
  return {.max_dispatches_per_submission = static_cast<uint32_t>(maxDispatches_.value_or(0))};
}

} // namespace pumice::cli
