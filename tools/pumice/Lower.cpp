#include "LoweringFlags.h"

#include "pumice/Report/Formats.h"
#include "pumice/Report/Wording.h"
#include "pumice/Support/Error.h"
#include "pumice/Support/OutputFile.h"
#include "pumice/Support/ProgressBar.h"

#include <cstdio>
#include <filesystem>

namespace pumice::cli {
namespace {

/// Training mode brings operators that inference has no use for.
ProgramCompilation compileOrAdvise(std::span<const NamedModel> models,
                                   const CompileOptions &options) {
  try {
    return compileProgram(models, options);
  } catch (const Error &error) {
    for (const NamedModel &named : models)
      if (std::optional<std::string> advice = trainingAdviceFor(named.model);
          advice && error.kind() == ErrorKind::Unsupported)
        fail(error.kind(), error.what(), "\n", printable(*advice));
    throw;
  }
}

class Lower : public Command {
public:
  void declare(Parameters &parameters) override {
    parameters.add(output_, {"-o,--output",
                             "The program to write. By default, the model's path with .pumice",
                             "OUT.pumice"});
    parameters.add(report_, {"--report", "Also writes every decision as JSON", "FILE.json"});
    flags_.declare(parameters, LoweringFlags::Models::Several);
  }

  int run() override {
    std::fputs(lower().c_str(), stderr);
    return 0;
  }

private:
  /// Gives what the user should know of the program.
  std::string lower() const {
    if (!output_ && flags_.namesEntryPoints())
      fail(ErrorKind::Usage, "name the program to write, as in -o model.pumice");
    std::string output =
        output_.value_or(std::filesystem::path(flags_.modelPath()).replace_extension(".pumice"));
    flags_.checkOutput(output, "the program");
    if (report_)
      flags_.checkOutput(*report_, "the report");
    Progress progress("Reading the model");
    CompileOptions options = flags_.options(progress);
    std::vector<NamedModel> models = flags_.importAll();
    flags_.calibrate(models, options);
    OutputFile programFile(output);
    std::optional<OutputFile> reportFile;
    if (report_)
      reportFile.emplace(*report_);

    ProgramCompilation compilation = compileOrAdvise(models, options);
    const ProgramFile &program = compilation.program.value();
    program.write(programFile, [&](uint64_t written) {
      progress.update(progressBar("Writing the program", static_cast<double>(written),
                                  static_cast<double>(program.size())));
    });
    programFile.close();
    if (reportFile) {
      std::vector<NamedReport> reports = reportsOn(compilation, models, options);
      reportFile->write(flags_.namesEntryPoints() ? toJson(reports) : toJson(reports[0].report));
      reportFile->commit();
    }
    programFile.commit();

    std::string cautions;
    for (size_t index = 0; index < models.size(); ++index) {
      const auto &[name, fileName, model] = models[index];
      std::string text = cautionsText(model, compilation.entryPoints[index].module->entry());
      if (!text.empty() && flags_.namesEntryPoints())
        cautions += concat("In the entry point ", name, ":\n");
      cautions += text;
    }
    return cautions;
  }

  LoweringFlags flags_;
  std::optional<std::string> output_;
  std::optional<std::string> report_;
};

const Registration<Lower> lowerRegistration(
    {.name = "lower",
     .summary = "Compile a model into a program",
     .examples = "pumice lower model.pt2\n"
                 "pumice lower model.pt2 -o phone.pumice --target android --precision fp16\n"
                 "pumice lower model.pt2 --bound ids:1=512 --require-gpu --report report.json\n"
                 "pumice lower encode=encoder.pt2 decode=decoder.pt2 -o both.pumice"});

} // namespace
} // namespace pumice::cli
