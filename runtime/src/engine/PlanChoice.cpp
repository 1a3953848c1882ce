#include "engine/PlanChoice.h"

#include "gpu/Requirements.h"
#include "gpu/SelfTest.h"
#include "pumice/format/container.h"
#include "support/Failure.h"

namespace pumice::engine {

const fb::Plan &planNamed(const fb::Program &program, const fb::EntryPoint &entryPoint,
                          std::string_view name) {
  if (name == format::kBaselinePlan)
    return baselineOf(entryPoint);
  const fb::Plan *found = &baselineOf(entryPoint);
  Names known = {format::kBaselinePlan};
  forEachPlan(program, [&](const fb::EntryPoint &owner, const fb::Plan &plan) {
    known.emplace(text(plan.name()));
    if (&owner == &entryPoint && name == text(plan.name()))
      found = &plan;
  });
  if (!known.contains(name))
    raise(PUMICE_ERROR_USAGE, "the program has no plan '", name,
          "'. Choose one of: ", joined(known, ", "), ".");
  return *found;
}

PlanChoice::PlanChoice(const fb::Program &program, const fb::EntryPoint &entryPoint,
                       const Device *device, std::string_view wanted, bool testsDevice) {
  const fb::Plan *only = wanted.empty() ? nullptr : &planNamed(program, entryPoint, wanted);
  std::vector<std::string> missing;
  for (const fb::Plan *plan : *entryPoint.plans()) {
    if (plan_ || (only && plan != only)) {
      reasons_.emplace_back(only ? "another plan was asked for" : "an earlier plan runs");
      continue;
    }
    if (device)
      missing = unmetRequirements(*plan, *device);
    if (device && testsDevice && missing.empty())
      missing = failedSelfTests(*plan, *device);
    if (missing.empty()) {
      plan_ = plan;
      position_ = reasons_.size();
    }
    reasons_.push_back("the device lacks " + joined(missing, "; "));
  }
  if (!plan_ && only && only != &baselineOf(entryPoint))
    raise(PUMICE_ERROR_DEVICE, "for the plan '", wanted, "' the Vulkan device ",
          device->physical().info().name, " lacks:\n  ", joined(missing, "\n  "),
          "\nAsk for no plan, to get the best that the device can run.");
  if (!plan_)
    raise(PUMICE_ERROR_DEVICE, "the program was lowered for the target '", text(program.target()),
          "', and the Vulkan device ", device->physical().info().name, " lacks:\n  ",
          joined(missing, "\n  "),
          "\nLower the model for this device with --target native, or for any with --target "
          "generic.");

  for (uint32_t index = 0; index < reasons_.size(); ++index)
    verdicts_.push_back({text(entryPoint.plans()->Get(index)->name()),
                         index == position_ ? nullptr : reasons_[index].c_str()});
}

} // namespace pumice::engine
