// The one way in which a loaded program changes: its replaceable weights.
#pragma once

#include "support/Cancellation.h"

#include <condition_variable>
#include <mutex>
#include <set>
#include <shared_mutex>
#include <span>

namespace pumice::engine {

struct Program;

/// Keeps calls and changes of weights apart. A change that waits goes before later calls.
class WeightsLock {
public:
  std::shared_lock<WeightsLock> forCall(Cancellation &cancellation);
  std::unique_lock<WeightsLock> forChange();

  // For the locks above.
  void unlock_shared();
  void unlock();

private:
  std::mutex mutex_;
  std::condition_variable released_;
  size_t calls_ = 0;
  /// Those that wait, and the one that is being made.
  size_t changes_ = 0;
  bool isChanging_ = false;
};

/// Checks every value before it writes any.
void setWeights(const Program &program, std::span<const pumice_named_value> weights);
/// Keeps the weights as they are during a call. Refuses those that a failure left half set.
std::shared_lock<WeightsLock> holdWeights(const Program &program, Cancellation &cancellation);

} // namespace pumice::engine
