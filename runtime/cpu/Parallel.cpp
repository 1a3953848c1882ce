#include "pumice/cpu/Parallel.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

namespace pumice::cpu {
namespace {

/// Ten times what it costs to start a thread.
constexpr double kOperationsPerWorker = 5e5;

thread_local bool isSharingWork = false;

} // namespace

size_t workersFor(double operations) {
  if (isSharingWork || operations < 2 * kOperationsPerWorker)
    return 1;
  static const double cores = std::max(std::thread::hardware_concurrency(), 1U);
  return static_cast<size_t>(std::min(cores, operations / kOperationsPerWorker));
}

void forEachTask(int64_t count, size_t workers, const std::function<void(int64_t, size_t)> &work) {
  if (count <= 1 || workers <= 1) {
    for (int64_t task = 0; task < count; ++task)
      work(task, 0);
    return;
  }
  std::atomic<int64_t> next = 0;
  std::mutex mutex;
  int64_t failedTask = count;
  std::exception_ptr failure;
  auto takeTasks = [&](size_t worker) {
    isSharingWork = true;
    for (int64_t task = next++; task < count; task = next++) {
      try {
        work(task, worker);
      } catch (...) {
        next = count;
        std::scoped_lock lock(mutex);
        if (task < failedTask) {
          failedTask = task;
          failure = std::current_exception();
        }
      }
    }
    isSharingWork = false;
  };

  workers = std::min(workers, static_cast<size_t>(count));
  std::vector<std::thread> helpers;
  helpers.reserve(workers);
  while (helpers.size() + 1 < workers) {
    try {
      helpers.emplace_back(takeTasks, helpers.size() + 1);
    } catch (const std::exception &) {
      break; // The threads that did start do all the work.
    }
  }
  takeTasks(0);
  for (std::thread &helper : helpers)
    helper.join();
  if (failure)
    std::rethrow_exception(failure);
}

} // namespace pumice::cpu
