#include "pumice/Partition/Partition.h"

#include <algorithm>
#include <unordered_map>

namespace pumice {
namespace {

class Partitioner {
public:
  explicit Partitioner(const Graph &graph) : graph_(graph), operands_(graph.values.size()) {
    std::vector<bool> constant = graph.constantValues();
    std::vector<bool> computed(graph.values.size());
    for (ValueId id : graph.liveValues()) {
      if (constant[id] || graph[id].isGiven())
        continue;
      computed[id] = true;
      order_.push_back(id);
      operands_[id] = graph.operandsOf(id);
      std::erase_if(operands_[id], [&](ValueId operand) { return !computed[operand]; });
    }
  }

  /// Each value goes in the earliest region that it can, which no other choice can better.
  std::vector<Region> startingOn(bool cpu) const {
    std::vector<Region> regions;
    std::vector<size_t> regionOf(graph_.values.size());
    auto isCpu = [&](size_t region) { return (region % 2 == 0) == cpu; };
    for (ValueId id : order_) {
      size_t &region = regionOf[id];
      for (ValueId operand : operands_[id])
        region = std::max(region, regionOf[operand]);
      if (!isRead(id) && isCpu(region) != graph_[id].onCpu)
        ++region;
      while (regions.size() <= region)
        regions.push_back({.onCpu = isCpu(regions.size())});
      regions[region].values.push_back(id);
    }
    return regions;
  }

  /// A read ends a submission, so reads are put off until nothing else is ready.
  void postponeReads(Region &region) const {
    std::unordered_map<ValueId, size_t> phases;
    for (ValueId id : region.values) {
      size_t phase = 0;
      for (ValueId operand : operands_[id])
        if (auto found = phases.find(operand); found != phases.end())
          phase = std::max(phase, found->second);
      phases[id] = phase + ((phase % 2 == 1) == isRead(id) ? 0 : 1);
    }
    std::ranges::stable_sort(region.values, {}, [&](ValueId id) { return phases[id]; });
  }

  void findCrossings(std::vector<Region> &regions) const {
    std::vector<bool> crossed(graph_.values.size());
    for (Region &region : regions) {
      for (ValueId id : region.values) {
        for (ValueId operand : operands_[id]) {
          const Value &value = graph_[operand];
          if (isRead(id) || isRead(operand) || value.onCpu == region.onCpu || crossed[operand])
            continue;
          crossed[operand] = true;
          region.crossing.push_back(operand);
          region.crossingBytes += product(value.shape) * byteSize(value.dtype);
        }
      }
    }
  }

private:
  /// Control flow, like a read, belongs to no side.
  bool isRead(ValueId id) const { return graph_[id].isHostStep(); }

  const Graph &graph_;
  std::vector<ValueId> order_;
  std::vector<std::vector<ValueId>> operands_;
};

} // namespace

std::vector<Region> partition(const Graph &graph) {
  Partitioner partitioner(graph);
  std::vector<Region> regions = partitioner.startingOn(true);
  if (std::vector<Region> other = partitioner.startingOn(false); other.size() < regions.size())
    regions = std::move(other);
  for (Region &region : regions)
    partitioner.postponeReads(region);
  partitioner.findCrossings(regions);
  return regions;
}

} // namespace pumice
