// What a program records of its lowering: the flags, and the user's metadata.
#include "LoweringFlags.h"
#include "Npz.h"

#include "pumice/Support/Error.h"
#include "pumice/Support/PlainText.h"
#include "pumice/Target/Profiles.h"

#include <algorithm>
#include <filesystem>

namespace pumice::cli {
namespace {

/// A program records these without their folders, which are no business of its users.
constexpr std::array<std::string_view, 3> kFlagsOfFiles = {"--target", "--calibration",
                                                           "--operator"};

std::string withoutFolder(const std::string &flag, const std::string &value) {
  if (std::ranges::count(kFlagsOfFiles, flag) == 0)
    return value;
  size_t start = flag == "--operator" ? value.find('=') + 1 : 0;
  return value.substr(0, start) + std::filesystem::path(value.substr(start)).filename().string();
}

bool namesAFile(llvm::StringRef recorded) {
  auto [flag, value] = recorded.split('=');
  if (flag == "--target")
    return std::ranges::count(builtInTargetNames(), value.str()) == 0;
  return std::ranges::count(kFlagsOfFiles, flag.str()) > 0;
}

} // namespace

std::vector<std::string> LoweringFlags::recordedFlags() const {
  std::vector<std::string> flags;
  for (const auto &[flag, values] : given_()) {
    if (values.empty())
      flags.push_back(flag);
    for (const std::string &value : values)
      if (flag != "--metadata")
        flags.push_back(concat(flag, "=", withoutFolder(flag, value)));
  }
  return flags;
}

LoweringFlags LoweringFlags::asRecorded(const std::vector<std::string> &recorded) const {
  for (const Argument &argument : given_())
    if (argument.names != "--operator")
      fail(ErrorKind::Usage, argument.names, " does not go with --program, which holds the flags ",
           "that it was lowered with");
  std::vector<std::string> words = recorded;
  std::erase_if(words, namesAFile);
  LoweringFlags flags = *this;
  parseOptions(words, [&](Parameters &parameters) { flags.declareOptions(parameters); });
  // That held for the program's own target, which may have been a file.
  flags.requireGpu_ = false;
  flags.areRecorded_ = true;
  flags.lowering_.flagUses = FlagUses::ofSeveralModels();
  return flags;
}

std::map<std::string, std::string> LoweringFlags::metadata() const {
  std::map<std::string, std::string> entries;
  for (llvm::StringRef entry : metadata_) {
    auto [key, value] = entry.split('=');
    if (key.empty() || !entry.contains('='))
      fail(ErrorKind::Usage, "--metadata takes KEY=VALUE or KEY=@FILE, not '", entry.str(), "'");
    std::string text = value.consume_front("@") ? readFile(value.str()) : value.str();
    if (!isPlainText(key) || !isPlainText(text))
      fail(ErrorKind::BadInput, "the metadata '", key.str(),
           "' is not text. Save it as UTF-8, or encode it with base64.");
    if (!entries.emplace(key, std::move(text)).second)
      fail(ErrorKind::Usage, "--metadata gives '", key.str(), "' twice");
  }
  return entries;
}

} // namespace pumice::cli
