#include "pumice/Support/Error.h"
#include "pumice/Target/Profiles.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <nlohmann/json.hpp>

#include <fstream>

using namespace pumice;
using Catch::Matchers::ContainsSubstring;

TEST_CASE("The generic profile is what a target assumes by default", "[target]") {
  Target generic = findTarget("generic");
  CHECK(toJson(generic) == toJson({.rates = generic.rates, .plans = generic.plans}));
}

TEST_CASE("Every built-in profile reads back from its own text", "[target]") {
  REQUIRE(builtInTargetNames().size() >= 7);
  for (const std::string &name : builtInTargetNames()) {
    const Target target = findTarget(name);
    CHECK(target.name == name);
    CHECK(toJson(parseTarget(toJson(target), "copy.json")) == toJson(target));
  }
}

TEST_CASE("A target file changes only what it names", "[target]") {
  const Target target = parseTarget(
      "\xEF\xBB\xBF"
      R"({"base": "nvidia", "maxImageDimension2D": 64, "tuning": {"a problem": "a tile"}})",
      "some/folder/small.json");
  CHECK(target.name == "small");
  CHECK(target.maxImageDimension2D == 64);
  CHECK(target.maxComputeSharedMemorySize == 49152);
  CHECK(target.has("cooperativeMatrix"));
  CHECK(target.matrixShapes.at(0).k == 16);
  CHECK(target.tuning.at("a problem") == "a tile");
}

TEST_CASE("A target file of version 1 is read whole", "[target][compatibility]") {
  const std::string path = PUMICE_SOURCE_DIR "/test/unit/target-v1.json";
  nlohmann::json written = nlohmann::json::parse(std::ifstream(path));
  const nlohmann::json read = nlohmann::json::parse(toJson(findTarget(path)));
  written.erase("version");
  written.erase("base");
  written["tuning"].front() = "matrices m=16 n=32 k=256 rows=1 columns=2 split=4 slabs=1";
  for (const auto &[key, value] : written.items())
    CHECK(read.at(key) == value);
  CHECK(findTarget(path).largestBuffer() == written.at("maxMemoryAllocationSize"));
}

TEST_CASE("A target file of version 2 is read whole", "[target][compatibility]") {
  const std::string path = PUMICE_SOURCE_DIR "/test/unit/target-v2.json";
  const nlohmann::json written = nlohmann::json::parse(std::ifstream(path)).flatten();
  const nlohmann::json read = nlohmann::json::parse(toJson(findTarget(path))).flatten();
  // `version` is among them, so a later version fails here until it has a file of its own.
  for (const auto &[key, value] : written.items())
    CHECK(read.at(key) == value);
}

TEST_CASE("The tightest of the limits on one thing counts", "[target]") {
  auto with = [](const std::string &limits) {
    return parseTarget(R"({"version": 2, "base": "nvidia", )" + limits + "}", "t.json");
  };
  CHECK(with(R"("maxBufferSize": 4096)").largestBuffer() == 4096);
  CHECK(with(R"("maxDescriptorSetStorageBuffers": 5)").storageBuffersBeside(3) == 5);
  CHECK(with(R"("maxDescriptorSetStorageImages": 2)").storageImages() == 2);
  CHECK(with(R"("maxDescriptorSetSampledImages": 7)").sampledImages() == 7);
  const Target few = with(R"("maxPerStageResources": 12)");
  const int64_t images = few.storageImages() + few.sampledImages();
  CHECK(few.storageBuffersBeside(images) == 4);
  CHECK(images + 4 + 1 == 12);
}

TEST_CASE("A faulty target file is refused with the fault named", "[target]") {
  const std::pair<std::string, std::string> faults[] = {
      {R"({"maxImageDimention2D": 64})",
       "unknown key 'maxImageDimention2D'. Did you mean 'maxImageDimension2D'?"},
      {R"({"colour": 1})", "unknown key 'colour'. The keys are"},
      {R"({"features": ["shaderFloat61"]})", "Did you mean 'shaderFloat16'?"},
      {R"({"maxStorageBufferRange": "big"})", "'maxStorageBufferRange' holds \"big\""},
      {R"({"maxImageDimension3D": -1})", "'maxImageDimension3D' holds -1"},
      {R"({"maxImageDimension3D": 1.5})", "a whole number"},
      {R"({"maxMemoryAllocationSize": 18446744073709551615})", "a whole number"},
      {R"({"maxComputeWorkGroupSize": [1, 1]})", "a list of three numbers"},
      {R"({"subgroupSize": 24})", "a power of two"},
      {R"({"base": "t.json"})", "'base' holds"},
      {R"({"version": 3})", "version 3"},
      {R"({"name": )", "is not a target file"},
      {"[]", "one JSON object"},
      {std::string(100000, '['), "nests too deeply"},
  };
  for (const auto &[text, message] : faults)
    CHECK_THROWS_WITH(parseTarget(text, "t.json"),
                      ContainsSubstring("t.json") && ContainsSubstring(message));
}

TEST_CASE("An unknown target's message lists the known ones", "[target]") {
  CHECK_THROWS_WITH(findTarget("andriod"),
                    ContainsSubstring("Did you mean 'android'?") && ContainsSubstring("native"));
  CHECK_THROWS_WITH(findTarget("absent.json"), ContainsSubstring("cannot read the target file"));
}
