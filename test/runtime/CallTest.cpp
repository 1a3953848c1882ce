// Calls that are started, cancelled, or leave their results on the device.
#include "Notebook.h"
#include "VulkanSpy.h"

#include "engine/Weights.h"

#include <catch2/generators/catch_generators.hpp>

#include <atomic>
#include <thread>

using namespace pumice;
using namespace pumice::test;

namespace {

void setInputs(const runtime::Program &program, runtime::Instance &instance, cli::Arrays &arrays) {
  size_t index = 0;
  for (auto &[name, array] : arrays) {
    instance.setInput(index, cli::valueFor(program.input(index), array).value());
    ++index;
  }
}

/// Makes the device seem busy for as long as `busy` holds.
void stallWhile(VulkanSpy &spy, const std::atomic<bool> &busy) {
  spy.fault = [&busy](const std::string &function) {
    if (busy && function == "vkGetFenceStatus")
      return VK_NOT_READY;
    return busy && function == "vkWaitForFences" ? VK_TIMEOUT : VK_SUCCESS;
  };
}

} // namespace

TEST_CASE("a started call returns before the device is done, with its inputs copied", "[calls]") {
  Example example("layers");
  VulkanSpy spy;
  std::atomic<bool> busy = false;
  stallWhile(spy, busy);
  runtime::Program program(example.path(), spy.options());
  runtime::Instance instance(program);
  checkFails(PUMICE_ERROR_USAGE, "no call has been started", [&] { instance.wait(); });

  cli::Arrays inputs = example.inputs(0);
  setInputs(program, instance, inputs);
  busy = true;
  instance.start();
  for (auto &[name, array] : inputs)
    std::ranges::fill(array.data, 0);
  CHECK_FALSE(instance.isDone());
  checkFails(PUMICE_ERROR_USAGE, "pumice_instance_wait", [&] { instance.output(0); });
  checkFails(PUMICE_ERROR_USAGE, "pumice_instance_wait", [&] { instance.run(); });
  busy = false;
  instance.wait();
  CHECK(agree(cli::resultsOf(program, instance), example.expected(0)));
}

TEST_CASE("a call is cancelled while the device works, and the next one is right", "[calls]") {
  Example example("layers");
  VulkanSpy spy;
  std::atomic<bool> busy = false;
  stallWhile(spy, busy);
  runtime::Program program(example.path(), spy.options());
  auto whileBusy = [](void *flag) { return *static_cast<std::atomic<bool> *>(flag) ? 1 : 0; };
  runtime::Instance instance(program, {.should_cancel = whileBusy, .user_data = &busy});
  cli::Arrays inputs = example.inputs(1);
  setInputs(program, instance, inputs);

  busy = true;
  SECTION("by the callback") {
    checkFails(PUMICE_ERROR_CANCELLED, "cancelled", [&] { instance.run(); });
  }
  SECTION("from another thread") {
    instance.start();
    instance.cancel();
    while (!instance.isDone()) {
    }
    checkFails(PUMICE_ERROR_CANCELLED, "cancelled", [&] { instance.wait(); });
  }
  busy = false;
  instance.cancel();
  CHECK(example.matches(program, instance, 0));
}

TEST_CASE("a tensor lasts for as long as a cancelled call's work reads it", "[calls]") {
  Notebook notebook;
  VulkanSpy spy;
  std::atomic<bool> busy = false;
  stallWhile(spy, busy);
  runtime::Program program(notebook.path(), spy.options());
  std::optional<runtime::DeviceTensor> tensor = notebook.keptResult(program);
  auto whileBusy = [](void *flag) { return *static_cast<std::atomic<bool> *>(flag) ? 1 : 0; };
  runtime::Instance instance =
      notebook.pondering(program, {.should_cancel = whileBusy, .user_data = &busy});
  instance.setInputTensor(0, *tensor);
  instance.run();

  busy = true;
  checkFails(PUMICE_ERROR_CANCELLED, "cancelled", [&] { instance.run(); });
  size_t freedBefore = spy.calls["vkDestroyBuffer"];
  tensor.reset();
  instance.setInput(0, floatsOf(notebook.rows));
  CHECK(spy.calls["vkDestroyBuffer"] == freedBefore);
  busy = false;
  instance.run();
  CHECK(spy.calls["vkDestroyBuffer"] > freedBefore);
  CHECK(holds(instance.output(0), notebook.pondered));
}

TEST_CASE("an endless loop ends when it is cancelled or its instance is destroyed", "[calls]") {
  Notebook notebook(GENERATE("notebook", "notebook-cpu"));
  runtime::Program program(notebook.path());
  runtime::Instance instance = notebook.pondering(program);
  const int64_t forEver = INT64_MAX;
  for (int milliseconds : {0, 1, 5, 30}) {
    instance.setInput(1, roundsOf(forEver));
    instance.start();
    std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds));
    instance.cancel();
    checkFails(PUMICE_ERROR_CANCELLED, "cancelled", [&] { instance.wait(); });
    instance.setInput(1, roundsOf(Notebook::kRounds));
    instance.run();
    CHECK(holds(instance.output(0), notebook.pondered));
  }
  instance.setInput(1, roundsOf(forEver));
  instance.start();
}

TEST_CASE("a call that waits for new weights can be cancelled", "[calls]") {
  engine::WeightsLock weights;
  engine::Cancellation cancellation(pumice_instance_options{});
  std::unique_lock change = weights.forChange();
  cancellation.request();
  checkFails(PUMICE_ERROR_CANCELLED, "cancelled", [&] { weights.forCall(cancellation); });
  change.unlock();
  CHECK(weights.forChange().owns_lock());
}

TEST_CASE("kept outputs outlive later calls and their program", "[calls]") {
  Example example(GENERATE("layers", "pictures", "steps", "primitives"));
  std::vector<std::map<std::string, runtime::DeviceTensor>> calls(example.callCount());
  {
    runtime::Program program(example.path());
    runtime::Instance instance(program, {.poison = 1});
    for (size_t call = 0; call < calls.size(); ++call) {
      for (size_t index = 0; index < program.outputCount(); ++index)
        if (program.output(index).kind == PUMICE_TENSOR)
          instance.keepOutput(index);
      cli::Call inputs(program, example.inputs(call), "the call");
      inputs.run(instance);
      for (size_t index = 0; index < program.outputCount(); ++index)
        if (program.output(index).kind == PUMICE_TENSOR)
          calls[call].emplace(program.output(index).name, instance.outputTensor(index));
    }
  }
  for (size_t call = 0; call < calls.size(); ++call) {
    cli::Arrays expected = example.expected(call);
    cli::Arrays actual = expected;
    REQUIRE_FALSE(calls[call].empty());
    for (const auto &[name, tensor] : calls[call])
      actual[name] = readBack(tensor);
    CHECK(agree(actual, expected));
  }
}

TEST_CASE("a tensor passes between programs on one device, and to no other", "[calls]") {
  Example example("steps");
  runtime::Program program(example.path());
  runtime::Instance giver(program);
  giver.keepOutput(1);
  cli::Call first(program, example.inputs(0), "the call");
  first.run(giver);
  checkFails(PUMICE_ERROR_USAGE, "not kept", [&] { giver.outputTensor(0); });
  runtime::DeviceTensor tensor = giver.outputTensor(1);

  runtime::Program loadedAgain(example.path());
  runtime::Instance taker(loadedAgain);
  cli::Arrays inputs = example.inputs(0);
  inputs["arr_0"] = readBack(tensor);
  cli::Arrays expected = resultsOfCall(loadedAgain, taker, inputs);
  taker.setInputTensor(0, tensor);
  taker.run();
  CHECK(agree(cli::resultsOf(loadedAgain, taker), expected));

  // Another loader gives another device.
  VulkanSpy spy;
  runtime::Instance stranger(runtime::Program(example.path(), spy.options()));
  checkFails(PUMICE_ERROR_INPUT, "another Vulkan device",
             [&] { stranger.setInputTensor(0, tensor); });
  checkFails(PUMICE_ERROR_INPUT, "is missing", [&] { stranger.run(); });
}
