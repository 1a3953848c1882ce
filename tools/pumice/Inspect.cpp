#include "Command.h"
#include "FileClaims.h"
#include "PlanListing.h"
#include "ProgramJson.h"

#include "engine/Program.h"
#include "pumice/Hazards.h"
#include "pumice/Report/Wording.h"
#include "pumice/Support/Error.h"
#include "pumice/Support/OutputFile.h"
#include "pumice/pumice.hpp"

#include <llvm/Support/FileSystem.h>

namespace pumice::cli {
namespace {

using engine::list;
using engine::text;

void printSignature(const fb::EntryPoint &entryPoint) {
  engine::Signature signature(entryPoint, engine::baselineOf(entryPoint));
  printLine(1, "inputs");
  for (const pumice_port &port : signature.inputs())
    printLine(2, port.name, ": ", engine::describePort(port), port.baked ? " (baked in)" : "");
  printLine(1, "outputs");
  for (const pumice_port &port : signature.outputs())
    printLine(2, port.name, ": ", engine::describePort(port),
              port.key ? concat(", under the key ", printable(port.key)) : "");
}

void printNamed(const char *title, const engine::NamedTensorList *tensors) {
  if (!list(tensors).empty())
    printLine(0, title);
  for (const fb::NamedTensor *tensor : list(tensors))
    printLine(1, printable(text(tensor->name())), ": ",
              engine::describePort(engine::portOf(*tensor)));
}

void printOrigin(const fb::Program &program) {
  constexpr size_t kLongestShown = 80;
  std::string options;
  for (const flatbuffers::String *option : list(program.options()))
    options += " " + option->str();
  if (program.compiler_version())
    printLine(0, "lowered by Pumice ", printable(text(program.compiler_version())),
              options.empty() ? "" : " with", printable(options));
  if (!list(program.metadata()).empty())
    printLine(0, "metadata");
  for (const fb::Metadata *entry : list(program.metadata())) {
    std::string_view value = text(entry->value());
    printLine(1, printable(text(entry->key())), ": ",
              value.size() <= kLongestShown ? printable(value)
                                            : concat(value.size(), " bytes, which --json shows"));
  }
}

class Inspect : public Command {
public:
  void declare(Parameters &parameters) override {
    parameters.add(path_,
                   {.names = "PROGRAM", .help = "A file from `pumice lower`", .required = true});
    parameters.add(plan_, {"--plan", "Only this plan; baseline needs least", "NAME"});
    parameters.add(
        device_, {"--device", "Also say which plan this device would run, and why", "INDEX|NAME"});
    parameters.add(json_, {"--json", "Print JSON, without the steps"});
    parameters.add(checkBarriers_,
                   {.names = "--check-barriers",
                    .help = "Instead, prove for every size that a barrier separates each hazard"});
    parameters.add(spirvFolder_, {.names = "--spirv",
                                  .help = "Instead, write each kernel's SPIR-V to this folder",
                                  .value = "DIR"});
  }

  int run() override {
    if (device_ && (spirvFolder_ || checkBarriers_))
      fail(ErrorKind::Usage, "--device does not go with --spirv or --check-barriers");
    if (json_ && (plan_ || device_ || spirvFolder_ || checkBarriers_))
      fail(ErrorKind::Usage, "--json goes with no other flag");
    claimInput(path_);
    std::optional<engine::ProgramFile> file;
    try {
      file.emplace(path_);
    } catch (const runtime::Error &error) {
      fail(ErrorKind::BadInput, path_, ": ", error.what());
    }
    if (spirvFolder_)
      writeKernels(file->program(), *spirvFolder_);
    if (checkBarriers_)
      checkBarriers(file->program());
    if (json_)
      printLine(
          0, describeProgram(*file).dump(1, ' ', false, nlohmann::json::error_handler_t::replace));
    else if (!spirvFolder_ && !checkBarriers_)
      print(*file);
    return 0;
  }

private:
  bool isShown(const fb::Program &program, const fb::EntryPoint &entryPoint,
               const fb::Plan &plan) const {
    return !plan_ || &plan == &engine::planNamed(program, entryPoint, *plan_);
  }

  void print(const engine::ProgramFile &file) const {
    const fb::Program &program = file.program();
    std::shared_ptr<const engine::Device> device;
    if (device_)
      device = engine::openDevice(*device_, {});
    printLine(0, "format version ", file.header().version, ", ", file.header().fileSize,
              " bytes, for the target ", text(program.target()));
    printOrigin(program);
    printNamed("state", program.states());
    printNamed("replaceable weights", program.replaceable());
    for (const fb::EntryPoint *entryPoint : *program.entry_points()) {
      engine::PlanChoice choice(program, *entryPoint, device.get(), plan_.value_or(""));
      printLine(0, "entry point ", text(entryPoint->name()));
      printSignature(*entryPoint);
      for (uint32_t index = 0; index < entryPoint->plans()->size(); ++index) {
        const fb::Plan &plan = *entryPoint->plans()->Get(index);
        if (!isShown(program, *entryPoint, plan))
          continue;
        const char *reason = choice.verdicts()[index].reason;
        std::string verdict = reason ? concat(" is passed over: ", reason) : " runs";
        printLine(1, "plan ", text(plan.name()), device ? verdict : "");
        printPlan(plan, 2);
      }
    }
  }

  void writeKernels(const fb::Program &program, const std::string &folder) const {
    if (std::error_code error = llvm::sys::fs::create_directories(folder))
      fail(ErrorKind::BadInput, "cannot write '", folder, "': ", error.message());
    size_t index = 0;
    engine::forEachPlan(program, [&](const fb::EntryPoint &entryPoint, const fb::Plan &plan) {
      if (!isShown(program, entryPoint, plan))
        return;
      for (const fb::Kernel *kernel : list(plan.kernels())) {
        // Numbered, because a name comes from the model and may not be a safe file name.
        std::string path = concat(folder, "/", index++, ".spv");
        claimOutput(path, "a kernel");
        OutputFile file(path);
        file.write(std::as_bytes(std::span(kernel->spirv()->data(), kernel->spirv()->size())));
        file.commit();
        printLine(0, path, ": ", text(kernel->name()));
      }
    });
  }

  void checkBarriers(const fb::Program &program) const {
    size_t dispatches = 0, barriers = 0;
    engine::forEachPlan(program, [&](const fb::EntryPoint &entryPoint, const fb::Plan &plan) {
      if (!isShown(program, entryPoint, plan))
        return;
      hazards::Findings findings = hazards::check(entryPoint, plan);
      if (!findings.problems.empty())
        fail(ErrorKind::BadInput, path_, " is not safe to run, in the plan ", text(plan.name()),
             " of ", text(entryPoint.name()), ":\n  ", join(findings.problems, "\n  "),
             "\nIf `pumice lower` wrote this file, that is a bug in Pumice. Please report it.");
      dispatches += findings.dispatches;
      barriers += findings.barriers;
    });
    printLine(0, "No hazard at any size: ", dispatches, " dispatches, ", barriers, " barriers.");
  }

  std::string path_;
  std::optional<std::string> plan_;
  std::optional<std::string> device_;
  bool json_ = false;
  bool checkBarriers_ = false;
  std::optional<std::string> spirvFolder_;
};

const Registration<Inspect> kInspect({
    .name = "inspect",
    .summary = "Show a program's entry points, and each plan's requirements, memory and steps",
    .examples = "pumice inspect model.pumice\n"
                "pumice inspect model.pumice --device 0\n"
                "pumice inspect model.pumice --check-barriers",
});

} // namespace
} // namespace pumice::cli
