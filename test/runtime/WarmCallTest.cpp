#include "HostHeap.h"
#include "Notebook.h"
#include "VulkanSpy.h"

#include <catch2/catch_get_random_seed.hpp>

#include <random>

using namespace pumice;
using namespace pumice::test;

namespace {

struct Footprint {
  size_t hostBytes;
  size_t deviceBytes;
  int64_t objects;

  bool operator==(const Footprint &) const = default;
};

Footprint footprintUnder(const VulkanSpy &spy) {
  size_t deviceBytes = 0;
  for (const auto &[handle, memory] : spy.memories)
    deviceBytes += memory.size;
  return {HostHeap::liveBytes, deviceBytes, spy.liveObjects};
}

} // namespace

TEST_CASE("a warm call allocates nothing, records nothing and submits once", "[warm]") {
  Example example("layers");
  VulkanSpy spy;
  runtime::Program program(example.path(), spy.options());
  runtime::Instance instance(program);
  cli::Call large(program, example.inputs(0), "large");
  cli::Call small(program, example.inputs(2), "small");
  large.run(instance);
  small.run(instance);

  std::map<std::string, size_t> expected = spy.calls;
  size_t allocationsBefore = HostHeap::allocationCount;
  large.run(instance);
  large.run(instance);
  small.run(instance);
  size_t allocations = HostHeap::allocationCount - allocationsBefore;

  CHECK(allocations == 0);
  expected["vkQueueSubmit"] += 3;
  for (const char *waiting : {"vkWaitForFences", "vkGetFenceStatus"})
    expected[waiting] = spy.calls[waiting];
  CHECK(spy.calls == expected);
  CHECK(agree(cli::resultsOf(program, instance), example.expected(2)));
}

TEST_CASE("short submissions give the same results", "[warm]") {
  Example example("layers");
  VulkanSpy spy;
  runtime::Program program(example.path(), spy.options());
  runtime::Instance profiled(program, {.profile = 1});
  REQUIRE(example.matches(program, profiled, 0));
  size_t dispatches = profiled.timingCount();
  REQUIRE(dispatches > 2);

  runtime::Instance instance(program, {.max_dispatches_per_submission = 2});
  spy.calls.clear();
  CHECK(example.matches(program, instance, 0));
  CHECK(spy.calls["vkQueueSubmit"] == (dispatches + 1) / 2);
}

TEST_CASE("10,000 calls at random sizes leave memory flat and give equal bits", "[warm]") {
  Example example("layers");
  VulkanSpy spy;
  runtime::Program program(example.path(), spy.options());
  runtime::Instance instance(program);
  const cli::Arrays inputs = example.inputs(0);
  const int64_t most = inputs.begin()->second.shape[0];
  std::map<int64_t, cli::Arrays> firstResults;
  for (int64_t rows = 1; rows <= most; ++rows) {
    firstResults[rows] = resultsOfCall(program, instance, firstRows(inputs, rows));
    REQUIRE(agree(firstResults[rows], firstRows(example.expected(0), rows)));
  }

  std::minstd_rand random(Catch::getSeed());
  size_t differences = 0;
  auto footprintAfter = [&](int calls) {
    for (int call = 0; call < calls; ++call) {
      int64_t rows = std::uniform_int_distribution<int64_t>(1, most)(random);
      for (const auto &[name, array] : resultsOfCall(program, instance, firstRows(inputs, rows)))
        differences += array.data != firstResults[rows][name].data ? 1 : 0;
    }
    return footprintUnder(spy);
  };
  auto early = footprintAfter(500);
  auto late = footprintAfter(10'000);
  CHECK(differences == 0);
  CHECK(early == late);
}

TEST_CASE("so do 10,000 calls that loop, share state, are started or keep results", "[warm]") {
  Notebook notebook;
  VulkanSpy spy;
  runtime::Program program(notebook.path(), spy.options());
  runtime::Instance instance = notebook.pondering(program);
  const std::vector<std::byte> state = instance.saveState();
  const int64_t most = notebook.rows.shape[0];
  size_t wrong = 0;
  auto call = [&](int64_t count, bool isStarted, bool isKept, bool notesFirst) {
    cli::Arrays part = firstRows({{"x", notebook.rows}, {"y", notebook.pondered}}, count);
    if (notesFirst) {
      instance.select("note");
      instance.setInput(0, floatsOf(part["x"]));
      instance.run();
      instance.restoreState(state);
      instance.select("ponder");
    }
    instance.keepOutput(0, isKept);
    instance.setInput(0, floatsOf(part["x"]));
    isStarted ? (instance.start(), instance.wait()) : instance.run();
    cli::Array result =
        isKept ? readBack(instance.outputTensor(0)) : cli::arrayOf(instance.output(0));
    wrong += holds(floatsOf(result), part["y"]) ? 0 : 1;
  };

  std::minstd_rand random(Catch::getSeed());
  auto oneIn = [&](unsigned count) { return random() % count == 0; };
  auto footprintAfter = [&](int calls) {
    for (int index = 0; index < calls; ++index)
      call(std::uniform_int_distribution<int64_t>(1, most)(random), oneIn(4), oneIn(4), oneIn(8));
    // The caches are bounded, but hold whatever came last.
    for (int64_t count = most; count > 0; --count)
      call(count, true, false, true);
    return footprintUnder(spy);
  };
  call(most, true, true, true);
  auto early = footprintAfter(500);
  size_t compiled = spy.calls["vkCreateComputePipelines"];
  auto late = footprintAfter(10'000);
  CHECK(wrong == 0);
  CHECK(spy.calls["vkCreateComputePipelines"] == compiled);
  // A leak of one byte at each call would be ten times this.
  CHECK(late.hostBytes <= early.hostBytes + 1000);
  CHECK(late.deviceBytes == early.deviceBytes);
  CHECK(late.objects == early.objects);
}
