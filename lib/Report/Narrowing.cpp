#include "pumice/Report/Cautions.h"
#include "pumice/Report/TextWriter.h"

#include <cmath>
#include <llvm/ADT/StringRef.h>
#include <random>

namespace pumice {
namespace {

/// Nearly every export admits a size of 0 that a reshape then refuses, as PyTorch's does.
Interval ordinaryRange(Interval range) {
  return range.lower == 0 && range.upper > 1 ? Interval{1, range.upper} : range;
}

constexpr size_t kExamples = 2;
constexpr int kSamples = 4000;
/// Pumice's own guards turn down huge tensors too, which says nothing about a size with no bound.
constexpr int64_t kHorizonOfNodes = 256;
/// Examples start here, since a size of 1 is seldom what the user has in mind.
constexpr int64_t kUsualSize = 224;

using Condition = SizeSpace::Condition;

enum class Origin : uint8_t { Tracing, Node, Target };

Origin originOf(const Model &model, const Guard &guard) {
  if (std::ranges::count(model.guards, guard.condition, &Guard::condition) > 0)
    return Origin::Tracing;
  return guard.message.starts_with("node '") ? Origin::Node : Origin::Target;
}

std::vector<SizeChoice> drawSamples(const SizeSpace &space) {
  std::mt19937_64 random(0);
  std::vector<SizeChoice> samples(kSamples);
  for (SizeChoice &sizes : samples) {
    for (size_t symbol = 0; symbol < space.symbols().size(); ++symbol) {
      Interval range = ordinaryRange(space.searchRange(symbol));
      uint64_t count = static_cast<uint64_t>(range.upper) - range.lower + 1;
      sizes.push_back(static_cast<int64_t>(range.lower + random() % count));
    }
  }
  return samples;
}

/// Finds sizes that one guard refuses. Best are those that nothing else refuses.
class ExampleFinder {
public:
  ExampleFinder(const SizeSpace &space, const Condition &condition, Origin origin)
      : space_(space), condition_(condition), origin_(origin),
        horizon_(origin == Origin::Tracing ? SizeSpace::kHorizon : kHorizonOfNodes) {}

  std::vector<SizeChoice> find(const SizeChoice &usual, std::span<const SizeChoice> samples) {
    // Equal sizes come first: a model's own size is mostly a square.
    scan(usual, condition_.symbols);
    for (const size_t &symbol : condition_.symbols)
      if (condition_.symbols.size() > 1)
        scan(usual, std::span(&symbol, 1));
    for (const SizeChoice &sizes : samples)
      if (alone_.empty())
        consider(sizes);
    return alone_.empty() ? shared_ : alone_;
  }

private:
  /// Gives these symbols one value after another, stopping at the first that is a good example.
  void scan(SizeChoice sizes, std::span<const size_t> symbols) {
    auto isExample = [&](int64_t value) {
      for (size_t symbol : symbols) {
        Interval range = ordinaryRange(space_.searchRange(symbol, horizon_));
        sizes[symbol] = std::clamp(value, range.lower, range.upper);
      }
      return consider(sizes);
    };
    for (int64_t value = kUsualSize; value <= SizeSpace::kHorizon; ++value)
      if (isExample(value))
        return;
    for (int64_t value = kUsualSize - 1; value >= -1; --value)
      if (isExample(value))
        return;
    isExample(INT64_MAX) || isExample(INT64_MIN);
  }

  bool consider(const SizeChoice &sizes) {
    auto isWithin = [&](size_t i) {
      return ordinaryRange(space_.searchRange(i, horizon_)).contains(sizes[i]);
    };
    if (condition_.holds(sizes) || !std::ranges::all_of(condition_.symbols, isWithin))
      return false;
    bool isAlone = true;
    for (const Condition &other : space_.conditions()) {
      if (&other == &condition_ || other.holds(sizes))
        continue;
      // A node's guard mostly repeats what tracing has recorded.
      if (origin_ != Origin::Tracing && &other < &condition_)
        return false;
      isAlone = false;
    }
    std::vector<SizeChoice> &examples = isAlone ? alone_ : shared_;
    if (examples.size() < (isAlone ? kExamples : 1) && std::ranges::count(examples, sizes) == 0)
      examples.push_back(sizes);
    return isAlone;
  }

  const SizeSpace &space_;
  const Condition &condition_;
  Origin origin_;
  int64_t horizon_;
  std::vector<SizeChoice> alone_;
  std::vector<SizeChoice> shared_;
};

/// The importer words a traced guard as "... where CONDITION; REMEDY".
std::string conditionText(const Guard &guard, Origin origin) {
  llvm::StringRef traced = llvm::StringRef(guard.message).split(" where ").second.split(';').first;
  return origin == Origin::Tracing && !traced.empty() ? traced.str() : guard.message;
}

std::string remedyFor(Origin origin) {
  if (origin == Origin::Tracing)
    return "Export followed the model's Python code for the example's sizes. If you need the "
           "refused ones, use torch.cond, torch.sym_min, torch.sym_max or // in place of `if` and "
           "int() on sizes, or export another entry point with such an example. If not, declare "
           "narrower ranges.";
  if (origin == Origin::Node)
    return "Declare a range that meets it with Dim(min=..., max=...) or a multiple such as "
           "4 * Dim(...), or change that node.";
  return "Lower the bound with --bound, or choose a target with larger limits.";
}

} // namespace

Narrowing findNarrowing(const Model &model, const Graph &graph) {
  SizeSpace space(graph);
  if (space.conditions().empty())
    return {};
  SizeChoice usual = space.allNear(kUsualSize);
  usual = space.admittedNear(usual).value_or(usual);
  std::vector<SizeChoice> samples = drawSamples(space);
  std::vector<bool> isRefused(samples.size());

  Narrowing narrowing;
  for (const Condition &condition : space.conditions()) {
    Origin origin = originOf(model, condition.guard);
    auto isBounded = [&](size_t symbol) { return space.symbols()[symbol].range().hasUpper(); };
    if (origin == Origin::Target && !std::ranges::all_of(condition.symbols, isBounded))
      continue;
    NarrowingGuard guard{.condition = conditionText(condition.guard, origin),
                         .remedy = remedyFor(origin)};
    for (const SizeChoice &sizes : ExampleFinder(space, condition, origin).find(usual, samples))
      guard.refused.push_back(space.nameSizes(sizes, condition.symbols));
    if (guard.refused.empty())
      continue;
    size_t count = 0;
    for (size_t sample = 0; sample < samples.size(); ++sample) {
      if (!condition.holds(samples[sample])) {
        ++count;
        isRefused[sample] = true;
      }
    }
    guard.refusedShare = static_cast<double>(count) / kSamples;
    narrowing.guards.push_back(std::move(guard));
  }
  narrowing.refusedShare = static_cast<double>(std::ranges::count(isRefused, true)) / kSamples;
  return narrowing;
}

std::string shareText(double share) {
  if (share < 0.005)
    return "under 1%";
  return share >= 0.995 ? "over 99%" : concat("about ", std::lround(share * 100), "%");
}

void writeNarrowing(TextWriter &out, const Narrowing &narrowing) {
  if (narrowing.guards.empty())
    return;
  out.heading(
      concat("Guards refuse ", shareText(narrowing.refusedShare), " of the declared sizes"));
  for (size_t position = 0; position < narrowing.guards.size(); ++position) {
    const NarrowingGuard &guard = narrowing.guards[position];
    std::vector<std::string> examples;
    for (const std::vector<NamedSize> &sizes : guard.refused)
      examples.push_back(join(sizes));
    out.styled(TextWriter::Style::Yellow, "  ", guard.condition).line();
    out.line("    refuses ", shareText(guard.refusedShare), ", such as ", join(examples, "; or "));
    if (position + 1 == narrowing.guards.size() ||
        narrowing.guards[position + 1].remedy != guard.remedy)
      out.line("  ", guard.remedy);
  }
}

std::string cautionsText(const Model &model, const Graph &graph) {
  TextWriter out(false);
  if (std::optional<std::string> advice = trainingAdviceFor(model))
    out.line(*advice);
  writeNarrowing(out, findNarrowing(model, graph));
  return llvm::StringRef(out.take()).ltrim().str();
}

} // namespace pumice
