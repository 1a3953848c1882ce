#include "Archive/Package.h"

#include "Limits.h"
#include "pumice/Support/Error.h"
#include "pumice/Support/PlainText.h"

#include "llvm/ADT/StringRef.h"

#include <algorithm>

namespace pumice {
namespace {

constexpr int64_t kSchemaMajor = 8;

[[noreturn]] void refuseOtherZip(const Zip &zip) {
  auto has = [&](std::string_view suffix) {
    return std::ranges::any_of(zip.entries(),
                               [&](const auto &entry) { return entry.first.ends_with(suffix); });
  };
  if (has("serialized_exported_program.json"))
    fail(ErrorKind::BadInput, "it was saved by a PyTorch older than 2.9; load it with "
                              "torch.export.load in a newer one, and save it again");
  fail(ErrorKind::BadInput,
       has("/constants.pkl")    ? "it is a TorchScript file"
       : has("/data.pkl")       ? "it is a checkpoint from torch.save, which holds no graph"
       : has("/archive_format") ? "it is a package with no exported program in it"
                                : "it is a zip file with no model in it",
       kHowToExport);
}

/// The archive's top folder and the program's name. The folder keeps the name that the file had
/// when it was saved.
std::pair<std::string, std::string> findProgram(const Zip &zip) {
  std::vector<std::string> names;
  std::string root;
  for (const auto &[entry, position] : zip.entries()) {
    llvm::StringRef folder = entry;
    if (!folder.consume_back("archive_format") || !(folder.empty() || folder.ends_with("/")))
      continue;
    root = folder;
    break;
  }
  for (const auto &[entry, position] : zip.entries())
    if (llvm::StringRef name = entry;
        name.consume_front(root + "models/") && name.consume_back(".json"))
      names.push_back(name.str());
  if (names.empty())
    refuseOtherZip(zip);
  if (names.size() > 1)
    fail(ErrorKind::Unsupported, "it holds several programs (", join(names),
         "); save the one to lower with torch.export.save");
  return {root, names[0]};
}

std::vector<int64_t> staticSizes(const Json &sizes) {
  std::vector<int64_t> values;
  for (const Json &size : sizes.items())
    values.push_back(size["as_int"].integer());
  return values;
}

} // namespace

int64_t Payload::end() const {
  if (std::ranges::count(sizes, 0) != 0)
    return offset;
  Interval last = Interval{offset, offset} + Interval{1, 1};
  for (size_t axis = 0; axis < sizes.size(); ++axis)
    last = last + Interval{0, sizes[axis] - 1} * Interval{0, strides[axis]};
  return last.upper;
}

int64_t Payload::endInBytes() const {
  return (Interval{0, end()} * Interval{0, elementBytes}).upper;
}

bool Payload::overlaps(const Payload &other) const {
  // In doubles, which hold any real address exactly and cannot overflow.
  auto place = [](const Payload &payload, int64_t element) {
    return static_cast<double>(payload.address.value_or(0)) +
           static_cast<double>(element) * static_cast<double>(payload.elementBytes);
  };
  return std::max(place(*this, offset), place(other, other.offset)) <
         std::min(place(*this, end()), place(other, other.end()));
}

Payload Payload::absent(const Shape &shape) {
  Payload payload{.isAbsent = true, .strides = std::vector<int64_t>(shape.size())};
  for (Expr size : shape)
    payload.sizes.push_back(size.constant().value_or(-1));
  return payload;
}

void Payload::check(const std::string &path) const {
  auto isNegative = [](int64_t value) { return value < 0; };
  // An empty or expanded weight has few bytes to show that its other sizes are absurd.
  Interval count{1, 1};
  for (int64_t size : sizes)
    count = count * Interval{1, std::max<int64_t>(size, 1)};
  if (sizes.size() != strides.size() || offset < 0 || std::ranges::any_of(sizes, isNegative) ||
      std::ranges::any_of(strides, isNegative) || !count.hasUpper())
    fail(ErrorKind::BadInput, path, " has impossible sizes or strides; export the model again");
}

Package::Package(SharedBytes file) : zip_(std::move(file)) {
  auto [root, name] = findProgram(zip_);
  extraFolder_ = root + "extra/";
  if (zip_.entries().contains(root + "byteorder") &&
      zip_.read(root + "byteorder", 64).text() == "big")
    fail(ErrorKind::Unsupported, "it is big-endian; export it on a little-endian machine");
  program_ = readJson(concat(root, "models/", name, ".json"));
  if (int64_t major = program()["schema_version"]["major"].integer(); major != kSchemaMajor)
    fail(ErrorKind::BadInput, "its schema has version ", major, ", but Pumice reads version ",
         kSchemaMajor,
         major > kSchemaMajor ? "; update Pumice" : "; export it with torch 2.9 or newer");
  for (std::string_view kind : {"weights", "constants"}) {
    std::string folder = concat(root, "data/", kind, "/");
    std::string entry = concat(folder, name, "_", kind, "_config.json");
    if (zip_.entries().contains(entry))
      folders_.emplace_back(folder, readJson(entry));
  }
  if (std::string entry = root + "extra/pumice.json"; zip_.entries().contains(entry))
    notes_ = readJson(entry);
  examplesEntry_ = concat(root, "data/sample_inputs/", name, ".pt");
}

std::map<std::string, std::string> Package::extraFiles() {
  std::map<std::string, std::string> files;
  for (const auto &[entry, position] : zip_.entries()) {
    llvm::StringRef name = entry;
    // The Python package leaves its notes on weights there too.
    if (!name.consume_front(extraFolder_) || name.empty() || name.ends_with("/") ||
        name == "pumice.json")
      continue;
    if (SharedBytes file = zip_.read(entry, kMaxJsonBytes);
        isPlainText(name) && isPlainText(file.text()))
      files.emplace(name, file.text());
  }
  return files;
}

JsonDocument Package::readJson(const std::string &entry) {
  return {zip_.read(entry, kMaxJsonBytes).text(), entry.substr(entry.rfind('/') + 1)};
}

Payload Package::payload(const std::string &path) const {
  for (const auto &[folder, config] : folders_) {
    std::optional<Json> found = config.root()["config"].find(path);
    if (!found)
      continue;
    Payload payload{.entry = folder + (*found)["path_name"].text(),
                    .isConstant = folder.ends_with("constants/"),
                    .isPickled = (*found)["use_pickle"].boolean()};
    if (payload.isPickled)
      return payload;
    Json meta = (*found)["tensor_meta"];
    payload.dtypeCode = meta["dtype"].integer();
    payload.sizes = staticSizes(meta["sizes"]);
    payload.strides = staticSizes(meta["strides"]);
    payload.offset = meta["storage_offset"]["as_int"].integer();
    payload.isAbsent = zip_.isEmpty(payload.entry);
    if (std::optional<Json> notes = notes_ ? notes_->root().find(path) : std::nullopt) {
      payload.address = (*notes)["address"].integer();
      if ((*notes)["conjugated"].boolean())
        payload.pendingViews.emplace_back("aten._conj.default");
      if ((*notes)["negated"].boolean())
        payload.pendingViews.emplace_back("aten._neg_view.default");
    }
    return payload;
  }
  fail(ErrorKind::BadInput, "it holds no data for ", path,
       "; export the model again with torch 2.9 or newer");
}

SharedBytes Package::storageOf(const Payload &payload) {
  return payload.storage ? *payload.storage : zip_.read(payload.entry);
}

} // namespace pumice
