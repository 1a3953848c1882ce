#include "Example.h"
#include "Reseal.h"
#include "VulkanSpy.h"

#include "program/Schema.h"
#include "program/Upgrade.h"

using namespace pumice;
using namespace pumice::test;

namespace {

/// An example with its plan three times: one that no device can run, "fast" and "plain".
std::vector<std::byte> withThreePlans(const Example &example) {
  std::vector<std::byte> file = example.bytes();
  std::vector<std::byte> tables = engine::upgradeFromVersion1(tablesOf(file));
  flatbuffers::FlatBufferBuilder flat;
  flat.PreAlign(tables.size(), alignof(uint64_t));
  flat.PushBytes(reinterpret_cast<const uint8_t *>(tables.data()), tables.size());
  auto kept = [&]<class T>(const T *object) -> flatbuffers::Offset<T> {
    return object ? tables.data() + tables.size() - reinterpret_cast<const std::byte *>(object) : 0;
  };

  const fb::Program &program = *fb::GetProgram(tables.data());
  const fb::EntryPoint &entryPoint = *program.entry_points()->Get(0);
  const fb::Plan &plan = engine::baselineOf(entryPoint);
  auto copy = [&](const char *name, uint64_t sharedBytes) {
    std::vector limits = {fb::CreateLimitDirect(flat, "maxComputeSharedMemorySize", sharedBytes)};
    auto requirements = fb::CreateRequirementsDirect(flat, nullptr, &limits);
    return fb::CreatePlan(flat, flat.CreateString(name), requirements, plan.slot_count(), -1,
                          kept(plan.expressions()), kept(plan.guards()), kept(plan.host_tensors()),
                          kept(plan.buffers()), kept(plan.images()), kept(plan.kernels()),
                          kept(plan.uniforms()), kept(plan.failures()), kept(plan.steps()),
                          kept(plan.results()));
  };
  auto plans = flat.CreateVector({copy("vast", 1 << 30), copy("fast", 16384), copy("plain", 1)});
  auto entryPoints = flat.CreateVector(
      {fb::CreateEntryPoint(flat, kept(entryPoint.name()), kept(entryPoint.inputs()),
                            kept(entryPoint.outputs()), 0, 0, plans)});
  fb::FinishProgramBuffer(flat,
                          fb::CreateProgram(flat, 0, 0, 0, 0, entryPoints, kept(program.stores())));
  return withTables(file, std::as_bytes(std::span(flat.GetBufferPointer(), flat.GetSize())));
}

} // namespace

TEST_CASE("the first plan that the device can run is the only one built", "[plans]") {
  Example example("layers");
  std::vector<std::byte> bytes = withThreePlans(example);
  VulkanSpy spy;
  std::ignore = runtime::Program(example.path(), spy.options());
  size_t pipelines = std::exchange(spy.calls["vkCreateComputePipelines"], 0);

  runtime::Program program(bytes, spy.options());
  CHECK(spy.calls["vkCreateComputePipelines"] == pipelines);
  CHECK(std::string(program.chosenPlan().name) == "fast");
  REQUIRE(program.planCount() == 3);
  CHECK_THAT(program.plan(0).reason,
             Catch::Matchers::ContainsSubstring("lacks maxComputeSharedMemorySize of 1073741824"));
  CHECK(program.plan(1).reason == nullptr);
  CHECK(example.matches(program));
}

TEST_CASE("a plan can be asked for, and state passes between plans", "[plans]") {
  Example example("tally");
  std::vector<std::byte> bytes = withThreePlans(example);
  runtime::Program plain(bytes, {.plan = "baseline"});
  CHECK(std::string(plain.chosenPlan().name) == "plain");
  runtime::Instance first(plain);
  REQUIRE(example.matches(plain, first, 0));

  runtime::Program fast(bytes, {.plan = "fast"});
  runtime::Instance second(fast);
  second.restoreState(first.saveState());
  CHECK(example.matches(fast, second, 1));

  checkFails(PUMICE_ERROR_DEVICE, "for the plan 'vast'",
             [&] { runtime::Program(bytes, {.plan = "vast"}); });
  checkFails(PUMICE_ERROR_USAGE, "baseline, fast, plain, vast",
             [&] { runtime::Program(bytes, {.plan = "slow"}); });
}
