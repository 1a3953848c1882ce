#include "Adb.h"

#include "pumice/Support/Error.h"
#include "pumice/Target/Profiles.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/FileUtilities.h>
#include <llvm/Support/Path.h>
#include <llvm/Support/Program.h>
#include <llvm/Support/Signals.h>

#include <cstdio>
#include <filesystem>

namespace pumice::cli {
namespace {

/// The one place from which Android lets its shell run a program.
constexpr std::string_view kDeviceTemporaries = "/data/local/tmp/";
constexpr const char *kDeviceTool = "pumice-device";
constexpr int kUsageStatus = 2;

std::string newTemporaryFile() {
  llvm::SmallString<128> path;
  if (std::error_code error = llvm::sys::fs::createTemporaryFile("pumice", "", path))
    fail(ErrorKind::BadInput, "cannot create a temporary file: ", error.message());
  llvm::sys::RemoveFileOnSignal(path);
  return std::string(path);
}

AdbSession::Outcome attemptAdb(std::vector<llvm::StringRef> arguments) {
  llvm::ErrorOr<std::string> adb = llvm::sys::findProgramByName("adb");
  if (!adb)
    fail(ErrorKind::BadInput, "--adb needs `adb` on the PATH. Install Android's platform tools.");
  arguments.insert(arguments.begin(), *adb);
  std::string output = newTemporaryFile(), error = newTemporaryFile();
  llvm::FileRemover outputRemover(output), errorRemover(error);
  int status = llvm::sys::ExecuteAndWait(
      *adb, arguments, std::nullopt,
      {llvm::StringRef(), llvm::StringRef(output), llvm::StringRef(error)});
  std::string said = readFile(error);
  llvm::StringRef message = llvm::StringRef(said).trim();
  message.consume_front("pumice: error: ");
  return {status, readFile(output), message.str()};
}

void runAdb(const std::vector<llvm::StringRef> &arguments) {
  if (AdbSession::Outcome outcome = attemptAdb(arguments); outcome.status != 0)
    fail(ErrorKind::BadInput, "`adb ", arguments[0].str(), "` failed: ", outcome.error,
         outcome.output, "\nSee `adb devices`; ANDROID_SERIAL chooses among several.");
}

/// adb hands its arguments to the device's shell as one line.
std::string asShellWord(llvm::StringRef text) {
  return concat("'", llvm::join(llvm::split(text, '\''), R"('\'')"), "'");
}

class OverAdb : public Command {
public:
  explicit OverAdb(const CommandInfo &info) : name_(info.name), local_(info.create()) {}

  void declare(Parameters &parameters) override {
    local_->declare(parameters);
    arguments_ = parameters.arguments();
    adb_.declare(parameters);
  }

  int run() override {
    std::unique_ptr<AdbSession> session = adb_.connect();
    if (!session)
      return local_->run();
    std::vector<std::string> line = {name_};
    for (const Argument &argument : arguments_()) {
      if (argument.values.empty())
        line.push_back(argument.names);
      std::string option = argument.names.starts_with('-') ? argument.names + "=" : "";
      bool isFile = option.empty() || argument.names == "--weights";
      for (const std::string &value : argument.values)
        line.push_back(option + (isFile ? send(*session, argument.names, value) : value));
    }
    AdbSession::Outcome outcome = session->attempt(line);
    outcome.check();
    std::fputs(outcome.output.c_str(), stdout);
    if (!outcome.error.empty())
      std::fprintf(stderr, "%s\n", outcome.error.c_str());
    return 0;
  }

private:
  static std::string send(const AdbSession &session, const std::string &role,
                          const std::string &path) {
    std::string name = concat(llvm::StringRef(role).ltrim('-').lower(), "/",
                              llvm::sys::path::filename(path).str());
    role == "CALL" ? session.push(readArrays(path), name) : session.push(path, name);
    return name;
  }

  std::string name_;
  std::unique_ptr<Command> local_;
  std::function<std::vector<Argument>()> arguments_;
  AdbFlags adb_;
};

} // namespace

AdbSession::AdbSession(const std::string &tool) : scratch_(newTemporaryFile()) {
  folder_ = concat(kDeviceTemporaries, llvm::sys::path::filename(scratch_).str(), "/");
  try {
    push(tool, kDeviceTool);
    runAdb({"shell", concat("chmod 755 ", asShellWord(folder_ + kDeviceTool))});
  } catch (const Error &) {
    clean();
    throw;
  }
}

AdbSession::~AdbSession() { clean(); }

void AdbSession::clean() const {
  std::remove(scratch_.c_str());
  try {
    attemptAdb({"shell", "rm -rf " + asShellWord(folder_)});
  } catch (const std::exception &) { // Whatever broke has already been reported.
  }
}

void AdbSession::push(const std::string &path, const std::string &name) const {
  if (!llvm::sys::fs::is_regular_file(path))
    fail(ErrorKind::BadInput, "cannot send '", path, "' to the device: there is no such file");
  runAdb({"push", std::filesystem::absolute(path).string(), folder_ + name});
}

void AdbSession::push(const Arrays &arrays, const std::string &name) const {
  writeArrays(scratch_, arrays);
  push(scratch_, name);
}

void AdbSession::push(std::span<const std::byte> bytes, const std::string &name) const {
  OutputFile file(scratch_);
  file.write(bytes);
  file.commit();
  push(scratch_, name);
}

Arrays AdbSession::pull(const std::string &name) const {
  runAdb({"pull", folder_ + name, scratch_});
  return readArrays(scratch_);
}

AdbSession::Outcome AdbSession::attempt(const std::vector<std::string> &arguments) const {
  std::string line = concat("cd ", asShellWord(folder_), " && ./", kDeviceTool);
  for (const std::string &argument : arguments)
    line += " " + asShellWord(argument);
  return attemptAdb({"shell", line});
}

void AdbSession::Outcome::check() const {
  if (status != 0)
    fail(status == kUsageStatus ? ErrorKind::Usage : ErrorKind::BadInput, "on the device: ",
         error.empty() ? concat(kDeviceTool, " ended with status ", status) : error);
}

std::string AdbSession::run(const std::vector<std::string> &arguments) const {
  Outcome outcome = attempt(arguments);
  outcome.check();
  return outcome.output;
}

Target AdbSession::target(const std::string &device) const {
  return parseTarget(run({"devices", "--json", "--device", device}), "the device's description");
}

void AdbFlags::declare(Parameters &parameters) {
  parameters.add(wanted_, {"--adb", "Runs on the Android device that `adb` reaches"});
  parameters.add(tool_, {"--device-tool",
                         "The pumice-device for --adb to copy there. By default, the one from "
                         "`tools/dev cross android`",
                         "FILE"});
}

std::unique_ptr<AdbSession> AdbFlags::connect() const {
  if (!wanted_ && tool_)
    fail(ErrorKind::Usage, "--device-tool has no effect without --adb");
  if (!wanted_)
    return nullptr;
  std::filesystem::path self = llvm::sys::fs::getMainExecutable("pumice", nullptr);
  std::string tool = tool_.value_or(
      (self.parent_path() / "../../build-android/bin" / kDeviceTool).lexically_normal());
  if (!llvm::sys::fs::is_regular_file(tool))
    fail(ErrorKind::BadInput, "--adb needs a pumice-device for Android, and there is none at '",
         tool, "'. Build it with `tools/dev cross android`, or name one with --device-tool.");
  return std::make_unique<AdbSession>(tool);
}

void offerOverAdb(std::string_view command) {
  for (CommandInfo &info : commands())
    if (info.name == command)
      info.create = [local = info] { return std::make_unique<OverAdb>(local); };
}

} // namespace pumice::cli
