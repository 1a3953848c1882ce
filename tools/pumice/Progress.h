#pragma once

#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>

namespace pumice::cli {

/// While it lives, and once a second has passed, shows an activity and the time taken on standard
/// error, if that is a terminal. It erases its line at the end.
class Progress {
public:
  explicit Progress(std::string activity);
  Progress(const Progress &) = delete;
  Progress &operator=(const Progress &) = delete;
  ~Progress();

  void update(std::string activity);

private:
  void draw();

  /// The Python package reads standard error, and so hands over its own terminal.
  int terminal_ = 2;
  std::mutex mutex_;
  std::condition_variable finishing_;
  std::string activity_;
  bool finished_ = false;
  std::thread thread_;
};

} // namespace pumice::cli
