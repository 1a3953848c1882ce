#include "Family.h"

#include "pumice/Fusion/Strided.h"
#include "pumice/IR/Edit.h"

namespace pumice {
namespace schedule {
namespace {

/// Numbers of rows for which a product of dynamic size gets a schedule of its own.
constexpr std::array<int64_t, 3> kRowCounts = {16, 128, 2048};

[[noreturn]] void refuseSmallTarget(const Target &target, std::string_view work) {
  const Target least;
  fail(ErrorKind::Unsupported, "the target ", target.name, " allows workgroups of ",
       std::min(target.maxComputeWorkGroupInvocations, target.maxComputeWorkGroupSize[0]),
       " invocations with ", target.maxComputeSharedMemorySize,
       " bytes of shared memory, which is too little for ", work,
       ". Every Vulkan device has a maxComputeWorkGroupInvocations and maxComputeWorkGroupSize of ",
       least.maxComputeWorkGroupInvocations, " and a maxComputeSharedMemorySize of ",
       least.maxComputeSharedMemorySize, ": raise them in the target file, or use --cpu-only.");
}

/// The key in Target::tuning, such as "matrix 1x196x256x2304 window".
std::string problemOf(const Work &work) {
  const Kernel &kernel = work.kernel;
  std::string numbers = work.fragment ? "matrix " : "float ";
  if (kernel.kind == KernelKind::Product)
    return concat(multipliesBytes(kernel) ? "int8 " : numbers, work.batch, "x", work.rows, "x",
                  work.columns, "x", work.inner, kernel.inner.variables.size() > 1 ? " window" : "",
                  work.isStrided ? " strided" : "", kernel.rows.vectorized ? " lhs-across" : "",
                  kernel.rhsAlongColumns ? " rhs-across" : "");
  if (const auto *attention = std::get_if<prim::Attention>(&kernel.anchor))
    return concat("attention ", numbers, work.batch, "x", work.rows, "x",
                  typicalValue(attention->keys), "x", attention->depth, "x", work.columns,
                  work.isStrided ? " strided" : "");
  return concat(kernel.kind, " ", work.rows, kernel.rows.vectorized ? "v" : "", "x", work.inner,
                kernel.inner.vectorized ? "v" : "",
                kernel.reductions.empty() ? ""
                                          : concat(" passes ", kernel.reductionsInPasses().size()),
                " code ", codeSize(kernel.scalars()));
}

class Scheduler {
public:
  Scheduler(const Graph &graph, const FusedGraph &fused, const PlacedKernel &placed,
            Chooser &chooser)
      : graph_(graph), fused_(fused), placed_(placed), chooser_(chooser), target_(chooser.target()),
        rows_(LoopGroup{placed.kernel.rows.variables}.count()), typical_(typicalValue(rows_)) {}

  std::vector<Schedule> run() {
    const Kernel &kernel = placed_.kernel;
    bool innerIsWork = kernel.kind == KernelKind::Scan || kernel.kind == KernelKind::Sort ||
                       kernel.kind == KernelKind::Scatter;
    if (kernel.batch.count() * kernel.rows.count() * kernel.columns.count() == 0 ||
        placed_.skipped == 1 || (innerIsWork && kernel.inner.count() == 0))
      return {};
    if (placed_.typicalRows ||
        (kernel.kind != KernelKind::Product && kernel.kind != KernelKind::Attention))
      return {choose(kernel, placed_.typicalRows.value_or(typicalValue(kernel.rows.count())), 1)};

    int64_t fewest = rows_.range().lower;
    if (fewest <= kMostVectorRows &&
        (placed_.launches.size() == 1 || kernel.kind != KernelKind::Product)) {
      scheduleFewRows(fewest);
      fewest = kMostVectorRows + 1;
    }
    scheduleManyRows(fewest);
    return std::move(schedules_);
  }

private:
  void add(Schedule schedule, int64_t from, int64_t to) {
    schedules_.insert(from <= typical_ && typical_ <= to ? schedules_.begin() : schedules_.end(),
                      std::move(schedule));
  }

  void scheduleFewRows(int64_t fewest) {
    const Kernel &kernel = placed_.kernel;
    Expr few = hasFewRows(kernel);
    int64_t rows = std::clamp<int64_t>(fewest, 1, kMostVectorRows);
    if (placed_.skipped == few)
      return;
    if (kernel.kind == KernelKind::Attention)
      return add(choose(kernel, rows, few), fewest, kMostVectorRows);
    Kernel sums = placed_.fewRows ? *placed_.fewRows : asReduction(kernel);
    add(choose(sums, rows * typicalValue(kernel.batch.count() * kernel.columns.count()), few),
        fewest, kMostVectorRows);
  }

  /// One schedule for each range of rows that is best served in its own way.
  void scheduleManyRows(int64_t fewest) {
    const Kernel &kernel = placed_.kernel;
    int64_t most = upperBound(rows_).value_or(INT64_MAX);
    if (fewest > most)
      return;
    std::set<int64_t> counts = {std::clamp(typical_, fewest, most)};
    if (kernel.halfOperands && fragmentFor(target_))
      for (int64_t count : kRowCounts)
        counts.insert(std::clamp(count, fewest, most));
    std::vector<std::pair<int64_t, Schedule>> ranges;
    for (int64_t count : counts) {
      Schedule schedule = choose(kernel, count, 1);
      if (!ranges.empty() && ranges.back().second.decision.chosen == schedule.decision.chosen)
        ranges.pop_back();
      ranges.emplace_back(count, std::move(schedule));
    }
    for (auto &[count, schedule] : ranges) {
      auto next = counts.upper_bound(count);
      int64_t last = next == counts.end() ? INT64_MAX
                                          : std::llround(std::sqrt(count) * std::sqrt(*next) - 0.5);
      Expr condition = both(isAtMost(fewest, rows_), isAtMost(rows_, last));
      for (std::array<Expr, 3> &grid : schedule.grids)
        grid[0] *= condition;
      add(std::move(schedule), fewest, last);
      fewest = std::min(last, most - 1) + 1;
    }
  }

  Work workOf(const Kernel &kernel, int64_t rows) const {
    auto guess = [](const LoopGroup &group) {
      return std::max<int64_t>(typicalValue(group.count()), 1);
    };
    std::vector<MatrixOperand> operands = matrixOperandsOf(kernel);
    std::vector<Scalar> stored;
    for (const Store &store : kernel.stores)
      stored.push_back(store.value);
    bool isWindowed = placed_.launches.size() > 1,
         narrows = kernel.halfOperands && !operands.empty();
    bool isStrided = narrows && !isWindowed && hasWideMatrices(target_) &&
                     std::ranges::all_of(operands, [&](const MatrixOperand &operand) {
                       return asStrided(graph_, fused_, kernel, operand).has_value();
                     });
    return {graph_,
            fused_,
            kernel,
            target_,
            isWindowed,
            guess(kernel.batch),
            std::max<int64_t>(rows, 1),
            guess(kernel.columns),
            guess(kernel.inner),
            isStrided,
            narrows ? fragmentFor(target_) : std::nullopt,
            static_cast<int64_t>(codeSize(bodiesOf(kernel.anchor))),
            static_cast<int64_t>(codeSize(stored)),
            profileStep(kernel, fused_, graph_)};
  }

  /// Where no candidate keeps every budget, those that come nearest are legal.
  std::vector<Offer> legalOffers(const Work &work, const Wanted &wanted) const {
    std::vector<Offer> offers;
    for (const Family &family : families())
      if (family.kernel == work.kernel.kind)
        family.offer(work, wanted, offers);
    if (offers.empty())
      refuseSmallTarget(target_, concat("a ", work.kernel.kind, " kernel"));
    auto excess = [&](const Offer &offer) { return excessOf(offer.needs, target_); };
    double least = excess(*std::ranges::min_element(offers, {}, excess));
    std::erase_if(
        offers, [&](const Offer &offer) { return excess(offer) > (least > 1 ? least * 1.1 : 1); });
    return offers;
  }

  Schedule choose(const Kernel &kernel, int64_t rows, Expr condition) {
    Work work = workOf(kernel, rows);
    std::string problem = problemOf(work);
    std::vector<Offer> offers = legalOffers(work, chooser_.wanted(problem));
    std::vector<Candidate> candidates;
    for (Offer &offer : offers)
      candidates.push_back(std::move(offer.candidate));
    Choice decision = chooser_.choose(problem, candidates);
    const Offer &offer =
        offers[std::ranges::find(candidates, decision.chosen, &Candidate::setting) -
               candidates.begin()];
    Schedule schedule{kernel, std::move(decision), offer.needs, offer.recipe()};
    if (target_.has(format::kSignedZeroInfNanPreserve))
      schedule.needs.features.insert(format::kSignedZeroInfNanPreserve);
    if (narrowsToHalves(schedule) && target_.has(format::kShaderFloat16) &&
        target_.has(format::kRoundingModeRte))
      schedule.needs.features.insert({format::kShaderFloat16, format::kRoundingModeRte});
    for (const Launch &launch : placed_.launches)
      addGrid(schedule, offer, launch, both(condition, negation(placed_.skipped)));
    return schedule;
  }

  bool narrowsToHalves(const Schedule &schedule) const {
    return schedule.needs.features.contains(format::kCooperativeMatrix) ||
           std::ranges::any_of(placed_.operands, [&](const Operand &operand) {
             return operand.writes &&
                    fused_.tensors.at(operand.tensor).element != graph_[operand.tensor].dtype;
           });
  }

  void addGrid(Schedule &schedule, const Offer &offer, const Launch &launch, Expr condition) const {
    const Kernel &kernel = schedule.kernel;
    Positions positions{kernel.batch.count(), kernel.rows.count(), kernel.columns.count()};
    auto span = [&](size_t group) {
      return launch.positions[group].end - launch.positions[group].begin;
    };
    if (placed_.launches.size() > 1)
      positions = {span(0), span(1), span(2)};
    if (offer.takesRounds)
      schedule.rounds.push_back(positions.batch);
    Expr count = offer.workgroups(positions);
    int64_t widest = target_.maxComputeWorkGroupCount[0];
    // Rows of equal length leave fewer spare workgroups than full ones would.
    Expr height = provably(isAtMost(count, widest)) ? 1 : max(ceilDiv(count, widest), 1);
    schedule.grids.push_back({ceilDiv(count, height) * condition, height, 1});
  }

  const Graph &graph_;
  const FusedGraph &fused_;
  const PlacedKernel &placed_;
  Chooser &chooser_;
  const Target &target_;
  /// Without padding.
  Expr rows_;
  int64_t typical_;
  std::vector<Schedule> schedules_;
};

} // namespace

std::vector<Family> &families() {
  static std::vector<Family> registered;
  return registered;
}

} // namespace schedule

Schedules chooseSchedules(const Graph &graph, const FusedGraph &fused, Chooser &chooser) {
  Schedules schedules;
  for (const PlacedKernel &placed : fused.kernels)
    schedules.push_back(schedule::Scheduler(graph, fused, placed, chooser).run());
  return schedules;
}

std::string Schedule::description() const {
  return concat(decision.problem, ": ", decision.chosen);
}

std::string toString(const Schedules &schedules, const Graph &graph) {
  std::string text;
  for (const std::vector<Schedule> &variants : schedules) {
    for (const Schedule &schedule : variants) {
      const auto &[problem, chosen, reason, runnerUp] = schedule.decision;
      const Needs &needs = schedule.needs;
      text += concat("kernel %", graph[schedule.kernel.members.back()].name, " \"", problem, "\"\n",
                     "  schedule \"", chosen, "\"\n  needs invocations=", needs.invocations,
                     " shared=", needs.sharedBytes, " registers=", needs.registers,
                     " code=", needs.code, " longest=", needs.longest, "\n  because ", reason,
                     runnerUp ? concat(" for \"", *runnerUp, "\"\n") : "\n");
    }
  }
  return text;
}

} // namespace pumice
