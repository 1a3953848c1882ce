#pragma once

#include "Archive/Json.h"
#include "Archive/Zip.h"

namespace pumice {

/// Ends the message about a file of another kind.
inline constexpr std::string_view kHowToExport =
    "; save the model with torch.export.save(torch.export.export(model, example), \"model.pt2\")";

/// A parameter, buffer or constant, as the archive stores it.
struct Payload {
  /// Tensors of one dtype and one folder that share storage share an entry.
  std::string entry;
  /// For a tensor within a subclass, which has no entry of its own.
  std::optional<SharedBytes> storage;
  /// It lies with the constants, and not with the parameters and persistent buffers.
  bool isConstant = false;
  bool isPickled = false;
  /// It is a meta or a fake tensor, which has no values.
  bool isAbsent = false;
  // PyTorch leaves these out, so they are known only where `pumice.lower` wrote the archive.
  /// Where its storage lay in the exporting process.
  std::optional<int64_t> address;
  /// The view operators that turn the stored elements into its own, such as "aten._conj.default".
  std::vector<std::string> pendingViews;
  int64_t dtypeCode = 0;
  int64_t elementBytes = 1;
  std::vector<int64_t> sizes;
  std::vector<int64_t> strides;
  int64_t offset = 0;

  /// One with this shape and no values.
  static Payload absent(const Shape &shape);
  /// Throws if its sizes or strides are impossible.
  void check(const std::string &path) const;
  /// One past the last element of the storage that it uses, or its offset if it is empty.
  int64_t end() const;
  int64_t endInBytes() const;
  /// Whether the two would have a byte in common, if they had one storage or lay at `address`.
  bool overlaps(const Payload &other) const;

  /// Equal for two names of one tensor.
  using Identity =
      std::tuple<std::string, int64_t, int64_t, std::vector<int64_t>, std::vector<int64_t>>;
  Identity identity() const {
    return {address ? std::to_string(*address) : entry, offset, dtypeCode, sizes, strides};
  }
};

/// The entries of a `.pt2` archive that hold one exported program.
class Package {
public:
  explicit Package(SharedBytes file);

  Json program() const { return program_->root(); }
  /// Of the tensor at `path` in the module.
  Payload payload(const std::string &path) const;
  SharedBytes storageOf(const Payload &payload);
  /// The arguments that `export` was given, as `torch.save` writes them.
  SharedBytes examples() { return zip_.read(examplesEntry_); }
  /// Those of `torch.export.save(..., extra_files=...)` that hold text, by name.
  std::map<std::string, std::string> extraFiles();

private:
  JsonDocument readJson(const std::string &entry);

  Zip zip_;
  std::string extraFolder_;
  std::optional<JsonDocument> program_;
  /// Each folder of payloads, with its configuration.
  std::vector<std::pair<std::string, JsonDocument>> folders_;
  std::optional<JsonDocument> notes_;
  std::string examplesEntry_;
};

} // namespace pumice
