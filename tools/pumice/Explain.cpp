#include "FileClaims.h"
#include "LoweringFlags.h"
#include "NativeTarget.h"

#include "pumice/Report/Formats.h"
#include "pumice/Support/Error.h"
#include "pumice/Support/OutputFile.h"
#include "pumice/format/container.h"
#include "support/Bytes.h"

#include <cstdio>

namespace pumice::cli {
namespace {

class Explain : public Command {
public:
  void declare(Parameters &parameters) override {
    parameters.add(format_, {.names = "--format",
                             .help = "html is a page to explore in a browser; dot is for Graphviz",
                             .choices = {"text", "json", "html", "dot"}});
    parameters.add(output_, {"-o,--output", "Writes to a file, not to standard output", "FILE"});
    parameters.add(summary_, {"--summary", "Prints only the summary that opens the text"});
    parameters.add(otherTarget_,
                   {"--compare", "Shows only the decisions that differ on this target", "TARGET"});
    parameters.add(
        profile_,
        {"--profile", "Adds each kernel's time from `pumice bench --profile --json`", "FILE.json"});
    flags_.declare(parameters, LoweringFlags::Models::Several);
  }

  int run() override {
    checkUsage();
    std::string text = explain();
    if (!output_) {
      std::fwrite(text.data(), 1, text.size(), stdout);
      return 0;
    }
    OutputFile file(*output_);
    file.write(text);
    file.commit();
    return 0;
  }

private:
  void checkUsage() const {
    if (summary_ && (format_ != "text" || otherTarget_))
      fail(ErrorKind::Usage, "--summary goes only with --format text, and not with --compare");
    if (otherTarget_ && format_ != "text" && format_ != "json")
      fail(ErrorKind::Usage, "--compare goes only with --format text or json");
    if (profile_ && (otherTarget_ || summary_ || format_ == "dot"))
      fail(ErrorKind::Usage, "--profile does not go with --compare, --summary or --format dot");
    if (otherTarget_ && format_ == "json" && flags_.namesEntryPoints())
      fail(ErrorKind::Usage, "--compare with --format json takes one model, without a name");
    claimInput(otherTarget_.value_or(""));
    claimInput(profile_.value_or(""));
    if (output_)
      flags_.checkOutput(*output_, "the explanation");
  }

  std::string explain() const {
    Progress progress("Reading the model");
    CompileOptions options = flags_.options(progress);
    options.lowering.keepGoing = true;
    std::vector<NamedModel> models = flags_.importAll();
    flags_.calibrate(models, options);
    uint64_t checksum = 0;
    auto lower = [&] {
      ProgramCompilation compilation = compileProgram(models, options);
      if (profile_ && compilation.program)
        checksum = engine::readAs<format::Header>(compilation.program->toBytes()).checksum;
      return reportsOn(compilation, models, options);
    };
    std::vector<NamedReport> reports = lower();
    if (profile_)
      addProfile(reports, *profile_, checksum);
    if (format_ == "html")
      return toHtml(reports);
    if (format_ == "json" && !otherTarget_)
      return flags_.namesEntryPoints() ? toJson(reports) : toJson(reports[0].report);

    std::vector<NamedReport> others;
    if (otherTarget_) {
      options.target = chooseTarget(*otherTarget_);
      others = lower();
    }
    std::string text;
    for (size_t index = 0; index < reports.size(); ++index) {
      if (format_ == "text" && flags_.namesEntryPoints())
        text += concat(index > 0 ? "\n" : "", "Entry point ", reports[index].name, "\n\n");
      text += textOf(reports[index].report, others.empty() ? nullptr : &others[index].report);
    }
    return text;
  }

  std::string textOf(const Report &report, const Report *other) const {
    bool colour = !output_ && wantsColour();
    if (other) {
      Comparison comparison = compareReports(report, *other);
      return format_ == "json" ? toJson(comparison) : toText(comparison, colour);
    }
    if (format_ == "dot")
      return toDot(report);
    return summaryText(report, colour) + (summary_ ? "" : detailsText(report, colour));
  }

  LoweringFlags flags_;
  std::string format_ = "text";
  std::optional<std::string> output_;
  bool summary_ = false;
  std::optional<std::string> otherTarget_;
  std::optional<std::string> profile_;
};

const Registration<Explain> explainRegistration(
    {.name = "explain",
     .summary = "Say where each node runs, how each tensor is stored, and why",
     .examples = "pumice explain model.pt2 --summary\n"
                 "pumice explain model.pt2 --format html -o model.html\n"
                 "pumice explain model.pt2 --target desktop --compare android\n"
                 "pumice explain model.pt2 --format dot | dot -Tsvg -o model.svg"});

} // namespace
} // namespace pumice::cli
