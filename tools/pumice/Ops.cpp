#include "Command.h"
#include "pumice/Onnx/Onnx.h"
#include "pumice/Ops/Listing.h"

#include <cstdio>

namespace pumice::cli {
namespace {

class Ops : public Command {
public:
  void declare(Parameters &parameters) override {
    parameters.add(name_, {.names = "NAME",
                           .help = "An operator, such as clamp, aten.clamp, aten.clamp.Tensor or "
                                   "ONNX's Clip, or onnx for all of those"});
    parameters.add(
        format_,
        {.names = "--format", .help = "How to list them", .choices = {"text", "json", "markdown"}});
  }

  int run() override {
    auto *list = format_ == "json" ? ops::listAsJson : ops::listAsMarkdown;
    std::string listing = onnx::listOperators(name_, format_);
    // JSON is one list, whose entries are all of one kind.
    if (name_.empty() || listing.empty())
      listing =
          (format_ == "text" ? ops::listAsText : list)(name_) + (format_ == "json" ? "" : listing);
    std::fputs(listing.c_str(), stdout);
    return 0;
  }

private:
  std::string name_;
  std::string format_ = "text";
};

const Registration<Ops>
    registration({.name = "ops",
                  .summary = "List the supported operators and their constraints",
                  .examples = "pumice ops\npumice ops aten.clamp"});

} // namespace
} // namespace pumice::cli
