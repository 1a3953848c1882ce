#include "NamedArrays.h"

#include "Call.h"
#include "pumice/Support/Error.h"

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>

namespace pumice::cli {
namespace {

/// In the order of pumice_dtype.
constexpr std::array<std::string_view, 10> kSafetensorsTypes = {
    "BOOL", "U8", "I8", "I16", "I32", "I64", "F16", "BF16", "F32", "F64"};

} // namespace

NamedArrays::NamedArrays(const std::string &path, const std::vector<pumice_port> &ports)
    : file_(readFile(path)) {
  if (!file_.starts_with("PK\3\4") && !file_.starts_with("PK\5\6")) {
    readSafetensors(path);
    return;
  }
  arrays_ = parseArrays(std::exchange(file_, {}), path);
  for (auto &[name, array] : arrays_) {
    auto port = std::ranges::find(ports, name, &pumice_port::name);
    std::optional<pumice_value> value =
        valueFor(port != ports.end() ? *port : pumice_port{.kind = PUMICE_TENSOR}, array);
    if (!value)
      fail(ErrorKind::BadInput, path, ": the array '", name, "' has NumPy's dtype '", array.type,
           "', which no program takes.");
    values_.push_back({name.c_str(), *value});
  }
}

/// The size of a JSON header in eight bytes, that header, and then the data.
void NamedArrays::readSafetensors(const std::string &path) {
  auto refuse = [&](const auto &...why) {
    fail(ErrorKind::BadInput, "cannot read '", path, "': ", why...);
  };
  uint64_t headerSize = 0;
  std::memcpy(&headerSize, file_.data(), std::min(sizeof headerSize, file_.size()));
  if (file_.size() < sizeof headerSize || headerSize > file_.size() - sizeof headerSize)
    refuse("it is neither a whole safetensors file nor a .npz");
  std::string_view rest = std::string_view(file_).substr(sizeof headerSize);
  std::span data(rest.substr(headerSize));
  try {
    auto header = nlohmann::json::parse(rest.substr(0, headerSize));
    header.erase("__metadata__");
    for (const auto &[name, entry] : header.items()) {
      auto type = entry.at("dtype").get<std::string>();
      const auto *known = std::ranges::find(kSafetensorsTypes, type);
      auto [begin, end] = entry.at("data_offsets").get<std::array<uint64_t, 2>>();
      if (known == kSafetensorsTypes.end())
        refuse("the tensor '", name, "' has the dtype ", type, ", which no program takes");
      if (begin > end || end > data.size())
        refuse("it ends before the tensor '", name, "' does");
      auto &[key, array] = *arrays_.try_emplace(name).first;
      array.shape = entry.at("shape").get<std::vector<int64_t>>();
      auto dtype = static_cast<pumice_dtype>(known - kSafetensorsTypes.begin());
      values_.push_back(
          {key.c_str(), runtime::tensor(dtype, array.shape, data.subspan(begin, end - begin))});
    }
  } catch (const nlohmann::json::exception &) {
    refuse("its safetensors header is damaged");
  }
}

} // namespace pumice::cli
