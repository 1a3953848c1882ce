#pragma once

#include "gpu/Device.h"

#include <span>

namespace pumice::engine {

/// The plan that a name stands for in an entry point, which is its baseline if it has no such plan.
/// A name that no entry point knows is refused.
const fb::Plan &planNamed(const fb::Program &program, const fb::EntryPoint &entryPoint,
                          std::string_view name);

/// The plan of an entry point that runs, and why each other one does not.
class PlanChoice {
public:
  /// Takes the plan that is `wanted`, or if that is empty the first that the device can run.
  /// `device` is null for a program that needs none.
  PlanChoice(const fb::Program &program, const fb::EntryPoint &entryPoint, const Device *device,
             std::string_view wanted, bool testsDevice = true);
  PlanChoice(const PlanChoice &) = delete;
  PlanChoice &operator=(const PlanChoice &) = delete;

  const fb::Plan &plan() const { return *plan_; }
  std::span<const pumice_plan> verdicts() const { return verdicts_; }
  const pumice_plan &chosen() const { return verdicts_[position_]; }

private:
  const fb::Plan *plan_ = nullptr;
  size_t position_ = 0;
  std::vector<std::string> reasons_;
  std::vector<pumice_plan> verdicts_;
};

} // namespace pumice::engine
