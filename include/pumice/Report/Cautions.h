// What a user should know about a model before shipping it.
#pragma once

#include "pumice/Import/Model.h"
#include "pumice/Report/SizeSpace.h"

namespace pumice {

class TextWriter;

/// A guard that is seen to refuse sizes within the inputs' declared ranges.
struct NarrowingGuard {
  /// What must hold, in the user's terms.
  std::string condition;
  /// Examples, each of the sizes that the guard reads.
  std::vector<std::vector<NamedSize>> refused;
  /// Of the declared sizes, by sampling. It is 0 if they are too few to meet by chance.
  double refusedShare = 0;
  std::string remedy;
};

struct Narrowing {
  std::vector<NarrowingGuard> guards;
  /// By any of them.
  double refusedShare = 0;
};

Narrowing findNarrowing(const Model &model, const Graph &graph);
/// Such as "about 50%" or "under 0.1%".
std::string shareText(double share);
/// Writes nothing if no guard narrows.
void writeNarrowing(TextWriter &out, const Narrowing &narrowing);

/// What to do if the model drops values at random or learns a batch's statistics.
std::optional<std::string> trainingAdviceFor(const Model &model);

/// Both of the above, for the end of `lower`. Empty if there is nothing to say.
std::string cautionsText(const Model &model, const Graph &graph);

} // namespace pumice
