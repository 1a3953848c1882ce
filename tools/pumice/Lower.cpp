#include "LoweringFlags.h"

#include "pumice/Report/Formats.h"
#include "pumice/Report/Wording.h"
#include "pumice/Support/Error.h"
#include "pumice/Support/OutputFile.h"

#include <cstdio>
#include <filesystem>

namespace pumice::cli {
namespace {

/// Training mode brings operators that inference has no use for.
Compilation compileOrAdvise(const Model &model, const CompileOptions &options) {
  try {
    return compile(model, options);
  } catch (const Error &error) {
    std::optional<std::string> advice = trainingAdviceFor(model);
    if (error.kind() != ErrorKind::Unsupported || !advice)
      throw;
    fail(error.kind(), error.what(), "\n", printable(*advice));
  }
}

class Lower : public Command {
public:
  void declare(Parameters &parameters) override {
    parameters.add(output_, {"-o,--output",
                             "The program to write. By default, the model's path with .pumice",
                             "OUT.pumice"});
    parameters.add(report_, {"--report", "Also writes every decision as JSON", "FILE.json"});
    flags_.declare(parameters);
  }

  int run() override {
    std::fputs(lower().c_str(), stderr);
    return 0;
  }

private:
  /// Gives what the user should know of the program.
  std::string lower() const {
    std::string output =
        output_.value_or(std::filesystem::path(flags_.modelPath()).replace_extension(".pumice"));
    checkOutputs(output);
    Progress progress("Reading the model");
    CompileOptions options = flags_.options(progress);
    Model model = flags_.import();
    OutputFile programFile(output);
    std::optional<OutputFile> reportFile;
    if (report_)
      reportFile.emplace(*report_);

    Compilation compilation = compileOrAdvise(model, options);
    const ProgramFile &program = compilation.program.value();
    program.write(programFile, [&](uint64_t written) {
      progress.update(concat("Packing weights: ", written * 100 / program.size(), "%"));
    });
    if (reportFile) {
      reportFile->write(toJson(reportOn(compilation, model, options, flags_.modelName())));
      reportFile->commit();
    }
    programFile.commit();
    return cautionsText(model, compilation.module->entry());
  }

  void checkOutputs(const std::string &output) const {
    flags_.checkOutput(output);
    if (!report_)
      return;
    flags_.checkOutput(*report_);
    if (isSameFile(output, *report_))
      fail(ErrorKind::Usage, "the program and the report are both '", output, "'");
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
                 "pumice lower model.pt2 --bound ids:1=512 --require-gpu --report report.json"});

} // namespace
} // namespace pumice::cli
