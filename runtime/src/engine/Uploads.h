#pragma once

#include "gpu/Copier.h"

#include <map>

namespace pumice::engine {

/// What the Input buffers hold during a call, so that a loop uploads an unchanged tensor only once.
class Uploads {
public:
  explicit Uploads(size_t tensorCount) : changes_(tensorCount) {}

  void noteChange(uint32_t tensor) { ++changes_[tensor]; }
  /// Returns whether the upload is needed. `capacity` is that of the transfer's buffer.
  bool record(const fb::Transfer &transfer, uint64_t capacity, const Rows &rows);
  void forget() { ++call_; }

private:
  struct Contents {
    uint64_t call;
    uint32_t tensor;
    uint64_t change;
    /// Within a call, a buffer loses its contents only to a larger one.
    uint64_t capacity;
    uint64_t rowBytes;
    uint64_t end;

    bool operator==(const Contents &) const = default;
  };

  std::vector<uint64_t> changes_;
  uint64_t call_ = 0;
  /// By buffer and offset. No two overlap.
  std::map<std::pair<uint32_t, uint64_t>, Contents> places_;
};

} // namespace pumice::engine
