#pragma once

#include <atomic>
#include <cstddef>

namespace pumice::test {

/// Grants so many requests, then refuses all: an allocator would work round a single refusal.
class Ration {
public:
  explicit Ration(size_t count) : left_(count) {}

  /// While it is suspended, it grants every request and counts none.
  void suspend(bool isSuspended) { isSuspended_ = isSuspended; }
  bool take() {
    if (isSuspended_)
      return true;
    if (left_ == 0)
      ranOut_ = true;
    else
      --left_;
    return !ranOut_;
  }
  bool ranOut() const { return ranOut_; }

private:
  std::atomic<size_t> left_;
  std::atomic<bool> ranOut_ = false;
  std::atomic<bool> isSuspended_ = false;
};

} // namespace pumice::test
