// Decides which integers a kernel may hold in 32 bits.
#pragma once

#include "pumice/IR/Scalar.h"

#include <unordered_map>

namespace pumice::codegen {

/// An integer is proved to fit a word, or is guarded at the call, or is computed in two words. It
/// is guarded only if it fits for as long as the kernel's loops and tensors are of a practical
/// size, so that the guard refuses next to nothing that would otherwise run.
class WordRanges {
public:
  /// `sizes` count the kernel's positions and the elements of its tensors.
  explicit WordRanges(std::vector<Expr> sizes) : sizes_(std::move(sizes)) {}

  bool fits(Expr expr);
  /// What must fit 32 bits at each call for the answers of `fits` to hold.
  Expr guarded() const { return guarded_; }

private:
  /// Values for the symbols of the sizes.
  using Probe = std::unordered_map<Expr, int64_t>;

  bool decide(Expr expr);
  std::vector<Probe> largestPracticalSizes() const;

  std::vector<Expr> sizes_;
  std::vector<Probe> probes_;
  std::unordered_map<Expr, bool> known_;
  Expr guarded_;
};

} // namespace pumice::codegen
