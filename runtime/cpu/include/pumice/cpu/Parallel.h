// Shares work among the processor's cores.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace pumice::cpu {

using Task = std::function<void(int64_t task, size_t worker)>;

/// Threads that start when they are first needed, and sleep between jobs. One thread gives the
/// jobs.
class Helpers {
public:
  Helpers() = default;
  Helpers(const Helpers &) = delete;
  Helpers &operator=(const Helpers &) = delete;
  ~Helpers();

  /// Calls `work` once for each task below `count`. Worker 0 is the calling thread, which takes
  /// tasks until none is left, so it never waits for a helper that is slow to wake. After an
  /// exception no further task starts, and that of the earliest task is thrown again.
  void forEachTask(int64_t count, size_t workers, const Task &work);

private:
  struct Job;

  void startUpTo(size_t count);
  void help(size_t worker);
  void withdraw();

  std::vector<std::thread> threads_;
  std::mutex mutex_;
  std::condition_variable offered_;
  std::condition_variable finished_;
  Job *job_ = nullptr;
  uint64_t jobCount_ = 0;
  std::atomic<size_t> working_ = 0;
  bool isEnding_ = false;
};

/// While one lives, this thread's calls of `forEachTask` have the same helpers.
class KeptHelpers {
public:
  KeptHelpers();
  KeptHelpers(const KeptHelpers &) = delete;
  KeptHelpers &operator=(const KeptHelpers &) = delete;
  ~KeptHelpers();

private:
  Helpers own_;
};

/// How many threads `forEachTask` should use for so many simple operations. Within a task, 1.
size_t workersFor(double operations);

/// As `Helpers::forEachTask`. No thread outlives the call, or the outermost KeptHelpers.
void forEachTask(int64_t count, size_t workers, const Task &work);

} // namespace pumice::cpu
