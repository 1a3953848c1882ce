#include "LoweringFlags.h"
#include "NativeTarget.h"

#include "pumice/Report/Formats.h"
#include "pumice/Support/Error.h"
#include "pumice/Support/OutputFile.h"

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
    flags_.declare(parameters);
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
    if (output_)
      flags_.checkOutput(*output_);
  }

  std::string explain() const {
    Progress progress("Reading the model");
    CompileOptions options = flags_.options(progress);
    options.lowering.keepGoing = true;
    Model model = flags_.import();
    auto lower = [&] {
      return reportOn(compile(model, options), model, options, flags_.modelName());
    };
    Report report = lower();
    bool colour = !output_ && wantsColour();
    if (otherTarget_) {
      options.target = chooseTarget(*otherTarget_);
      Comparison comparison = compareReports(report, lower());
      return format_ == "json" ? toJson(comparison) : toText(comparison, colour);
    }
    if (profile_)
      addProfile(report, *profile_);
    if (format_ == "text")
      return summaryText(report, colour) + (summary_ ? "" : detailsText(report, colour));
    if (format_ == "json")
      return toJson(report);
    return format_ == "html" ? toHtml(report) : toDot(report);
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
