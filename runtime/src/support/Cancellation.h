#pragma once

#include "support/Failure.h"

#include <atomic>
#include <chrono>

namespace pumice::engine {

/// Whether the application wants the call in progress stopped.
class Cancellation {
public:
  static constexpr std::chrono::milliseconds kInterval{20};

  explicit Cancellation(const pumice_instance_options &options)
      : ask_(options.should_cancel), userData_(options.user_data) {}

  /// Safe on any thread, and in a signal handler.
  void request() { requested_ = true; }

  /// Only a call on the application's own thread may run its callback.
  void beginCall(bool onCallersThread) {
    requested_ = false;
    checkAsks_ = onCallersThread;
    if (ask_)
      nextQuestion_ = std::chrono::steady_clock::now() + kInterval;
  }

  /// Runs the callback, if it is time.
  void ask() {
    if (!ask_ || requested_ || std::chrono::steady_clock::now() < nextQuestion_)
      return;
    if (ask_(userData_) != 0)
      request();
    nextQuestion_ = std::chrono::steady_clock::now() + kInterval;
  }

  /// Throws if the call is to stop.
  void check() {
    if (checkAsks_)
      ask();
    if (requested_)
      raise(PUMICE_ERROR_CANCELLED, "the call was cancelled");
  }

private:
  int (*ask_)(void *);
  void *userData_;
  std::atomic<bool> requested_ = false;
  bool checkAsks_ = false;
  std::chrono::steady_clock::time_point nextQuestion_;
};

} // namespace pumice::engine
