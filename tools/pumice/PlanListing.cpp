#include "PlanListing.h"

#include "gpu/Requirements.h"
#include "program/Expressions.h"
#include "pumice/format/features.h"

namespace pumice::cli {
namespace {

using engine::list;
using engine::text;

class PlanListing {
public:
  PlanListing(const fb::Plan &plan, size_t depth) : plan_(plan), depth_(depth), constants_(plan) {}

  void print() {
    for (const fb::Guard *guard : list(plan_.guards()))
      printLine(depth_, "guard: ", text(guard->message()));
    printRequirements();
    printMemory();
    printLine(depth_, "steps (", list(plan_.kernels()).size(), " GPU kernels)");
    printSteps(plan_.steps(), depth_ + 1);
  }

private:
  void printRequirements() const {
    printLine(depth_, "requires");
    auto features = engine::requiredFeatures(plan_);
    printLine(depth_ + 1, !engine::usesGpu(plan_)                          ? "no GPU"
                          : features.contains(format::kCooperativeMatrix2) ? "Vulkan 1.3"
                                                                           : "Vulkan 1.1");
    for (const std::string &feature : features)
      printLine(depth_ + 1, feature);
    if (const fb::Requirements *requirements = plan_.requirements()) {
      for (const fb::MatrixShape *shape : list(requirements->matrix_shapes()))
        printLine(depth_ + 1, "matrices of ", shape->m(), "x", shape->n(), "x", shape->k());
      for (const fb::Limit *limit : list(requirements->limits()))
        printLine(depth_ + 1, text(limit->name()), " >= ", limit->at_least());
    }
  }

  void printMemory() const {
    printLine(depth_, "memory");
    for (const auto &[kind, total] : memoryOf(plan_))
      printLine(depth_ + 1, kind, ": ", total.count, ", of ", total.bytes, " bytes",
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
                text(plan_.kernels()->Get(dispatch->kernel())->name()), " on ", join(grid, "x"),
                " (", join(nodes), ")");
    }
  }

  void printSteps(const engine::Steps *steps, size_t depth) {
    auto name = [&](uint32_t tensor) { return text(plan_.host_tensors()->Get(tensor)->name()); };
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

  const fb::Plan &plan_;
  size_t depth_;
  engine::Expressions constants_;
  size_t dispatchCount_ = 0;
};

} // namespace

std::map<std::string, MemoryTotal> memoryOf(const fb::Plan &plan) {
  engine::Expressions constants(plan);
  std::map<std::string, MemoryTotal> totals;
  auto add = [&](const std::string &kind, std::optional<uint64_t> bytes) {
    totals[kind].bytes += bytes.value_or(0);
    totals[kind].count += 1;
    totals[kind].sizedAtCall += bytes ? 0 : 1;
  };
  constexpr std::array kUsages = {"scratch", "weight", "state", "input", "output"};
  for (const fb::Buffer *buffer : list(plan.buffers()))
    add(concat(kUsages[static_cast<size_t>(buffer->usage())], " buffers"),
        constants.valueOf(buffer->size()));
  for (const fb::Image *image : list(plan.images()))
    add(engine::isWeight(*image) ? "weight images" : "scratch images", engine::imageSize(*image));
  for (const fb::HostTensor *tensor : list(plan.host_tensors()))
    if (tensor->role() == fb::HostRole::State || tensor->role() == fb::HostRole::Constant)
      add(tensor->role() == fb::HostRole::State ? "host state" : "host constants",
          constants.byteSize(*tensor));
  return totals;
}

void printPlan(const fb::Plan &plan, size_t depth) { PlanListing(plan, depth).print(); }

} // namespace pumice::cli
