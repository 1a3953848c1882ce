#include "pumice/Report/DeviceWork.h"

#include "pumice/Emit/EmitProgram.h"
#include "pumice/Support/Text.h"
#include "pumice/Symbolic/Analysis.h"

namespace pumice {
namespace {

std::string layoutOf(const Storage &storage) {
  std::vector<std::string> parts;
  if (const std::optional<Texture> &texture = storage.texture)
    parts.push_back(concat(texture->extent[2] == 0 ? "2-D" : "3-D", " image"));
  if (!storage.order.empty())
    parts.push_back(concat("axis ", storage.order.back(), " packed"));
  return join(parts);
}

std::optional<NodeId> lastSourceOf(const Value &value) {
  return value.sources.empty() ? std::nullopt : std::optional(value.sources.back());
}

/// Where each scratch buffer and then each scratch image starts, laid end to end.
std::vector<std::optional<int64_t>> scratchStarts(const FusedGraph &fused) {
  std::vector<std::optional<int64_t>> starts;
  int64_t end = 0;
  auto add = [&](Home home, std::optional<int64_t> bytes) {
    starts.push_back(home == Home::Scratch && bytes ? std::optional(end) : std::nullopt);
    end += starts.back() ? bytes.value_or(0) : 0;
  };
  for (const Buffer &buffer : fused.buffers)
    add(buffer.home, buffer.size.constant());
  for (const Image &image : fused.images)
    add(fused.tensors.at(image.tensors[0]).home, image.bytes());
  return starts;
}

} // namespace

void DeviceWork::append(DeviceWork block) {
  for (DeviceKernel &kernel : block.kernels) {
    for (std::vector<size_t> *touched : {&kernel.reads, &kernel.writes})
      for (size_t &tensor : *touched)
        tensor += tensors.size();
    kernels.push_back(std::move(kernel));
  }
  for (DeviceTensor &tensor : block.tensors) {
    tensor.offset = tensor.offset && activationBytes
                        ? std::optional(*tensor.offset + *activationBytes)
                        : std::nullopt;
    tensors.push_back(std::move(tensor));
  }
  refusedFusions.insert(refusedFusions.end(), block.refusedFusions.begin(),
                        block.refusedFusions.end());
  algorithms.insert(algorithms.end(), block.algorithms.begin(), block.algorithms.end());
  keptInFp32.insert(keptInFp32.end(), block.keptInFp32.begin(), block.keptInFp32.end());
  activationBytes = activationBytes && block.activationBytes
                        ? std::optional(*activationBytes + *block.activationBytes)
                        : std::nullopt;
}

DeviceWork describeDeviceWork(const Graph &graph, const FusedGraph &fused, const Code &code) {
  static constexpr std::array kRoles = {"activation", "weight", "state", "input", "output"};
  DeviceWork work{.activationBytes = fused.activationBytes()};
  std::vector<std::optional<int64_t>> starts = scratchStarts(fused);
  std::map<ValueId, size_t> positions;
  for (const auto &[id, storage] : fused.tensors) {
    if (id == fused.status)
      continue;
    const Value &value = graph[id];
    bool planned = storage.texture || fused.buffers[storage.resource].size.constant();
    std::optional<int64_t> start =
        starts[storage.resource + (storage.texture ? fused.buffers.size() : 0)];
    positions[id] = work.tensors.size();
    work.tensors.push_back(
        {.name = value.name,
         .node = lastSourceOf(value),
         .role = kRoles[static_cast<size_t>(storage.home)],
         .dtype = storage.element,
         .shape = value.shape,
         .isTexture = storage.texture.has_value(),
         .layout = layoutOf(storage),
         .reason = storage.reason,
         .bytes = planned ? upperBound(storage.bytes) : std::nullopt,
         .offset = start ? std::optional(*start + storage.offset) : std::nullopt});
  }

  for (const Step &step : fused.steps) {
    for (size_t position : step.kernels) {
      const PlacedKernel &placed = fused.kernels[position];
      if (code.variants[position].empty() || typicalValue(placed.skipped) != 0)
        continue;
      const Variant &variant = code.variants[position][0];
      DeviceKernel kernel{.name = graph[placed.kernel.members.back()].name,
                          .kind = variant.schedule.description(),
                          .decision = variant.schedule.decision,
                          .nodes = nodesOf(graph, placed),
                          .glsl = code.shaders[variant.shader].glsl,
                          .spirv = code.shaders[variant.shader].spirv,
                          .isConversion = placed.isConversion()};
      for (const Operand &operand : placed.operands)
        if (operand.tensor != fused.status)
          (operand.writes ? kernel.writes : kernel.reads).push_back(positions.at(operand.tensor));
      work.kernels.insert(work.kernels.end(), placed.launches.size(), kernel);
    }
  }
  for (const Unfused &refusal : fused.refusedFusions)
    work.refusedFusions.push_back(
        {graph[refusal.producer].name, graph[refusal.consumer].name, refusal.reason});
  work.algorithms = fused.algorithms.chosen;
  for (const auto &[id, reason] : fused.keptInFp32)
    work.keptInFp32.push_back({graph[id].name, lastSourceOf(graph[id]), reason});
  return work;
}

} // namespace pumice
