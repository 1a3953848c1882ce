// Runs pumice-device on an Android device, through `adb`.
#pragma once

#include "Command.h"

#include "pumice/Target/Target.h"

namespace pumice::cli {

/// A folder on the device that holds pumice-device, and goes when this does.
class AdbSession {
public:
  explicit AdbSession(const std::string &tool);
  AdbSession(const AdbSession &) = delete;
  AdbSession &operator=(const AdbSession &) = delete;
  ~AdbSession();

  // A `name` is a path within the folder.
  void push(const std::string &path, const std::string &name) const;
  /// A file on this machine, which the next use replaces.
  const std::string &scratchFile() const { return scratch_; }
  /// Copies to the scratch file.
  const std::string &pull(const std::string &name) const;

  struct Outcome {
    int status = 0;
    std::string output;
    /// What it said on standard error, without the prefix.
    std::string error;
  };
  /// Runs pumice-device in the folder.
  Outcome attempt(const std::vector<std::string> &arguments) const;
  /// Gives its output, or throws its error.
  std::string run(const std::vector<std::string> &arguments) const;

  /// Describes the GPU with this index or name. Empty means the default one.
  Target target(const std::string &device = {}) const;

private:
  void clean() const;

  std::string folder_;
  std::string scratch_;
};

class AdbFlags {
public:
  void declare(Parameters &parameters);
  /// Null without --adb.
  std::unique_ptr<AdbSession> connect() const;

private:
  bool wanted_ = false;
  std::optional<std::string> tool_;
};

/// Gives --adb to a command that pumice-device has too. Its positional arguments must be files.
void offerOverAdb(std::string_view command);

} // namespace pumice::cli
