#include "pumice/Partition/Partition.h"
#include "pumice/IR/Builder.h"

#include <catch2/catch_test_macros.hpp>

#include <algorithm>
#include <map>
#include <random>

namespace pumice {
namespace {

/// Builds sums of tensors of 8 floats.
struct SumGraph {
  Module module;
  Graph &graph = module.entry();
  Builder builder{module, graph};
  Tensor input = builder.input("x", DType::F32, {8});

  Tensor add(const std::vector<Tensor> &terms, bool onCpu, Expr addend = 1) {
    Tensor sum = builder.map({8}, DType::F32, [&](const Index &at) {
      Scalar total = Scalar::of(addend, DType::F32);
      for (const Tensor &term : terms)
        total = total + term(at);
      return total;
    });
    graph[sum.id()].onCpu = onCpu;
    graph.outputs.push_back({.tensor = sum.id()});
    return sum;
  }
};

void addRandomValues(SumGraph &sums, std::mt19937 &random, size_t count) {
  std::vector<Tensor> tensors = {sums.input};
  auto anyTensor = [&] { return tensors[random() % tensors.size()]; };
  uint32_t rejectedPercent = random() % 101;
  for (size_t i = 0; i < count; ++i) {
    Expr addend = random() % 6 == 0 ? sums.builder.read(anyTensor()({0})) : 1;
    std::vector<Tensor> terms = {anyTensor()};
    while (random() % 3 == 0)
      terms.push_back(anyTensor());
    tensors.push_back(sums.add(terms, random() % 100 < rejectedPercent, addend));
  }
}

using Reach = std::vector<std::vector<bool>>;

/// Whether each region depends, directly or not, on each other one.
Reach dependencies(const Graph &graph, const std::vector<Region> &regions) {
  std::map<ValueId, size_t> regionOf;
  Reach reach(regions.size(), std::vector<bool>(regions.size()));
  for (size_t region = 0; region < regions.size(); ++region) {
    for (ValueId id : regions[region].values) {
      for (ValueId operand : graph.operandsOf(id)) {
        if (graph[operand].is<prim::Input>())
          continue;
        // Operands were placed before their users, so there is no cycle.
        REQUIRE(regionOf.contains(operand));
        size_t earlier = regionOf[operand];
        reach[region][earlier] = true;
        for (size_t other = 0; other < earlier; ++other)
          reach[region][other] = reach[region][other] || reach[earlier][other];
      }
      REQUIRE(regionOf.emplace(id, region).second);
    }
  }
  REQUIRE(regionOf.size() == graph.values.size() - 1);
  return reach;
}

/// Tries every order of the values.
size_t fewestRegions(const Graph &graph, uint32_t done, std::optional<bool> side,
                     std::map<std::pair<uint32_t, std::optional<bool>>, size_t> &known) {
  if (auto found = known.find({done, side}); found != known.end())
    return found->second;
  std::optional<size_t> fewest;
  auto isDone = [&](ValueId id) { return (done >> id & 1) != 0; };
  for (ValueId id = 0; id < graph.values.size(); ++id) {
    if (isDone(id) || !std::ranges::all_of(graph.operandsOf(id), isDone))
      continue;
    std::optional<bool> next = graph[id].is<prim::Read>() ? side : graph[id].onCpu;
    size_t count = fewestRegions(graph, done | 1U << id, next, known) + (next != side ? 1 : 0);
    fewest = std::min(fewest.value_or(count), count);
  }
  return known[{done, side}] = fewest.value_or(0);
}

TEST_CASE("partitions of random graphs are acyclic, and no two on one side could merge",
          "[partition]") {
  std::mt19937 random(1);
  for (int trial = 0; trial < 500; ++trial) {
    CAPTURE(trial);
    SumGraph sums;
    addRandomValues(sums, random, 1 + random() % 40);
    std::vector<Region> regions = partition(sums.graph);
    Reach reach = dependencies(sums.graph, regions);

    for (size_t later = 0; later < regions.size(); ++later) {
      for (ValueId id : regions[later].values)
        REQUIRE((sums.graph[id].is<prim::Read>() || sums.graph[id].onCpu == regions[later].onCpu));
      for (size_t earlier = 0; earlier < later; ++earlier) {
        bool mergeMakesCycle = false;
        for (size_t between = earlier + 1; between < later; ++between)
          mergeMakesCycle = mergeMakesCycle || (reach[later][between] && reach[between][earlier]);
        REQUIRE((regions[earlier].onCpu != regions[later].onCpu || mergeMakesCycle));
      }
    }
  }
}

TEST_CASE("no order of a small graph has fewer partitions", "[partition]") {
  std::mt19937 random(2);
  for (int trial = 0; trial < 300; ++trial) {
    CAPTURE(trial);
    SumGraph sums;
    addRandomValues(sums, random, 1 + random() % 8);
    std::map<std::pair<uint32_t, std::optional<bool>>, size_t> known;
    REQUIRE(partition(sums.graph).size() == fewestRegions(sums.graph, 1, std::nullopt, known));
  }
}

TEST_CASE("a tensor crosses once, however many regions load it", "[partition]") {
  SumGraph sums;
  Tensor first = sums.add({sums.input}, false);
  Tensor second = sums.add({first}, true);
  Tensor third = sums.add({second, first}, false);
  sums.add({third, first}, true);

  std::vector<Region> regions = partition(sums.graph);
  REQUIRE(regions.size() == 4);
  CHECK(regions[0].crossing.empty());
  CHECK(regions[1].crossing == std::vector{first.id()});
  CHECK(regions[2].crossing == std::vector{second.id()});
  CHECK(regions[3].crossing == std::vector{third.id()});
  CHECK(regions[3].crossingBytes.constant() == 32);
}

TEST_CASE("reads wait until nothing else is ready", "[partition]") {
  SumGraph sums;
  Tensor first = sums.add({sums.input}, false);
  Tensor waiting = sums.add({first}, false, sums.builder.read(first({0})));
  Tensor independent = sums.add({first}, false);

  std::vector<Region> regions = partition(sums.graph);
  REQUIRE(regions.size() == 1);
  ValueId read = waiting.id() - 1;
  CHECK(regions[0].values == std::vector{first.id(), independent.id(), read, waiting.id()});
}

} // namespace
} // namespace pumice
