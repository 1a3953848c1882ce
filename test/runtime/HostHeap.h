#pragma once

#include "Ration.h"

#include <utility>

namespace pumice::test {

/// The tests' own `operator new`, which counts, and fails on request.
struct HostHeap {
  /// While it lives, each allocation of this thread asks the ration, if there is one.
  class Rationed {
  public:
    explicit Rationed(Ration *own) : outer_(std::exchange(ration, own)) {}
    Rationed(const Rationed &) = delete;
    Rationed &operator=(const Rationed &) = delete;
    ~Rationed() { ration = outer_; }

  private:
    Ration *outer_;
  };

  static inline thread_local Ration *ration = nullptr;
  static inline thread_local size_t allocationCount = 0;
  static inline std::atomic<size_t> liveBytes = 0;
};

} // namespace pumice::test
