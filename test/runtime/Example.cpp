#include "Example.h"

#include "pumice/Support/Text.h"
#include "pumice/format/container.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <fstream>

namespace pumice::test {
namespace {

bool agree(const cli::Array &actual, const cli::Array &expected) {
  if (actual.type != expected.type || actual.shape != expected.shape)
    return false;
  if (expected.type != "f4")
    return actual.data == expected.data;
  for (size_t offset = 0; offset < expected.data.size(); offset += sizeof(float)) {
    float got = 0;
    float wanted = 0;
    std::memcpy(&got, &actual.data[offset], sizeof got);
    std::memcpy(&wanted, &expected.data[offset], sizeof wanted);
    if (!(std::abs(got - wanted) <= 1e-5F * (1 + std::abs(wanted))))
      return false;
  }
  return true;
}

} // namespace

Example::Example(const std::string &name, uint32_t formatVersion)
    : folder_(concat(PUMICE_PROGRAMS_DIR "/v", formatVersion, "/", name)) {}

std::vector<Example> Example::all() {
  std::vector<Example> examples;
  for (uint32_t version = 1; version <= format::kVersion; ++version)
    for (const auto &entry : std::filesystem::directory_iterator(Example("", version).folder_))
      examples.emplace_back(entry.path().filename(), version);
  return examples;
}

std::vector<std::byte> Example::bytes(const std::string &name) const {
  std::string file = cli::readFile(folder_ + "/" + name);
  auto view = std::as_bytes(std::span(file));
  return {view.begin(), view.end()};
}

bool Example::has(const std::string &name) const {
  return std::filesystem::exists(folder_ + "/" + name);
}

cli::Arrays Example::arrays(const std::string &name) const {
  return cli::readArrays(concat(folder_, "/", name, ".npz"));
}

size_t Example::callCount() const {
  size_t count = 0;
  while (has(concat("call", count, ".npz")))
    ++count;
  return count;
}

std::string Example::entryPoint(size_t call) const {
  std::ifstream names(folder_ + "/entry-points");
  std::string name = "forward";
  for (size_t index = 0; index <= call; ++index)
    names >> name;
  return name;
}

cli::Arrays Example::inputs(size_t call) const { return arrays(concat("call", call)); }

cli::Arrays Example::expected(size_t call) const { return arrays(concat("expected", call)); }

bool Example::matches(const runtime::Program &program, runtime::Instance &instance,
                      size_t call) const {
  std::string name = entryPoint(call);
  instance.select(name);
  return agree(resultsOfCall(program[name], instance, inputs(call)), expected(call));
}

bool Example::matches(const runtime::Program &program, pumice_instance_options options) const {
  runtime::Instance instance(program, options);
  for (size_t call = 0; call < callCount(); ++call)
    if (!matches(program, instance, call))
      return false;
  return callCount() > 0;
}

bool agree(const cli::Arrays &actual, const cli::Arrays &expected) {
  return std::ranges::all_of(expected, [&](const auto &named) {
    return actual.contains(named.first) && agree(actual.at(named.first), named.second);
  });
}

cli::Arrays firstRows(cli::Arrays arrays, int64_t count) {
  for (auto &[name, array] : arrays) {
    if (array.shape.empty())
      continue;
    array.data.resize(array.data.size() / array.shape[0] * count);
    array.shape[0] = count;
  }
  return arrays;
}

pumice_value floatsOf(const cli::Array &array) {
  return runtime::tensor(PUMICE_FLOAT32, array.shape, std::span(array.data));
}

cli::Array readBack(const runtime::DeviceTensor &tensor) {
  const pumice_value &value = tensor.value();
  cli::Array array{cli::numpyType(value.dtype),
                   {value.shape, value.shape + value.rank},
                   std::string(value.size, '\0')};
  tensor.read(std::span(array.data));
  return array;
}

cli::Arrays resultsOfCall(const runtime::Program &program, runtime::Instance &instance,
                          cli::Arrays inputs) {
  cli::Call call(program, std::move(inputs), "the call");
  call.run(instance);
  return cli::resultsOf(program, instance);
}

Outcome outcomeOf(const std::function<void()> &action) {
  try {
    action();
    return {};
  } catch (const runtime::Error &error) {
    return {error.status(), error.what()};
  }
}

void checkFails(pumice_status status, const std::string &words,
                const std::function<void()> &action) {
  Outcome outcome = outcomeOf(action);
  CHECK_THAT(outcome.message, Catch::Matchers::ContainsSubstring(words));
  CHECK(outcome.status == status);
}

} // namespace pumice::test
