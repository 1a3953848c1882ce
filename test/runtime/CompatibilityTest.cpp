// What each format version has written opens, whole, in this runtime.
#include "Notebook.h"

#include <catch2/generators/catch_generators.hpp>
#include <catch2/generators/catch_generators_range.hpp>

using namespace pumice;
using namespace pumice::test;

TEST_CASE("programs and saved states of each version give PyTorch's results", "[compatibility]") {
  Example example = GENERATE(from_range(Example::all()));
  CAPTURE(example.path());
  for (const char *plan : {"", "baseline"}) {
    runtime::Program program(example.path(), {.plan = plan});
    CHECK(example.matches(program, {.poison = 1}));
    if (example.has("after0.state")) {
      runtime::Instance instance(program);
      instance.restoreState(example.bytes("after0.state"));
      CHECK(example.matches(program, instance, 1));
    }
  }
}

TEST_CASE("a state of version 2 is taken over by another program", "[compatibility]") {
  runtime::Program program(Notebook("notebook-cpu").path());
  runtime::Instance instance(program);
  Notebook saver;
  instance.adoptState(saver.afterFirstNote);
  std::vector<float> memory(6);
  instance.readState("memory", std::span(memory));
  // `note` gives twice its state.
  for (float &element : memory)
    element *= 2;
  const std::array<int64_t, 1> shape = {6};
  CHECK(holds(runtime::tensor(PUMICE_FLOAT32, shape, std::span(memory)), saver.notes[0].second));
}
