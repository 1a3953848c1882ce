// The only source that includes CLI11, which is slow to compile.
#include "Command.h"

#include "pumice/Support/Error.h"
#include "pumice/Support/Suggest.h"

#include <CLI/CLI.hpp>

#include <charconv>

namespace pumice::cli {
namespace {

bool isOption(const Parameter &parameter) { return parameter.names.starts_with('-'); }

CLI::Option *addOption(CLI::App &app, const Parameter &parameter,
                       const std::function<void(const std::vector<std::string> &)> &store) {
  CLI::Option *option = app.add_option(
      parameter.names,
      [store, parameter](const std::vector<std::string> &values) {
        for (const std::string &value : values)
          if (!parameter.choices.empty() && std::ranges::count(parameter.choices, value) == 0)
            fail(ErrorKind::Usage, parameter.names, " cannot be '", value, "'; choose from ",
                 join(parameter.choices));
        store(values);
        return true;
      },
      parameter.help);
  option->type_name(parameter.choices.empty() ? parameter.value : join(parameter.choices, "|"));
  return option->required(parameter.required);
}

[[noreturn]] void refuseWord(const CLI::App &app, const std::string &word) {
  std::string help =
      app.get_parent() ? concat(app.get_parent()->get_name(), " ", app.get_name()) : app.get_name();
  std::vector<std::string> known;
  const char *problem = "unexpected argument";
  if (word.starts_with('-')) {
    problem = "unknown option";
    for (const CLI::Option *option : app.get_options())
      for (const std::string &name : option->get_lnames())
        known.push_back("--" + name);
  } else if (!app.get_parent()) {
    problem = "unknown command";
    for (const CommandInfo &info : commands())
      known.emplace_back(info.name);
  }
  fail(ErrorKind::Usage, problem, " '", word, "'.",
       didYouMean(word.substr(0, word.find('=')), known), " See `", help, " --help`.");
}

std::string examplesSection(const CommandInfo &tool, const CommandInfo &info) {
  std::string text = "EXAMPLES:";
  for (const std::string &line : CLI::detail::split(info.examples, '\n'))
    text += concat("\n  ",
                   line.starts_with("pumice ") ? tool.name + line.substr(line.find(' ')) : line);
  return text;
}

} // namespace

void Parameters::add(bool &variable, const Parameter &parameter) {
  app_.add_flag_callback(
          parameter.names, [&variable] { variable = true; }, parameter.help)
      ->disable_flag_override();
}

void Parameters::add(std::string &variable, const Parameter &parameter) {
  addOption(app_, parameter, [&variable](const auto &values) {
    variable = values.front();
  })->default_str(variable);
}

void Parameters::add(std::optional<std::string> &variable, const Parameter &parameter) {
  addOption(app_, parameter, [&variable](const auto &values) { variable = values.front(); });
}

void Parameters::add(std::vector<std::string> &variable, const Parameter &parameter) {
  CLI::Option *option =
      addOption(app_, parameter, [&variable](const auto &values) { variable = values; });
  option->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  if (!isOption(parameter))
    option->expected(1, -1);
}

void Parameters::add(std::optional<int64_t> &variable, const Parameter &parameter, int64_t min,
                     int64_t max) {
  addOption(app_, parameter, [&variable, min, max, names = parameter.names](const auto &values) {
    int64_t number = 0;
    const char *end = values.front().data() + values.front().size();
    auto [stop, error] = std::from_chars(values.front().data(), end, number);
    if (error != std::errc() || stop != end || number < min || number > max)
      fail(ErrorKind::Usage, names, " cannot be '", values.front(), "'; give a whole number from ",
           min, " to ", max);
    variable = number;
  });
}

std::function<std::vector<Argument>()> Parameters::arguments() const {
  return [options = app_.get_options()] {
    std::vector<Argument> given;
    for (const CLI::Option *option : options)
      if (option->count() > 0)
        given.push_back({option->get_name(), option->get_items_expected_max() > 0
                                                 ? option->results()
                                                 : std::vector<std::string>()});
    return given;
  };
}

void parseOptions(std::vector<std::string> words,
                  const std::function<void(Parameters &)> &declare) {
  CLI::App app;
  app.allow_extras();
  Parameters parameters(app);
  declare(parameters);
  std::ranges::reverse(words);
  try {
    app.parse(words);
  } catch (const CLI::Error &error) {
    fail(ErrorKind::BadInput, error.what());
  }
}

std::vector<CommandInfo> &commands() {
  static std::vector<CommandInfo> registered;
  return registered;
}

std::unique_ptr<Command> parseCommandLine(const CommandInfo &tool, int argc, char **argv) {
  // Commands may read their options while they run.
  static CLI::App app(tool.summary, tool.name);
  app.set_version_flag("--version", concat(tool.name, " " PUMICE_VERSION));
  app.get_formatter()->enable_footer_formatting(false);
  app.footer(examplesSection(tool, tool));
  app.require_subcommand(0, 1);

  std::ranges::sort(commands(), {}, [](const auto &info) { return std::string_view(info.name); });
  std::map<const CLI::App *, std::unique_ptr<Command>> created;
  for (const CommandInfo &info : commands()) {
    CLI::App *subcommand = app.add_subcommand(info.name, info.summary)->group("COMMANDS");
    subcommand->footer(examplesSection(tool, info));
    Parameters parameters(*subcommand);
    (created[subcommand] = info.create())->declare(parameters);
  }

  try {
    app.parse(argc, app.ensure_utf8(argv));
  } catch (const CLI::Success &request) {
    app.exit(request);
    return nullptr;
  } catch (const CLI::ParseError &error) {
    if (!app.remaining().empty() || app.get_subcommands().empty())
      refuseWord(app, app.remaining().empty() ? argv[1] : app.remaining().front());
    const CLI::App &subcommand = *app.get_subcommands().front();
    if (!subcommand.remaining().empty())
      refuseWord(subcommand, subcommand.remaining().front());
    fail(ErrorKind::Usage, error.what(), ". See `", tool.name, " ", subcommand.get_name(),
         " --help`.");
  }
  if (app.get_subcommands().empty())
    fail(ErrorKind::Usage, "name a command.\n", app.help());
  return std::move(created[app.get_subcommands().front()]);
}

} // namespace pumice::cli
