#include "Example.h"

#include <catch2/generators/catch_generators.hpp>

using namespace pumice;
using namespace pumice::test;

TEST_CASE("state can be reset, saved, and restored into another instance", "[state]") {
  Example example(GENERATE("tally", "primitives"));
  runtime::Program program(example.path());
  runtime::Instance instance(program);
  REQUIRE(example.matches(program, instance, 0));
  std::vector<std::byte> saved = instance.saveState();
  CHECK_FALSE(example.matches(program, instance, 0));

  instance.restoreState(saved);
  CHECK(example.matches(program, instance, 1));
  instance.resetState();
  CHECK(example.matches(program, instance, 0));

  runtime::Instance other(program);
  other.restoreState(saved);
  CHECK(example.matches(program, other, 1));
}

TEST_CASE("a bad saved state is refused and changes nothing", "[state]") {
  Example example("tally");
  runtime::Program program(example.path());
  runtime::Instance instance(program);
  std::vector<std::byte> saved = instance.saveState();
  REQUIRE(example.matches(program, instance, 0));

  std::string words;
  SECTION("cut") { saved.pop_back(), words = "damaged"; }
  SECTION("flipped") { saved.back() ^= std::byte{1}, words = "damaged"; }
  SECTION("newer") { saved[8] = std::byte{7}, words = "version 7, and this runtime reads up to"; }
  SECTION("a program") { saved = example.bytes(), words = "not a state"; }
  SECTION("another program's") {
    saved = runtime::Instance(runtime::Program(Example("primitives").path())).saveState();
    words = "another program";
  }
  checkFails(PUMICE_ERROR_FILE, words, [&] { instance.restoreState(saved); });
  CHECK(example.matches(program, instance, 1));
}

TEST_CASE("a refused call changes nothing", "[state]") {
  Example example("primitives");
  runtime::Program program(example.path());
  runtime::Instance instance(program);
  REQUIRE(example.matches(program, instance, 0));

  cli::Arrays mismatched = example.inputs(1);
  mismatched["arr_1"] = example.inputs(0)["arr_1"];
  checkFails(PUMICE_ERROR_INPUT, "input 'ids' has size 3 in axis 0",
             [&] { resultsOfCall(program, instance, mismatched); });
  checkFails(PUMICE_ERROR_USAGE, "no value", [&] { instance.output(0); });
  CHECK(example.matches(program, instance, 1));
}

TEST_CASE("a failure on the device invalidates state until it is reset or restored", "[state]") {
  Example example("tally");
  runtime::Program program(example.path());
  runtime::Instance instance(program);
  std::vector<std::byte> saved = instance.saveState();

  cli::Arrays outOfRange = example.inputs(0);
  outOfRange["arr_0"].data[0] = 99;
  checkFails(PUMICE_ERROR_EXECUTION, "embedding",
             [&] { resultsOfCall(program, instance, outOfRange); });
  checkFails(PUMICE_ERROR_INVALID_STATE, "Reset", [&] { example.matches(program, instance, 0); });
  checkFails(PUMICE_ERROR_INVALID_STATE, "Reset", [&] { instance.saveState(); });

  SECTION("reset") { instance.resetState(); }
  SECTION("restored") { instance.restoreState(saved); }
  CHECK(example.matches(program, instance, 0));
}
