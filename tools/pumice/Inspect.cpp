#include "Command.h"
#include "pumice/format/features.h"

#include "gpu/Requirements.h"
#include "program/Expressions.h"
#include "program/ProgramFile.h"
#include "program/Signature.h"
#include "pumice/Hazards.h"
#include "pumice/Support/Error.h"
#include "pumice/Support/OutputFile.h"
#include "pumice/pumice.hpp"

#include <llvm/Support/FileSystem.h>

#include <cstdio>
#include <map>

namespace pumice::cli {
namespace {

using engine::list;
using engine::text;

template <class... Parts> void printLine(size_t depth, const Parts &...parts) {
  std::puts(concat(std::string(2 * depth, ' '), parts...).c_str());
}

class Listing {
public:
  explicit Listing(const engine::ProgramFile &file)
      : file_(file), program_(file.program()), constants_(program_) {}

  void print() {
    printLine(0, "format version ", file_.header().version, ", ", file_.header().fileSize,
              " bytes, for the target ", text(program_.target()));
    printSignature();
    printRequirements();
    printMemory();
    printLine(0, "steps (", list(program_.kernels()).size(), " GPU kernels)");
    printSteps(program_.steps(), 1);
  }

private:
  void printSignature() const {
    engine::Signature signature(program_);
    printLine(0, "inputs");
    for (const pumice_port &port : signature.inputs())
      printLine(1, port.name, ": ", engine::describePort(port), port.baked ? " (baked in)" : "");
    for (const fb::Guard *guard : list(program_.guards()))
      printLine(1, "guard: ", text(guard->message()));
    printLine(0, "outputs");
    for (const pumice_port &port : signature.outputs())
      printLine(1, port.name, ": ", engine::describePort(port));
  }

  void printRequirements() const {
    printLine(0, "requires");
    auto features = engine::requiredFeatures(program_);
    printLine(1, !engine::usesGpu(program_)                       ? "no GPU"
                 : features.contains(format::kCooperativeMatrix2) ? "Vulkan 1.3"
                                                                  : "Vulkan 1.1");
    for (const std::string &feature : features)
      printLine(1, feature);
    if (const fb::Requirements *requirements = program_.requirements()) {
      for (const fb::MatrixShape *shape : list(requirements->matrix_shapes()))
        printLine(1, "matrices of ", shape->m(), "x", shape->n(), "x", shape->k());
      for (const fb::Limit *limit : list(requirements->limits()))
        printLine(1, text(limit->name()), " >= ", limit->at_least());
    }
  }

  void printMemory() const {
    struct Total {
      uint64_t bytes = 0;
      size_t count = 0;
      size_t sizedAtCall = 0;
    };
    std::map<std::string, Total> totals;
    auto add = [&](const std::string &kind, std::optional<uint64_t> bytes) {
      totals[kind].bytes += bytes.value_or(0);
      totals[kind].count += 1;
      totals[kind].sizedAtCall += bytes ? 0 : 1;
    };
    constexpr std::array kUsages = {"scratch", "weight", "state", "input", "output"};
    for (const fb::Buffer *buffer : list(program_.buffers()))
      add(concat(kUsages[static_cast<size_t>(buffer->usage())], " buffers"),
          constants_.valueOf(buffer->size()));
    for (const fb::Image *image : list(program_.images()))
      add(image->data() ? "weight images" : "scratch images", engine::imageSize(*image));
    for (const fb::HostTensor *tensor : list(program_.host_tensors()))
      if (tensor->data())
        add(tensor->role() == fb::HostRole::State ? "host state" : "host constants",
            tensor->data()->size());

    printLine(0, "memory");
    for (const auto &[kind, total] : totals)
      printLine(1, kind, ": ", total.count, ", of ", total.bytes, " bytes",
                total.sizedAtCall > 0 ? concat(" and ", total.sizedAtCall, " sized at the call")
                                      : "");
  }

  void printSegment(const fb::Segment &segment, size_t depth) {
    printLine(depth, "gpu segment", segment.writes_state() ? ", writing state" : "");
    for (const fb::Dispatch *dispatch : list(segment.dispatches())) {
      std::vector<std::string> grid;
      for (uint32_t extent : *dispatch->grid())
        grid.push_back(
            constants_.isDynamic(extent) ? "?" : toString(constants_.valueOf(extent).value_or(0)));
      std::vector<const char *> nodes;
      for (const flatbuffers::String *node : list(dispatch->nodes()))
        nodes.push_back(node->c_str());
      if (dispatch->barrier_before())
        printLine(depth + 1, "barrier");
      printLine(depth + 1, dispatchCount_++, ": ",
                text(program_.kernels()->Get(dispatch->kernel())->name()), " on ", join(grid, "x"),
                " (", join(nodes), ")");
    }
  }

  void printSteps(const engine::Steps *steps, size_t depth) {
    auto name = [&](uint32_t tensor) { return text(program_.host_tensors()->Get(tensor)->name()); };
    for (const fb::Step *step : list(steps)) {
      if (const fb::Segment *segment = step->action_as_Segment()) {
        printSegment(*segment, depth);
      } else if (const fb::Transfer *transfer = step->action_as_Transfer()) {
        printLine(depth, transfer->to_device() ? "upload " : "download ", name(transfer->tensor()));
      } else if (const fb::CpuKernel *kernel = step->action_as_CpuKernel()) {
        printLine(depth, "cpu ", text(kernel->name()));
      } else if (const fb::Read *read = step->action_as_Read()) {
        printLine(depth, "read ", name(read->tensor()));
      } else if (const fb::Guard *guard = step->action_as_Guard()) {
        printLine(depth, "guard: ", text(guard->message()));
      } else if (const fb::HostCopy *copy = step->action_as_HostCopy()) {
        printLine(depth, "copy ", name(copy->source()), " to ", name(copy->destination()));
      } else {
        auto [first, second] = engine::nestedSteps(*step);
        printLine(depth, step->action_as_Loop() ? "while" : "if");
        printSteps(first, depth + 1);
        printLine(depth, step->action_as_Loop() ? "do" : "else");
        printSteps(second, depth + 1);
      }
    }
  }

  const engine::ProgramFile &file_;
  const fb::Program &program_;
  engine::Expressions constants_;
  size_t dispatchCount_ = 0;
};

void writeKernels(const fb::Program &program, const std::string &folder) {
  if (std::error_code error = llvm::sys::fs::create_directories(folder))
    fail(ErrorKind::BadInput, "cannot write '", folder, "': ", error.message());
  size_t index = 0;
  for (const fb::Kernel *kernel : list(program.kernels())) {
    // Numbered, because a name comes from the model and may not be a safe file name.
    std::string path = concat(folder, "/", index++, ".spv");
    OutputFile file(path);
    file.write(std::as_bytes(std::span(kernel->spirv()->data(), kernel->spirv()->size())));
    file.commit();
    printLine(0, path, ": ", text(kernel->name()));
  }
}

class Inspect : public Command {
public:
  void declare(Parameters &parameters) override {
    parameters.add(path_,
                   {.names = "PROGRAM", .help = "A file from `pumice lower`", .required = true});
    parameters.add(checkBarriers_,
                   {.names = "--check-barriers",
                    .help = "Instead, prove for every size that a barrier separates each hazard"});
    parameters.add(spirvFolder_, {.names = "--spirv",
                                  .help = "Instead, write each kernel's SPIR-V to this folder",
                                  .value = "DIR"});
  }

  int run() override {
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
    if (!spirvFolder_ && !checkBarriers_)
      Listing(*file).print();
    return 0;
  }

private:
  void checkBarriers(const fb::Program &program) const {
    hazards::Findings findings = hazards::check(program);
    if (!findings.problems.empty())
      fail(ErrorKind::BadInput, path_, " is not safe to run:\n  ", join(findings.problems, "\n  "),
           "\nIf `pumice lower` wrote this file, that is a bug in Pumice. Please report it.");
    printLine(0, "No hazard at any size: ", findings.dispatches, " dispatches, ", findings.barriers,
              " barriers.");
  }

  std::string path_;
  bool checkBarriers_ = false;
  std::optional<std::string> spirvFolder_;
};

const Registration<Inspect> kInspect({
    .name = "inspect",
    .summary = "Show a program's inputs, outputs, requirements, memory and steps",
    .examples = "pumice inspect model.pumice\n"
                "pumice inspect model.pumice --check-barriers",
});

} // namespace
} // namespace pumice::cli
