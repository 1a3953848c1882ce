#include "Example.h"

#include "pumice/Support/Text.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <filesystem>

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

Example::Example(const std::string &name) : folder_(PUMICE_PROGRAMS_DIR "/v1/" + name) {}

std::vector<std::byte> Example::bytes(const std::string &name) const {
  std::string file = cli::readFile(folder_ + "/" + name);
  auto view = std::as_bytes(std::span(file));
  return {view.begin(), view.end()};
}

size_t Example::callCount() const {
  size_t count = 0;
  while (std::filesystem::exists(concat(folder_, "/call", count, ".npz")))
    ++count;
  return count;
}

cli::Arrays Example::inputs(size_t call) const {
  return cli::readArrays(concat(folder_, "/call", call, ".npz"));
}

cli::Arrays Example::expected(size_t call) const {
  return cli::readArrays(concat(folder_, "/expected", call, ".npz"));
}

bool Example::matches(const runtime::Program &program, runtime::Instance &instance,
                      size_t call) const {
  return agree(resultsOfCall(program, instance, inputs(call)), expected(call));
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
    array.data.resize(array.data.size() / array.shape[0] * count);
    array.shape[0] = count;
  }
  return arrays;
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
