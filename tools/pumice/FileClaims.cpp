#include "FileClaims.h"

#include "pumice/Support/Error.h"

#include <filesystem>
#include <map>
#include <mutex>
#include <optional>

namespace pumice::cli {
namespace {

struct FileClaim {
  std::string input;
  std::string output;
  std::string role;
  bool updatesInput = false;
};

class FileClaims {
public:
  void add(const std::string &path, const FileClaim &added) {
    std::scoped_lock lock(mutex_);
    std::optional<std::filesystem::path> name = uniqueName(path);
    if (!name)
      return;
    FileClaim &claim = claims_[*name];
    if (added.output.empty())
      claim.input = added.input;
    else if (claim.output.empty())
      claim = {claim.input, added.output, added.role, added.updatesInput};
    else
      fail(ErrorKind::Usage, claim.role, " and ", added.role, " are both '", path,
           "'. Choose another name for one.");
    if (!claim.input.empty() && !claim.output.empty() && !claim.updatesInput)
      fail(ErrorKind::Usage, claim.role, " would replace '", claim.input,
           "', which the command reads. Choose another name than '", claim.output, "'.");
  }

private:
  /// Nothing for a device or a pipe, which is not replaced.
  std::optional<std::filesystem::path> uniqueName(const std::string &path) {
    namespace fs = std::filesystem;
    std::error_code absent;
    if (fs::is_other(path, absent))
      return std::nullopt;
    fs::path name = fs::weakly_canonical(fs::absolute(path, absent), absent);
    if (!fs::exists(path, absent))
      return name.empty() ? std::nullopt : std::optional(name);
    fs::file_time_type written = fs::last_write_time(path, absent);
    for (auto [other, end] = existing_.equal_range(written); other != end; ++other)
      if (fs::equivalent(other->second, path, absent))
        return other->second;
    return existing_.emplace(written, name.empty() ? fs::path(path) : name)->second;
  }

  std::mutex mutex_;
  /// One name for each file, by when it was written, so that few need to be compared.
  std::multimap<std::filesystem::file_time_type, std::filesystem::path> existing_;
  std::map<std::filesystem::path, FileClaim> claims_;
};

FileClaims &fileClaims() {
  static FileClaims claims;
  return claims;
}

} // namespace

void claimInput(const std::string &path) {
  // A name that is not a file, such as that of a built-in target, has nothing to lose.
  if (std::error_code absent; std::filesystem::exists(path, absent))
    fileClaims().add(path, {.input = path});
}

void claimOutput(const std::string &path, const std::string &role, const std::string &updated) {
  std::error_code absent;
  fileClaims().add(path, {.output = path,
                          .role = role,
                          .updatesInput = std::filesystem::equivalent(path, updated, absent)});
}

} // namespace pumice::cli
