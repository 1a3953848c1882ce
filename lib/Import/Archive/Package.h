#pragma once

#include "Archive/Json.h"
#include "Archive/Zip.h"

namespace pumice {

/// Ends the message about a file of another kind.
inline constexpr std::string_view kHowToExport =
    "; save the model with torch.export.save(torch.export.export(model, example), \"model.pt2\")";

/// A parameter, buffer or constant, as the archive stores it.
struct Payload {
  /// Tensors that share storage share an entry.
  std::string entry;
  /// Never read: unpickling can run any code.
  bool isPickled = false;
  int64_t dtypeCode = 0;
  std::vector<int64_t> sizes;
  std::vector<int64_t> strides;
  int64_t offset = 0;

  /// One past the last element of the storage that it uses, or its offset if it is empty.
  int64_t end() const;
  /// Describes complex elements as pairs of real ones.
  void addAxisOfParts();
  auto operator<=>(const Payload &) const = default;
};

/// The entries of a `.pt2` archive that hold one exported program.
class Package {
public:
  explicit Package(SharedBytes file);

  Json program() const { return program_->root(); }
  /// Of the tensor at `path` in the module.
  Payload payload(const std::string &path) const;
  TensorData load(const Payload &payload, DType dtype, const std::string &path);

private:
  JsonDocument readJson(const std::string &entry);

  Zip zip_;
  std::optional<JsonDocument> program_;
  /// Each folder of payloads, with its configuration.
  std::vector<std::pair<std::string, JsonDocument>> folders_;
};

} // namespace pumice
