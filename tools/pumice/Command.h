// A subcommand is a class in a source file of its own, which registers it:
//   const Registration<Ops> registration({.name = "ops", .summary = "...", .examples = "..."});
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace CLI {
class App;
} // namespace CLI

namespace pumice::cli {

struct Parameter {
  /// "MODEL" for a positional argument, "-o,--output" for an option.
  std::string names;
  std::string help;
  /// What the help calls an option's value, such as "FILE".
  std::string value;
  bool required = false;
  /// If any, the only values accepted.
  std::vector<std::string> choices;
};

/// A parameter that the command line holds. A flag has no values.
struct Argument {
  std::string names;
  std::vector<std::string> values;
};

/// Binds parameters to variables, whose first values are the defaults.
class Parameters {
public:
  explicit Parameters(CLI::App &app) : app_(app) {}

  /// A flag without a value.
  void add(bool &variable, const Parameter &parameter);
  void add(std::string &variable, const Parameter &parameter);
  void add(std::optional<std::string> &variable, const Parameter &parameter);
  /// A repeatable option, or all remaining positional arguments.
  void add(std::vector<std::string> &variable, const Parameter &parameter);
  void add(std::optional<int64_t> &variable, const Parameter &parameter, int64_t min = INT64_MIN,
           int64_t max = INT64_MAX);

  /// Once the line is parsed, gives what it holds of the parameters that are added so far.
  std::function<std::vector<Argument>()> arguments() const;

private:
  CLI::App &app_;
};

/// Parses options alone into the variables that `declare` binds. Unknown ones are passed over.
void parseOptions(std::vector<std::string> words, const std::function<void(Parameters &)> &declare);

class Command {
public:
  virtual ~Command() = default;
  virtual void declare(Parameters &parameters) = 0;
  /// Returns the exit status. Errors of the compiler and of the runtime are thrown, and `main`
  /// prints them and picks the status.
  virtual int run() = 0;
};

struct CommandInfo {
  const char *name;
  const char *summary;
  /// Command lines, one to a line, for the end of the help.
  const char *examples;
  std::function<std::unique_ptr<Command>()> create;
};

std::vector<CommandInfo> &commands();

template <class T> struct Registration {
  explicit Registration(CommandInfo info) noexcept {
    info.create = []() -> std::unique_ptr<Command> { return std::make_unique<T>(); };
    commands().push_back(std::move(info));
  }
};

/// Parses the command line. Returns the command to run, or null after printing help or the version.
std::unique_ptr<Command> parseCommandLine(const CommandInfo &tool, int argc, char **argv);

/// The whole of `main` for a tool that has the registered commands.
int runTool(const CommandInfo &tool, int argc, char **argv);

} // namespace pumice::cli
