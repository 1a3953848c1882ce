// Many threads and programs on one device. ThreadSanitizer makes the most of these.
#include "Notebook.h"
#include "VulkanSpy.h"

#include <catch2/catch_get_random_seed.hpp>
#include <catch2/generators/catch_generators.hpp>

#include <algorithm>
#include <future>
#include <random>

using namespace pumice;
using namespace pumice::test;

namespace {

/// Runs `work` on several threads, and says whether each gave true.
bool holdsOnThreads(unsigned count, const std::function<bool(unsigned thread)> &work) {
  std::vector<std::future<bool>> threads;
  for (unsigned thread = 0; thread < count; ++thread)
    threads.push_back(std::async(std::launch::async, work, thread));
  return std::ranges::all_of(threads, [](std::future<bool> &thread) { return thread.get(); });
}

/// Where threads leave a tensor for each other.
class Mailbox {
public:
  explicit Mailbox(runtime::DeviceTensor first) : tensor_(std::move(first)) {}

  runtime::DeviceTensor trade(runtime::DeviceTensor tensor) {
    std::scoped_lock lock(mutex_);
    return std::exchange(tensor_, std::move(tensor));
  }

private:
  std::mutex mutex_;
  runtime::DeviceTensor tensor_;
};

} // namespace

TEST_CASE("eight threads share one program", "[threads]") {
  for (const Example &example : {Example("layers"), Example("tally"), Example("steps"),
                                 Example("primitives"), Example("notebook", 2)}) {
    runtime::Program program(example.path());
    CHECK(holdsOnThreads(8, [&](unsigned) {
      return example.matches(program) && example.matches(program, {.poison = 1});
    }));
  }
}

TEST_CASE("threads load, call and destroy programs, while the device comes and goes", "[threads]") {
  const std::vector<Example> examples = Example::all();
  CHECK(holdsOnThreads(4, [&](unsigned thread) {
    bool right = true;
    for (size_t index = thread; index < examples.size(); index += 4)
      right = right && examples[index].matches(runtime::Program(examples[index].path()));
    return right;
  }));
}

TEST_CASE("threads trade tensors between programs, and cancel calls on them", "[threads]") {
  Notebook notebook(GENERATE("notebook", "notebook-cpu"));
  const std::array programs = {runtime::Program(notebook.path()),
                               runtime::Program(notebook.path())};
  Mailbox mailbox(notebook.keptResult(runtime::Program(notebook.path())));
  CHECK(holdsOnThreads(4, [&, seed = Catch::getSeed()](unsigned thread) {
    std::minstd_rand random(seed + thread);
    runtime::Instance giver = notebook.pondering(programs[thread % 2]);
    runtime::Instance taker = notebook.pondering(programs[thread / 2], {.poison = 1});
    giver.keepOutput(0);
    bool right = true;
    for (int round = 0; round < 40 && right; ++round) {
      giver.run();
      runtime::DeviceTensor tensor = mailbox.trade(giver.outputTensor(0));
      taker.setInputTensor(0, tensor);
      taker.start();
      right = holds(floatsOf(readBack(tensor)), notebook.pondered);
      bool cancels = random() % 2 == 0;
      if (cancels)
        taker.cancel();
      pumice_status status = pumice_instance_wait(taker.get());
      right = right && (status == PUMICE_OK ? holds(taker.output(0), notebook.ponderedTwice)
                                            : cancels && status == PUMICE_ERROR_CANCELLED);
    }
    return right;
  }));
}

TEST_CASE("while weights are replaced, each call sees one whole set", "[threads]") {
  Notebook notebook(GENERATE("notebook", "notebook-cpu"));
  runtime::Program program(notebook.path());
  CHECK(holdsOnThreads(5, [&](unsigned thread) {
    runtime::Instance instance = notebook.pondering(program);
    bool right = true;
    for (int round = 0; round < 40; ++round) {
      if (thread < 2)
        program.setWeights(round % 2 == 0 ? notebook.otherWeights : notebook.firstWeights);
      thread % 2 == 0 ? (instance.start(), instance.wait()) : instance.run();
      right = right && (holds(instance.output(0), notebook.pondered) ||
                        holds(instance.output(0), notebook.ponderedOtherwise));
    }
    return right;
  }));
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
