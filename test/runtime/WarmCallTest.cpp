#include "Example.h"
#include "VulkanSpy.h"

#include <catch2/catch_get_random_seed.hpp>
#include <malloc.h>

#include <atomic>
#include <future>
#include <random>

using namespace pumice;
using namespace pumice::test;

namespace {

thread_local size_t allocationCount = 0;
std::atomic<size_t> liveBytes = 0;

} // namespace

void *operator new(size_t size, const std::nothrow_t &) noexcept {
  void *memory = malloc(std::max<size_t>(size, 1));
  ++allocationCount;
  liveBytes += malloc_usable_size(memory);
  return memory;
}

void *operator new(size_t size) {
  void *memory = operator new(size, std::nothrow);
  return memory ? memory : throw std::bad_alloc();
}

// Not inlined, or GCC takes `free` for a mismatch with `new`.
[[gnu::noinline]] void operator delete(void *memory) noexcept {
  liveBytes -= malloc_usable_size(memory);
  free(memory);
}

void *operator new[](size_t size) { return operator new(size); }
void operator delete(void *memory, size_t) noexcept { operator delete(memory); }
void operator delete[](void *memory) noexcept { operator delete(memory); }
void operator delete[](void *memory, size_t) noexcept { operator delete(memory); }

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
  size_t allocationsBefore = allocationCount;
  large.run(instance);
  large.run(instance);
  small.run(instance);
  size_t allocations = allocationCount - allocationsBefore;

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
    size_t deviceBytes = 0;
    for (const auto &[handle, memory] : spy.memories)
      deviceBytes += memory.size;
    return std::tuple(liveBytes.load(), deviceBytes, spy.liveObjects);
  };
  auto early = footprintAfter(500);
  auto late = footprintAfter(10'000);
  CHECK(differences == 0);
  CHECK(early == late);
}

TEST_CASE("eight threads share one program", "[threads]") {
  for (const char *name : {"layers", "tally", "steps", "primitives"}) {
    Example example(name);
    runtime::Program program(example.path());
    std::array<std::future<bool>, 8> threads;
    for (std::future<bool> &thread : threads)
      thread = std::async(std::launch::async, [&] {
        return example.matches(program) && example.matches(program, {.poison = 1});
      });
    for (std::future<bool> &thread : threads)
      CHECK(thread.get());
  }
}

TEST_CASE("instances share the weights and outlive the program's handle", "[threads]") {
  Example example("layers");
  VulkanSpy spy;
  std::optional<runtime::Program> program(std::in_place, example.path(), spy.options());
  spy.calls.clear();
  runtime::Instance instance(*program);
  CHECK(spy.calls["vkCmdCopyBuffer"] == 0);
  CHECK(spy.calls["vkCreateComputePipelines"] == 0);

  cli::Call call(*program, example.inputs(0), "the call");
  program.reset();
  call.run(instance);
  CHECK(agree(cli::resultsOf(runtime::Program(example.path()), instance), example.expected(0)));
}
