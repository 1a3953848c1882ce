#include "pumice/Fusion/FusedGraph.h"

#include "pumice/Support/Text.h"

namespace pumice {
namespace {

std::string nameOf(const Graph &graph, ValueId id) { return "%" + graph[id].name; }

std::string describe(const Storage &storage) {
  static constexpr std::array kHomes = {"scratch", "weights", "state", "input", "output"};
  std::string place = concat("buffer ", storage.resource, " at ", storage.offset);
  if (storage.texture)
    place = concat("texture ", storage.resource, " of ", join(storage.texture->extent, "x"));
  return concat(kHomes[static_cast<size_t>(storage.home)], " ", storage.element, " order [",
                join(storage.order), "] ", place, " (", storage.reason, ")");
}

std::string describe(const Graph &graph, const PlacedKernel &placed) {
  const Kernel &kernel = placed.kernel;
  std::vector<std::string> members, reads, writes;
  members.reserve(kernel.members.size());
  for (ValueId member : kernel.members)
    members.push_back(nameOf(graph, member));
  for (const Operand &operand : placed.operands)
    (operand.writes ? writes : reads).push_back(nameOf(graph, operand.tensor));
  std::string text = placed.launches[0].barrierBefore ? "    barrier\n" : "";
  text += concat("    ", kernel.kind, " ", join(members, " "), " reads(", join(reads), ") writes(",
                 join(writes), ") bindings ", placed.launches[0].bindings.size());
  if (placed.launches.size() > 1)
    text += concat(" windows ", placed.launches.size());
  if (placed.fewRows)
    text += concat(" absorbs ", placed.fewRows->members.size() - kernel.members.size());
  if (placed.skipped != 0)
    text += concat(" skipped if ", placed.skipped);
  return text + "\n";
}

} // namespace

std::string toString(const FusedGraph &fused, const Graph &graph) {
  static constexpr std::array kSteps = {"upload", "segment", "download", "host"};
  std::string text = "kernels {\n";
  for (const auto &[id, storage] : fused.tensors)
    text += concat("  tensor ", nameOf(graph, id), graph[id].shape, ": ", describe(storage), "\n");
  for (size_t position = 0; position < fused.buffers.size(); ++position)
    text += concat("  buffer ", position, ": ", fused.buffers[position].size, " bytes\n");
  for (const Step &step : fused.steps) {
    text += concat("  ", kSteps[static_cast<size_t>(step.kind)],
                   step.kind == Step::Kind::Segment ? "" : " " + nameOf(graph, step.value), "\n");
    for (size_t position : step.kernels)
      text += describe(graph, fused.kernels[position]);
  }
  for (const Unfused &refusal : fused.refusedFusions)
    text += concat("  unfused ", nameOf(graph, refusal.consumer), " from ",
                   nameOf(graph, refusal.producer), ": ", refusal.reason, "\n");
  return text + "}\n";
}

} // namespace pumice
