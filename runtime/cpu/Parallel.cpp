#include "pumice/cpu/Parallel.h"

#include <algorithm>
#include <exception>

namespace pumice::cpu {
namespace {

/// Ten times what it costs to start a thread.
constexpr double kOperationsPerWorker = 5e5;
/// The last tasks of a job are often over sooner than a sleeping thread wakes.
constexpr int kYieldsBeforeSleep = 200;

thread_local bool isSharingWork = false;
thread_local Helpers *keptHelpers = nullptr;

} // namespace

struct Helpers::Job {
  int64_t count;
  size_t workers;
  const Task &work;
  std::atomic<int64_t> next = 0;
  std::mutex mutex;
  int64_t failedTask = count;
  std::exception_ptr failure;

  void takeTasks(size_t worker) {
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
  }
};

Helpers::~Helpers() {
  if (threads_.empty())
    return;
  {
    std::scoped_lock lock(mutex_);
    isEnding_ = true;
  }
  offered_.notify_all();
  for (std::thread &thread : threads_)
    thread.join();
}

void Helpers::forEachTask(int64_t count, size_t workers, const Task &work) {
  if (count <= 1 || workers <= 1 || isSharingWork) {
    for (int64_t task = 0; task < count; ++task)
      work(task, 0);
    return;
  }
  Job job{count, std::min(workers, static_cast<size_t>(count)), work};
  {
    std::scoped_lock lock(mutex_);
    job_ = &job;
    ++jobCount_;
  }
  offered_.notify_all();
  startUpTo(job.workers - 1);
  job.takeTasks(0);
  withdraw();
  if (job.failure)
    std::rethrow_exception(job.failure);
}

void Helpers::startUpTo(size_t count) {
  while (threads_.size() < count) {
    try {
      threads_.emplace_back(&Helpers::help, this, threads_.size() + 1);
    } catch (const std::exception &) {
      return; // The threads that did start do all the work.
    }
  }
}

void Helpers::help(size_t worker) {
  std::unique_lock lock(mutex_);
  for (uint64_t seen = 0;;) {
    offered_.wait(
        lock, [&] { return isEnding_ || (job_ && jobCount_ != seen && worker < job_->workers); });
    if (isEnding_)
      return;
    seen = jobCount_;
    Job &job = *job_;
    ++working_;
    lock.unlock();
    job.takeTasks(worker);
    lock.lock();
    if (--working_ == 0)
      finished_.notify_one();
  }
}

void Helpers::withdraw() {
  std::unique_lock lock(mutex_);
  job_ = nullptr;
  lock.unlock();
  for (int yields = 0; yields < kYieldsBeforeSleep; ++yields) {
    if (working_ == 0)
      return;
    std::this_thread::yield();
  }
  lock.lock();
  finished_.wait(lock, [&] { return working_ == 0; });
}

KeptHelpers::KeptHelpers() {
  if (!keptHelpers)
    keptHelpers = &own_;
}

KeptHelpers::~KeptHelpers() {
  if (keptHelpers == &own_)
    keptHelpers = nullptr;
}

size_t workersFor(double operations) {
  if (isSharingWork || operations < 2 * kOperationsPerWorker)
    return 1;
  static const double cores = std::max(std::thread::hardware_concurrency(), 1U);
  return static_cast<size_t>(std::min(cores, operations / kOperationsPerWorker));
}

void forEachTask(int64_t count, size_t workers, const Task &work) {
  KeptHelpers kept;
  keptHelpers->forEachTask(count, workers, work);
}

} // namespace pumice::cpu
