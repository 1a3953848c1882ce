#include "Interposer.h"
#include "Models.h"

#include <catch2/generators/catch_generators.hpp>

#include <algorithm>

using namespace pumice;
using namespace pumice::test;

namespace {

/// Workgroups, which stand for time here: the clock below gives each a microsecond.
uint64_t workgroupsSinceSubmit = 0;
std::vector<uint64_t> submitted;
size_t bufferCopies = 0;

void useClockOfWorkgroups() {
  submitted.clear();
  REPLACE(CmdDispatch, [](VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z) {
    workgroupsSinceSubmit += uint64_t{x} * y * z;
    ORIGINAL(CmdDispatch)(commands, x, y, z);
  });
  REPLACE(GetPhysicalDeviceProperties2,
          [](VkPhysicalDevice device, VkPhysicalDeviceProperties2 *properties) {
            ORIGINAL(GetPhysicalDeviceProperties2)(device, properties);
            properties->properties.limits.timestampPeriod = 1000;
          });
  REPLACE(GetQueryPoolResults, [](VkDevice, VkQueryPool, uint32_t, uint32_t, size_t, void *data,
                                  VkDeviceSize, VkQueryResultFlags) {
    const std::array<uint64_t, 2> ticks = {
        0, submitted.emplace_back(std::exchange(workgroupsSinceSubmit, 0))};
    std::memcpy(data, ticks.data(), sizeof ticks);
    return VK_SUCCESS;
  });
}

void invertFrame(runtime::Instance &instance, int64_t width, int64_t height) {
  std::vector<uint8_t> rgb = randomBytes(3 * width * height);
  const std::array<int64_t, 4> shape = {1, height, width, 3};
  instance.setInput(0, runtime::tensor(PUMICE_UINT8, shape, std::span(rgb)));
  instance.run();
  std::ranges::transform(rgb, rgb.begin(), [](uint8_t byte) { return ~byte; });
  CHECK((elementsOf<uint8_t>(instance.output(0)) == rgb));
}

} // namespace

TEST_CASE("a long dispatch is cut to the budget, at every size", "[budget]") {
  Interposer loader;
  useClockOfWorkgroups();
  pumice_load_options options = loader.options();
  options.max_submission_microseconds = 100;
  runtime::Program program(lowered("invert"), options);
  runtime::Instance instance(program, {.poison = 1});
  for (int64_t side : {300, 300, 500}) {
    submitted.clear();
    invertFrame(instance, side, side);
    REQUIRE(submitted.size() > 1);
    CHECK(std::ranges::max(submitted) <= 100);
    CHECK(std::ranges::max(submitted) >= 50);
    CHECK(std::cmp_equal(std::lround(instance.longestSubmissionSeconds() * 1e6),
                         std::ranges::max(submitted)));
  }
}

TEST_CASE("a phone's target has a budget, and a call within it runs as recorded", "[budget]") {
  Interposer loader;
  useClockOfWorkgroups();
  pumice_load_options options = loader.options();
  auto measuredCalls = [&](const std::string &flags) {
    runtime::Program program(lowered("invert", flags), options);
    runtime::Instance instance(program);
    size_t count = 0;
    for (int call = 0; call < 2; ++call) {
      submitted.clear();
      invertFrame(instance, 8, 8);
      count += submitted.empty() ? 0 : 1;
    }
    return count;
  };
  CHECK(measuredCalls("") == 0);
  CHECK(measuredCalls("--target android") == 1);
}

TEST_CASE("the smallest budget changes no result", "[budget]") {
  Example example(GENERATE("layers", "pictures", "tally", "steps"));
  CHECK(example.matches(runtime::Program(example.path(), {.max_submission_microseconds = 1}),
                        {.poison = 1}));
}

TEST_CASE("on unified memory, weights and state need no staging", "[memory]") {
  Interposer loader;
  bufferCopies = 0;
  REPLACE(CmdCopyBuffer, [](VkCommandBuffer commands, VkBuffer from, VkBuffer to, uint32_t count,
                            const VkBufferCopy *regions) {
    ++bufferCopies;
    ORIGINAL(CmdCopyBuffer)(commands, from, to, count, regions);
  });
  static bool isDiscrete = false;
  isDiscrete = GENERATE(false, true);
  REPLACE(GetPhysicalDeviceProperties2,
          [](VkPhysicalDevice device, VkPhysicalDeviceProperties2 *properties) {
            ORIGINAL(GetPhysicalDeviceProperties2)(device, properties);
            properties->properties.deviceType = isDiscrete ? VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU
                                                           : VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU;
          });
  Example example("tally");
  runtime::Program program(example.path(), loader.options());
  runtime::Instance first(program), second(program);
  CHECK(example.matches(program, first, 0));
  second.restoreState(first.saveState());
  CHECK(example.matches(program, second, 1));
  CHECK((bufferCopies > 0) == isDiscrete);
}

// Release 1.4.341 of the layer signals a fence before it forgets the submission, and then follows
// that submission's command buffers, which may rightly be gone. Waiting for the queue outwaits it.
TEST_CASE("kernels stay in bounds under GPU-assisted validation", "[.gpu-assisted]") {
  Interposer loader;
  REPLACE(QueueSubmit, [](VkQueue queue, uint32_t count, const VkSubmitInfo *info, VkFence fence) {
    VkResult result = ORIGINAL(QueueSubmit)(queue, count, info, fence);
    return result != VK_SUCCESS ? result : ORIGINAL(QueueWaitIdle)(queue);
  });
  for (const char *target : {"generic", "android", "native"}) {
    std::string flags = concat("--precision fp16 --target ", target);
    CHECK(sharesEqually(runtime::Program(lowered("product", flags), loader.options())));
    runtime::Program program(lowered("invert", flags), loader.options());
    runtime::Instance instance(program, {.poison = 1});
    invertFrame(instance, 37, 11);
  }
  for (const char *name : {"layers", "pictures", "tally", "steps"})
    CHECK(Example(name).matches(runtime::Program(Example(name).path(), loader.options()),
                                {.poison = 1}));
}
