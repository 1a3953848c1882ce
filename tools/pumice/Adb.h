// Runs pumice-device on an Android device, through `adb`.
#pragma once

#include "Command.h"
#include "Npz.h"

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
  /// Uncompressed, as pumice-device needs them.
  void push(const Arrays &arrays, const std::string &name) const;
  void push(std::span<const std::byte> bytes, const std::string &name) const;
  Arrays pull(const std::string &name) const;

  struct Outcome {
    int status = 0;
    std::string output;
    /// What it said on standard error, without the prefix.
    std::string error;

    /// Throws unless it succeeded.
    void check() const;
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
  /// A file on this machine, for what is on its way.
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
