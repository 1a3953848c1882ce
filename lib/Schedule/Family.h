// A family of schedules is one file of Families/, which registers itself. See
// docs/adding-a-schedule.md.
#pragma once

#include "pumice/Schedule/Schedule.h"
#include "pumice/Support/Error.h"
#include "pumice/Symbolic/Analysis.h"
#include "pumice/format/features.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace pumice::schedule {

/// How many positions of the batch, the rows and the columns a launch covers.
struct Positions {
  Expr batch;
  Expr rows;
  Expr columns;
};

/// What a kernel with reductions evaluates at each position of `inner`.
struct StepProfile {
  /// Operations for each lane, and for each vector of them, such as those of an address.
  int64_t laneCode = 0;
  int64_t vectorCode = 0;
  /// The same, where each pass over the row computes its values anew.
  int64_t loopedLaneCode = 0;
  int64_t loopedVectorCode = 0;
  /// Operations for each row, however many lanes there are.
  int64_t rowCode = 0;
  int64_t passes = 0;
  /// The levels of a quantized weight that fill a 16-byte load, or 0 without any.
  int64_t levelsInLoad = 0;
  /// Loads that differ from row to row, and all of them.
  int64_t rowLoads = 0;
  int64_t loads = 0;
  /// The same, of those that several passes use.
  int64_t reusedRowLoads = 0;
  int64_t reusedLoads = 0;
  /// The bytes of an element of each, summed, and the fewest of any.
  double bytes = 0;
  int64_t narrowest = 4;
  /// Loads whose addresses wait for other loads.
  int64_t gathers = 0;
  /// The bound on the positions of `inner`.
  std::optional<int64_t> mostPositions;
};
StepProfile profileStep(const Kernel &kernel, const FusedGraph &fused, const Graph &graph);

/// A kernel at one guess of its sizes, on one target.
struct Work {
  const Graph &graph;
  const FusedGraph &fused;
  const Kernel &kernel;
  const Target &target;
  bool isWindowed;
  /// Guessed counts of positions. They may decide speed, and nothing else.
  int64_t batch, rows, columns, inner;
  /// Whether every operand of a product or of attention is a plain matrix of halves.
  bool isStrided;
  /// The fragment of the cooperative matrices that may multiply them.
  std::optional<MatrixShape> fragment;
  /// The `codeSize` of the operands, and of the stores.
  int64_t operandCode, storeCode;
  StepProfile step;

  const Rates &rates() const { return target.rates; }
  double units() const { return static_cast<double>(target.computeUnits); }
  /// The most steps of `length` positions that a loop over `inner` takes.
  int64_t innerSteps(int64_t length) const;
  /// Workgroups with these needs that one compute unit holds at a time.
  double resident(const Needs &needs) const;
};

/// A power of two.
int64_t largestWorkgroup(const Target &target);
bool hasShuffles(const Target &target);
bool hasWideMatrices(const Target &target);
std::optional<MatrixShape> fragmentFor(const Target &target);
/// Adds what shuffles need, or the cooperative matrices of `fragment`, or those that span a
/// workgroup.
Needs withShuffles(Needs needs, const Target &target);
Needs withMatrices(Needs needs, const Target &target, MatrixShape fragment);
Needs withWideMatrices(Needs needs, const Target &target);

inline double real(int64_t value) { return static_cast<double>(value); }
inline int64_t groupsOf(int64_t size, int64_t group) { return (size + group - 1) / group; }
inline int64_t powerOfTwoAbove(int64_t value) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(std::max<int64_t>(value, 1))));
}
/// The most steps of `length` positions that a loop over `count` takes, or a guess without a bound.
int64_t mostSteps(Expr count, int64_t length);
inline Constant flag(std::string name, bool value) {
  return {std::move(name), value ? 1 : 0, true};
}

/// A candidate of any family.
struct Offer {
  Candidate candidate;
  Needs needs;
  std::function<Recipe()> recipe;
  std::function<Expr(const Positions &)> workgroups;
  /// It is dispatched once for each position of the batch.
  bool takesRounds = false;
};

struct Family {
  KernelKind kernel;
  void (*offer)(const Work &, const Wanted &, std::vector<Offer> &);
};
std::vector<Family> &families();
bool isWithinLimits(const Needs &needs, const Target &target);
/// How many times over a budget it goes, or 1.
double excessOf(const Needs &needs, const Target &target);

template <class Kind>
concept DispatchedInRounds = requires { Kind::kTakesRounds; };

template <class Kind> struct Registration {
  Registration() noexcept { families().push_back({Kind::kKernel, offer}); }

  /// A family may have thousands of candidates, so only those that can matter become offers.
  static void offer(const Work &work, const Wanted &wanted, std::vector<Offer> &offers) {
    std::vector<std::pair<double, Kind>> ranking;
    for (const Kind &candidate : Kind::candidates(work))
      ranking.emplace_back(candidate.cost(work), candidate);
    std::ranges::stable_sort(ranking, {}, &std::pair<double, Kind>::first);
    bool isMeasured = wanted.measured && wanted.measured->kind == Kind::kName;
    int withinBudgets = 0;
    for (const auto &[cost, candidate] : ranking) {
      auto values = std::bit_cast<std::array<int64_t, Kind::kParameters.size()>>(candidate);
      if (!wanted.all && withinBudgets >= 2 &&
          !(isMeasured && std::ranges::equal(values, wanted.measured->parameters, {}, {},
                                             &std::pair<std::string, int64_t>::second)))
        continue;
      Needs needs = candidate.needs(work);
      if (!isWithinLimits(needs, work.target))
        continue;
      withinBudgets += excessOf(needs, work.target) == 1 ? 1 : 0;
      Setting setting{std::string(Kind::kName)};
      for (size_t position = 0; position < values.size(); ++position)
        setting.parameters.emplace_back(Kind::kParameters[position], values[position]);
      auto recipe = [&work, candidate] { return candidate.recipe(work); };
      auto workgroups = [&work, candidate](const Positions &positions) {
        return candidate.workgroups(work, positions);
      };
      offers.push_back({{std::move(setting), cost},
                        std::move(needs),
                        recipe,
                        workgroups,
                        DispatchedInRounds<Kind>});
    }
  }
};

} // namespace pumice::schedule
