#pragma once

#include "engine/Interpreter.h"

#include <future>

namespace pumice::engine {

/// A program's state, and the memory for calling each of its entry points.
class Instance {
public:
  Instance(std::shared_ptr<const Program> program, const pumice_instance_options &options,
           size_t entryPoint = 0);
  Instance(const Instance &) = delete;
  Instance &operator=(const Instance &) = delete;
  ~Instance();

  const Program &program() const { return *program_; }
  /// Whether it holds what only the process from which this one was forked can use or free.
  bool isInherited() const;

  void select(size_t entryPoint);
  /// Refuses while a call is in progress, as do the functions of state.
  Interpreter &selected();
  const Interpreter &selected() const;
  /// Null before the first call, and during one.
  const Interpreter *lastCalled() const { return started_.valid() ? nullptr : lastCalled_; }

  void run();
  void start();
  bool isDone() const;
  void wait();
  void cancel() { cancellation_.request(); }

  void setSeed(uint64_t seed);
  void resetState();
  size_t stateSize() const { return state_.savedSize(); }
  void saveState(MutableBytes bytes);
  void restoreState(Bytes bytes);
  /// To read it.
  State &idleState();
  void changeState(const std::function<void(State &)> &change);

  pumice_memory memory() const;
  void trim();

private:
  void requireIdle() const;
  void runSelected();
  /// Waits for the work that a cancelled call left, and drops what a failed one did not submit.
  void settleDevice(Cancellation *cancellation = nullptr);
  /// Copies the last call's outputs that have been set as inputs, before they are overwritten.
  void releaseOutputs();

  std::shared_ptr<const Program> program_;
  pumice_instance_options options_;
  Cancellation cancellation_;
  State state_;
  /// For each entry point, from when it is first selected.
  std::vector<std::unique_ptr<Interpreter>> interpreters_;
  Interpreter *selected_ = nullptr;
  Interpreter *lastCalled_ = nullptr;

  /// Valid from `start` to `wait`.
  std::future<void> started_;
  uint32_t forkCountAtStart_ = 0;
};

} // namespace pumice::engine
