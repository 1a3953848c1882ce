// A pass registers itself from any source file in this folder:
//   const PassRegistration fold({"fold", "Folds constants", [](Session &s) { ... }});
// One that needs options of its own declares them beside it, with llvm::cl in `optionCategory()`.
#pragma once

#include "pumice/IR/Graph.h"
#include "pumice/Target/Target.h"

namespace llvm::cl {
class OptionCategory;
} // namespace llvm::cl

namespace pumice::opt {

struct Session {
  Module module;
  Target target;
  /// A pass that decides something about the graph writes it here. It is printed in the graph's
  /// place.
  std::string findings;
};

struct Pass {
  const char *flag;
  const char *summary;
  void (*run)(Session &);
};

std::vector<Pass> &passes();
llvm::cl::OptionCategory &optionCategory();

struct PassRegistration {
  explicit PassRegistration(Pass pass) noexcept { passes().push_back(pass); }
};

} // namespace pumice::opt
