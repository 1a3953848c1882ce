#include "Progress.h"

#include "pumice/Support/Text.h"

#include <chrono>
#include <cstdlib>
#include <tuple>
#include <unistd.h>

namespace pumice::cli {

Progress::Progress(std::string activity) : activity_(std::move(activity)) {
  if (const char *given = std::getenv("PUMICE_PROGRESS_FD"))
    terminal_ = static_cast<int>(std::strtol(given, nullptr, 10));
  if (isatty(terminal_) != 0)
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
  auto show = [this](const std::string &text) {
    std::ignore = write(terminal_, text.data(), static_cast<unsigned>(text.size()));
  };
  std::unique_lock lock(mutex_);
  int seconds = 0;
  while (!finishing_.wait_for(lock, std::chrono::seconds(1), [this] { return finished_; }))
    show(concat(kEraseLine, activity_.substr(0, 70), " (", ++seconds, " s)"));
  if (seconds > 0)
    show(kEraseLine);
}

} // namespace pumice::cli
