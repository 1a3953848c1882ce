// A step of a recurrence is a kernel of rows. Each step is a dispatch, or one workgroup takes them
// all.
#include "Families/Rows.h"

namespace pumice::schedule {
namespace {

template <bool IsResident> struct Recurring {
  static constexpr KernelKind kKernel = KernelKind::Recurrence;
  static constexpr std::array kParameters = Rows::kParameters;
  Rows step;

  /// What a step loads first already fits the registers, so its weights can stay there.
  bool holdsWeights(const Work &work) const {
    return IsResident && step.unroll == Rows::kWholeLoadedFirst && stepGroups(work) == 1 &&
           std::ranges::none_of(work.kernel.stores, &Store::perElement);
  }

  Needs needs(const Work &work) const {
    Needs needs = step.needs(work);
    // The first state and the last step's are one value as soon as they are loaded.
    if (holdsWeights(work) && work.step.loads - work.step.rowLoads > 1)
      needs.registers -= groupsOf(work.inner, step.parts);
    if (IsResident)
      needs.longest =
          std::min<int64_t>(
              upperBound(work.kernel.batch.count() * stepGroups(work)).value_or(INT32_MAX),
              INT32_MAX) *
          (1 + (step.unroll >= Rows::kWhole ? 0 : needs.longest));
    return needs;
  }

  double cost(const Work &work) const {
    if (!IsResident)
      return real(work.batch) * (work.rates().dispatch + step.cost(work));
    Work alone = work;
    alone.rows = step.threads / step.parts * kLanes;
    double each = step.cost(alone);
    if (holdsWeights(work)) {
      // It waits for its state to be written and read again. Half of its code only loads weights.
      double issuing = real(step.needs(work).code * step.threads) / 2 / work.rates().lanes;
      each = std::min(each, 2 * work.rates().memoryLatency + issuing);
    }
    return real(work.batch * groupsOf(work.rows, alone.rows)) * each;
  }

  Recipe recipe(const Work &work) const {
    Recipe recipe = step.recipe(work);
    recipe.loops.holdsWeights = holdsWeights(work);
    if (recipe.loops.holdsWeights)
      return recipe;
    recipe.templates = {"recurrence.glsl"};
    recipe.constants = {{"RESIDENT", IsResident ? 1 : 0}, {"STEP_GROUPS", stepGroups(work)}};
    return recipe;
  }

  Expr workgroups(const Work &work, const Positions &positions) const {
    return min(positions.batch, 1) * (IsResident ? min(positions.rows, 1) : stepGroups(work));
  }

  Expr stepGroups(const Work &work) const {
    return step.workgroups(work, {1, work.kernel.rows.count(), 1});
  }
};

template <class Kind> std::vector<Kind> eachStepAs(const Work &work) {
  std::vector<Kind> all;
  for (const Rows &step : Rows::candidates(work))
    all.push_back({{step}});
  return all;
}

struct Stepwise : Recurring<false> {
  static constexpr std::string_view kName = "stepwise";
  static constexpr bool kTakesRounds = true;
  static std::vector<Stepwise> candidates(const Work &work) { return eachStepAs<Stepwise>(work); }
};
const Registration<Stepwise> kStepwise;

struct Resident : Recurring<true> {
  static constexpr std::string_view kName = "resident";
  static std::vector<Resident> candidates(const Work &work) { return eachStepAs<Resident>(work); }
};
const Registration<Resident> kResident;

} // namespace
} // namespace pumice::schedule
