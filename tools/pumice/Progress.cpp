#include "Progress.h"

#include <chrono>
#include <cstdio>
#include <unistd.h>

namespace pumice::cli {

Progress::Progress(std::string activity) : activity_(std::move(activity)) {
  if (isatty(STDERR_FILENO) != 0)
    thread_ = std::thread([this] { draw(); });
}

Progress::~Progress() {
  {
    std::scoped_lock lock(mutex_);
    finished_ = true;
  }
  finishing_.notify_one();
  if (thread_.joinable())
    thread_.join();
}

void Progress::update(std::string activity) {
  std::scoped_lock lock(mutex_);
  activity_ = std::move(activity);
}

void Progress::draw() {
  constexpr const char *kEraseLine = "\r\033[K";
  std::unique_lock lock(mutex_);
  int seconds = 0;
  while (!finishing_.wait_for(lock, std::chrono::seconds(1), [this] { return finished_; }))
    std::fprintf(stderr, "%s%.70s (%d s)", kEraseLine, activity_.c_str(), ++seconds);
  if (seconds > 0)
    std::fputs(kEraseLine, stderr);
}

} // namespace pumice::cli
