#pragma once

#include "Example.h"

#include "pumice/Support/Text.h"

#include <cstdlib>
#include <filesystem>
#include <map>
#include <random>

namespace pumice::test {

/// The program for `models/NAME.model`.
inline std::span<const std::byte> lowered(const std::string &name, const std::string &flags = "") {
  static std::map<std::string, std::string> programs;
  std::string &program = programs[name + flags];
  if (program.empty()) {
    std::string path =
        std::filesystem::temp_directory_path() / concat("pumice-", std::random_device()());
    std::string command = concat("'" PUMICE_COMMAND "' lower '" PUMICE_MODELS_DIR "/", name,
                                 ".model' -o '", path, "' ", flags);
    REQUIRE(std::system(command.c_str()) == 0); // NOLINT(concurrency-mt-unsafe,cert-env33-c)
    program = cli::readFile(path);
    std::filesystem::remove(path);
  }
  return std::as_bytes(std::span(program));
}

inline std::vector<uint8_t> randomBytes(size_t count) {
  std::minstd_rand random(count);
  std::vector<uint8_t> bytes(count);
  for (uint8_t &byte : bytes)
    byte = static_cast<uint8_t>(random() >> 8);
  return bytes;
}

template <class T> std::vector<T> elementsOf(const pumice_value &value) {
  const T *first = static_cast<const T *>(value.data);
  return {first, first + (value.size / sizeof(T))};
}

/// What `invert.model` gives for RGBA texels.
inline std::vector<uint8_t> invertedRgb(const std::vector<uint8_t> &texels) {
  std::vector<uint8_t> rgb;
  for (size_t at = 0; at < texels.size(); ++at)
    if (at % 4 != 3)
      rgb.push_back(static_cast<uint8_t>(~texels[at]));
  return rgb;
}

/// Runs `product.model`, whose columns are all equal.
inline bool sharesEqually(const runtime::Program &program) {
  runtime::Instance instance(program, {.poison = 1});
  std::vector<float> x(size_t{64} * 64, 0.25F);
  const std::array<int64_t, 2> shape = {64, 64};
  instance.setInput(0, runtime::tensor(PUMICE_FLOAT32, shape, std::span(x)));
  instance.run();
  return elementsOf<float>(instance.output(0)) == std::vector<float>(size_t{64} * 512, 1.0F / 512);
}

} // namespace pumice::test
