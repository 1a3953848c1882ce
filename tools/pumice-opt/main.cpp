// Runs single passes on the text form of a graph, for tests and for work on the compiler.
#include "Pass.h"

#include "pumice/IR/Verify.h"
#include "pumice/Import/Import.h"
#include "pumice/Import/TextForm.h"
#include "pumice/Onnx/Onnx.h"
#include "pumice/Ops/Lower.h"
#include "pumice/Support/Scanner.h"
#include "pumice/Target/Profiles.h"

#include "llvm/Support/CommandLine.h"
#include "llvm/Support/MemoryBuffer.h"

#include <algorithm>

namespace pumice::opt {
namespace cl = llvm::cl;

std::vector<Pass> &passes() {
  static std::vector<Pass> registered;
  return registered;
}

cl::OptionCategory &optionCategory() {
  static cl::OptionCategory category("Options");
  return category;
}

namespace {

struct Flags {
  cl::cat ours{optionCategory()};
  cl::opt<std::string> input{cl::Positional, cl::Required, cl::desc("GRAPH"), ours};
  cl::list<const Pass *> passes{cl::desc("Passes, run in the order given:"), ours};
  cl::opt<bool> lower{"lower", cl::desc("Lower a model to primitives; any pass implies it"), ours};
  cl::list<std::string> bounds{"bound", cl::value_desc("INPUT:AXIS=N"),
                               cl::desc("Bound a model's input"), ours};
  cl::list<std::string> cpuOps{"cpu-op", cl::value_desc("OP"),
                               cl::desc("Lower this operator for the CPU"), ours};
  cl::list<std::string> cpuModules{"cpu-module", cl::value_desc("PATH"),
                                   cl::desc("Lower this module for the CPU"), ours};
  cl::opt<bool> keepGoing{"keep-going", cl::desc("Record unsupported nodes instead of failing"),
                          ours};
  cl::opt<std::string> target{"target", cl::init("generic"), cl::value_desc("NAME"),
                              cl::desc("A profile or a target file"), ours};
  cl::list<std::string> limits{"set", cl::value_desc("FIELD=JSON"),
                               cl::desc("Override a field of the target"), ours};
  cl::list<std::string> printAfter{"print-after", cl::value_desc("PASS"),
                                   cl::desc("Also print after this pass, 'lower' or 'all'"), ours};
  cl::opt<bool> allWeights{"all-weights", cl::desc("Print the elements of large weights too"),
                           ours};
  cl::opt<bool> roundTrip{"round-trip",
                          cl::desc("Check that whatever is printed reads back the same"), ours};
};

class Runner {
public:
  explicit Runner(const Flags &flags) : flags_(flags), target_(chosenTarget()) {
    for (const std::string &name : flags.printAfter)
      if (name != "all" && name != "lower" &&
          std::ranges::none_of(flags.passes, [&](const Pass *pass) { return pass->flag == name; }))
        fail(ErrorKind::Usage, "--print-after=", name, ": no such pass is run");
    for (const std::string &bound : flags.bounds)
      importing_.bounds.push_back(parseInputBound(bound));
  }

  void runOn(std::string_view text) {
    if (Scanner(text, {}).isAt("graph")) {
      refuseLoweringFlags(true);
      return transform(parseGraph(text, flags_.input));
    }
    Model model =
        isModelText(text) ? parseModel(text, flags_.input) : onnx::importAnyModel(flags_.input);
    for (const InputBound &bound : importing_.bounds)
      applyBound(model, bound);
    if (!flags_.lower && flags_.passes.empty()) {
      refuseLoweringFlags(false);
      return print(model, parseModel);
    }
    Module module = lowerToPrimitives(
        model, {.cpuOps = {flags_.cpuOps.begin(), flags_.cpuOps.end()},
                .cpuModules = {flags_.cpuModules.begin(), flags_.cpuModules.end()},
                .keepGoing = flags_.keepGoing.getValue()});
    finishPass("lower", module);
    transform(std::move(module));
  }

private:
  Target chosenTarget() const {
    if (flags_.limits.empty())
      return findTarget(flags_.target);
    // Of two equal keys, the later one counts.
    std::string json = toJson(findTarget(flags_.target));
    json.erase(json.rfind('}'));
    for (llvm::StringRef limit : flags_.limits)
      json += concat(",", inQuotes(limit.split('=').first), ":", limit.split('=').second.str());
    return parseTarget(json + "}", "--set");
  }

  void refuseLoweringFlags(bool isGraph) const {
    if (!flags_.cpuOps.empty() || !flags_.cpuModules.empty() || flags_.keepGoing ||
        (isGraph && (flags_.lower || !flags_.bounds.empty())))
      fail(ErrorKind::Usage, "a flag applies to lowering a model, but none is lowered");
  }

  template <class Form>
  void print(const Form &form, Form (*parse)(std::string_view, const std::string &)) const {
    llvm::outs() << toString(form, {flags_.allWeights});
    if (!flags_.roundTrip)
      return;
    std::string whole = toString(form, {.allWeights = true});
    std::string again = toString(parse(whole, "the printed text"), {.allWeights = true});
    invariant(again == whole, "the printed text reads back differently:\n", again);
  }

  void finishPass(const std::string &name, const Module &module) const {
    if (std::optional<std::string> defect = findDefect(module))
      fail(ErrorKind::Internal, "after --", name, ": ", *defect);
    if (llvm::is_contained(flags_.printAfter, name) ||
        llvm::is_contained(flags_.printAfter, "all")) {
      llvm::outs() << "// After --" << name << "\n";
      print(module, parseGraph);
    }
  }

  void transform(Module module) const {
    Session session{std::move(module), target_};
    for (const Pass *pass : flags_.passes) {
      pass->run(session);
      finishPass(pass->flag, session.module);
    }
    if (session.findings.empty())
      print(session.module, parseGraph);
    llvm::outs() << session.findings;
  }

  const Flags &flags_;
  Target target_;
  ImportOptions importing_;
};

int reportingErrors(const std::function<void()> &action) {
  try {
    action();
    return 0;
  } catch (const Error &error) {
    llvm::outs().flush();
    llvm::errs() << "error: " << error.what() << "\n";
    return error.kind() == ErrorKind::Usage ? 2 : error.kind() == ErrorKind::Unsupported ? 3 : 1;
  }
}

/// Lines of `// -----` divide a text file into graphs that are run on their own.
int runOnFile(const Flags &flags) {
  auto file = llvm::MemoryBuffer::getFileOrSTDIN(flags.input, false, false);
  if (!file)
    fail(ErrorKind::BadInput, flags.input.getValue(), ": ", file.getError().message());
  Runner runner(flags);
  llvm::StringRef rest = (*file)->getBuffer();
  if (rest.starts_with("PK"))
    return reportingErrors([&] { runner.runOn(rest); });
  int status = 0;
  std::string earlierLines;
  do {
    auto [piece, after] = rest.split("\n// -----\n");
    status = std::max(status, reportingErrors([&] { runner.runOn(earlierLines + piece.str()); }));
    earlierLines.append(piece.count('\n') + 2, '\n');
    rest = after;
  } while (!rest.empty());
  return status;
}

} // namespace
} // namespace pumice::opt

int main(int argc, char **argv) {
  using namespace pumice::opt;
  Flags flags;
  for (const Pass &pass : passes())
    flags.passes.getParser().addLiteralOption(pass.flag, &pass, pass.summary);
  cl::HideUnrelatedOptions(optionCategory());
  if (!cl::ParseCommandLineOptions(
          argc, argv, "Runs passes on GRAPH: a graph or a model in text form, or a .pt2 archive.\n",
          &llvm::errs()))
    return 2;
  int status = 0;
  return reportingErrors([&] { status = runOnFile(flags); }) + status;
}
