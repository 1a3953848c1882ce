// The one way in which a loaded program changes: its replaceable weights.
#pragma once

#include "pumice/pumice.h"

#include <mutex>
#include <shared_mutex>
#include <span>

namespace pumice::engine {

struct Program;

/// Keeps calls and changes of weights apart. A change that waits goes before later calls.
class WeightsLock {
public:
  std::shared_lock<std::shared_mutex> forCall() {
    std::scoped_lock turn(turn_);
    return std::shared_lock(use_);
  }
  std::unique_lock<std::shared_mutex> forChange() {
    std::scoped_lock turn(turn_);
    return std::unique_lock(use_);
  }

private:
  std::mutex turn_;
  std::shared_mutex use_;
};

/// Checks every value before it writes any.
void setWeights(const Program &program, std::span<const pumice_named_value> weights);

} // namespace pumice::engine
