#include "Families/Rows.h"

#include "pumice/IR/Rewrite.h"

namespace pumice {

LoopGroup runsOf(const Kernel &kernel, const RowLoops &loops) {
  LoopGroup group = kernel.rows;
  Expr &along = group.variables[group.variables.size() - 2];
  along = Expr::variable(along->number, ceilDiv(along->operands[0], loops.rowLanes / kLanes));
  return group;
}

namespace schedule {
namespace {

constexpr int64_t kLongestRun = 4;
/// A sum of floats loses accuracy as one invocation's share of it grows.
constexpr int64_t kMostAccurateSteps = 512;
/// More steps than this hide no more latency by being written out, and take long to compile.
constexpr int64_t kMostUnrolledSteps = 64;

/// Overlapping windows read the same pixels, so an invocation may take a run of them.
bool windowsOverlap(const Work &work) {
  const Kernel &kernel = work.kernel;
  const std::vector<Expr> &rows = kernel.rows.variables;
  if (kernel.kind != KernelKind::Rows || kernel.reductions.size() != 1 || kernel.inner.vectorized ||
      !kernel.rows.vectorized || rows.size() < 2 || kernel.inner.variables.empty() ||
      work.isWindowed || kernel.limit || std::ranges::any_of(kernel.stores, &Store::perElement))
    return false;
  Expr along = rows[rows.size() - 2], tap = kernel.inner.variables.back();
  return tap->operands[0].constant() && along->operands[0].range().upper > kLongestRun &&
         std::ranges::any_of(loadsOf(kernel.reductions[0].term), [&](Scalar load) {
           return std::ranges::any_of(load->index, [&](Expr position) {
             return position.uses(along->number) && position.uses(tap->number);
           });
         });
}

/// Several vectors at a time can make one 16-byte load of halves, or of levels.
std::vector<int64_t> lanesOf(const Work &work) {
  const LoopGroup &inner = work.kernel.inner;
  if (!inner.vectorized || inner.variables.empty())
    return {1};
  std::vector<int64_t> all;
  for (int64_t lanes : {work.step.levelsInLoad, work.step.narrowest < 4 ? 2 * kLanes : 0})
    if (lanes != 0 && provablyDivisible(inner.variables.back()->operands[0], lanes))
      all.push_back(lanes);
  // With four lanes, each step would have to work out which half of a byte it reads.
  if (all.empty() || work.step.levelsInLoad == 0)
    all.push_back(kLanes);
  return all;
}

int64_t tapsOf(const Kernel &kernel) {
  return kernel.inner.variables.empty()
             ? 0
             : kernel.inner.variables.back()->operands[0].constant().value_or(0);
}

/// The positions that a row's loop is likely to run over, which a limit cuts short.
int64_t likelyPositions(const Work &work) {
  constexpr int64_t kSkew = 4;
  if (!work.kernel.limit)
    return work.inner;
  int64_t limits = 1;
  for (Expr variable : work.kernel.rows.variables)
    limits *= work.kernel.limit->uses(variable->number) ? typicalValue(variable->operands[0]) : 1;
  return std::min(work.inner, kSkew * groupsOf(work.inner, std::max<int64_t>(limits, 1)));
}

/// What follows from a candidate and the work together.
struct Walk {
  RowLoops loops;
  int64_t steps;
  /// Operations in one step of an invocation, and outside the steps.
  int64_t stepCode;
  int64_t restCode;
  int64_t sharedRounds = 0;

  Walk(const Rows &rows, const Work &work)
      : loops(rows.loops(work)), steps(loops.unrolledSteps.value_or(
                                     groupsOf(likelyPositions(work), rows.lanes * rows.parts))) {
    const StepProfile &step = work.step;
    const Kernel &kernel = work.kernel;
    bool isUnrolled = loops.unrolledSteps.has_value();
    int64_t lanes = loops.rowLanes * rows.lanes, vectors = groupsOf(lanes, kLanes);
    // A run of windows shares its loads, and several invocations must each find their position.
    int64_t loaded = loops.slides() && rows.unroll != Rows::kLoop ? 1 : vectors;
    int64_t finding = rows.parts > 1 || rows.unroll == Rows::kLoop
                          ? 3 * (std::ssize(kernel.inner.variables) - 1)
                          : 0;
    // Steps that are written out for the bound are each masked, and so are their loads.
    int64_t masking =
        isUnrolled && !kernel.inner.count().constant() ? lanes + 3 * step.loads + 2 : 0;
    stepCode = masking + loops.rowLanes * step.rowCode +
               lanes * (isUnrolled ? step.laneCode : step.loopedLaneCode) +
               loaded * (isUnrolled ? step.vectorCode : step.loopedVectorCode) +
               (isUnrolled ? 1 : step.passes) * std::max<int64_t>(finding, 0);
    for (int64_t left = rows.parts / loops.shuffledParts; left > 1; left = left > 8 ? left / 2 : 1)
      ++sharedRounds;
    int64_t combining =
        2 * std::countr_zero(static_cast<uint64_t>(loops.shuffledParts)) +
        (sharedRounds == 0
             ? 0
             : 4 * sharedRounds + 2 * std::min<int64_t>(rows.parts / loops.shuffledParts, 8));
    restCode = 24 + std::ssize(kernel.reductions) * loops.rowLanes * combining +
               (std::ranges::all_of(kernel.stores, &Store::perElement)
                    ? 0
                    : loops.rowLanes * (work.storeCode + 4));
  }
};

const Registration<Rows> kRows;

} // namespace

RowLoops Rows::loops(const Work &work) const {
  RowLoops loops{.parts = parts,
                 .shuffledParts = shuffle != 0 ? std::min(parts, work.target.subgroupSize) : 1,
                 .rowLanes = work.kernel.rows.vectorized ? kLanes * run : 1,
                 .innerLanes = lanes};
  if (unroll >= kWhole)
    loops.unrolledSteps = groupsOf(work.step.mostPositions.value_or(0), lanes * parts);
  else if (unroll == kWindowRows)
    loops.stepsAtOnce = tapsOf(work.kernel);
  return loops;
}

std::vector<Rows> Rows::candidates(const Work &work) {
  const Kernel &kernel = work.kernel;
  int64_t largest = largestWorkgroup(work.target);
  int64_t fewestThreads =
      std::min<int64_t>(std::max<int64_t>(64, work.target.subgroupSize), largest);
  bool slides = windowsOverlap(work);
  std::vector<Rows> all;
  for (int64_t lanes : lanesOf(work)) {
    int64_t most =
        groupsOf(std::min<int64_t>(work.step.mostPositions.value_or(INT32_MAX), INT32_MAX), lanes);
    for (int64_t parts = 1;
         parts <= largest && (parts == 1 || (parts < 2 * most && work.step.passes > 0));
         parts *= 2) {
      if (groupsOf(likelyPositions(work), lanes * parts) > kMostAccurateSteps &&
          2 * parts <= largest)
        continue;
      std::vector<int64_t> unrolls;
      // Positions past the end are masked, but a window holds nothing for them to load.
      if (work.step.passes == 0 ||
          (groupsOf(most, parts) <= kMostUnrolledSteps && !work.isWindowed && !kernel.limit))
        unrolls = parts > 1 ? std::vector<int64_t>{kWholeLoadedFirst, kWhole}
                            : std::vector<int64_t>{kWhole};
      if (parts == 1 && !kernel.inner.vectorized && kernel.inner.variables.size() > 1 &&
          tapsOf(kernel) > 1)
        unrolls.push_back(kWindowRows);
      if (work.step.passes > 0)
        unrolls.push_back(kLoop);
      int64_t shuffle = parts > 1 && kernel.inner.vectorized && hasShuffles(work.target) ? 1 : 0;
      for (int64_t unroll : unrolls)
        for (int64_t threads = std::max(parts, fewestThreads); threads <= largest; threads *= 2)
          for (int64_t run = 1; run <= (slides && parts == 1 ? kLongestRun : 1); run *= 2)
            all.push_back({parts, unroll, threads, run, lanes, shuffle});
    }
  }
  return all;
}

Needs Rows::needs(const Work &work) const {
  Walk walk(*this, work);
  const RowLoops &loops = walk.loops;
  Needs needs{.invocations = threads};
  for (const Reduction &reduction : work.kernel.reductions)
    if (parts > loops.shuffledParts)
      needs.sharedBytes += loops.rowLanes * threads * (reduction.term.type() == DType::I64 ? 8 : 4);
  // What several passes read stays in registers between them.
  auto wordsOf = [&](int64_t loads, int64_t rowLoads) {
    return lanes * (rowLoads * loops.rowLanes / run + loads - rowLoads);
  };
  int64_t perStep = wordsOf(work.step.loads, work.step.rowLoads);
  int64_t held = std::min(perStep, 4 * loops.rowLanes);
  if (unroll == kWholeLoadedFirst)
    held = walk.steps * perStep;
  else if (unroll == kWhole)
    held = std::max(held, walk.steps * wordsOf(work.step.reusedLoads, work.step.reusedRowLoads));
  needs.registers = 20 + std::ssize(work.kernel.reductions) * loops.rowLanes + held +
                    (loops.slides() ? loops.rowLanes : 0) +
                    (work.step.levelsInLoad != 0 ? lanes + loops.rowLanes * lanes / 8 : 0);
  needs.code = walk.restCode + walk.stepCode * loops.unrolledSteps.value_or(loops.stepsAtOnce);
  // A level takes more operations in the shader than a driver leaves of them.
  if (work.step.levelsInLoad != 0)
    needs.code = needs.code * 7 / 4;
  needs.longest =
      work.step.passes * (work.kernel.limit ? walk.steps : work.innerSteps(lanes * parts));
  return shuffle != 0 ? withShuffles(std::move(needs), work.target) : needs;
}

double Rows::cost(const Work &work) const {
  const Rates &rates = work.rates();
  const StepProfile &step = work.step;
  Walk walk(*this, work);
  const RowLoops &loops = walk.loops;
  bool isUnrolled = loops.unrolledSteps.has_value();
  double steps = real(walk.steps), passes = real(step.passes);
  double groups = std::ceil(real(groupsOf(work.rows, loops.rowLanes) * parts) / real(threads));
  double turns = std::ceil(groups / work.units()), invocations = turns * real(threads);

  double looping = isUnrolled ? 0 : 4 * passes / real(loops.stepsAtOnce);
  double operations = real(walk.restCode) + steps * (real(walk.stepCode) + looping);
  double issuing = invocations * operations / rates.lanes;

  double side = real(step.narrowest *
                     (work.kernel.inner.vectorized ? parts * lanes : threads / parts * kLanes));
  double waste = std::sqrt(rates.lineBytes / std::min(side, rates.lineBytes));
  // Each load is at most 16 bytes, and costs about the same if it is less.
  waste *= step.narrowest * std::max(lanes, kLanes) < 16 && work.kernel.inner.vectorized ? 1.25 : 1;
  double shared = loops.slides() && unroll != kLoop ? real(run) : 1;
  double likelySteps = real(likelyPositions(work)) / real(lanes * parts);
  double bytes = std::max(likelySteps, std::min(steps, 1.0)) * step.bytes *
                 real(lanes * loops.rowLanes) / shared;
  double fetching =
      invocations * bytes * waste * (isUnrolled ? 1 : std::sqrt(passes)) / rates.cacheBytes;

  double waits =
      isUnrolled
          ? (unroll == kWhole && parts > 1 ? std::min(passes + 1, 2.0) : 1)
          : 1 + passes * std::ceil(steps / (rates.overlappedSteps * real(loops.stepsAtOnce)));
  waits *= 1 + real(step.gathers) / 2;
  double exchanges =
      std::log2(loops.shuffledParts) * rates.shuffle + real(walk.sharedRounds) * 3 * rates.barrier;
  double alone = waits * rates.memoryLatency + 2 * operations +
                 real(std::ssize(work.kernel.reductions)) * exchanges;
  return std::hypot(issuing, fetching, std::ceil(turns / work.resident(needs(work))) * alone) +
         turns * rates.workgroupStart;
}

Recipe Rows::recipe(const Work &work) const {
  return {.loadsEarly = unroll == kWholeLoadedFirst, .loops = loops(work)};
}

Expr Rows::workgroups(const Work &work, const Positions &positions) const {
  RowLoops walked = loops(work);
  return walked.slides() ? ceilDiv(runsOf(work.kernel, walked).count(), threads * kLanes)
                         : ceilDiv(positions.rows, threads / parts * walked.rowLanes);
}

} // namespace schedule
} // namespace pumice
