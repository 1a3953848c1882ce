// Whether the target can run a kernel, judged before the kernel is made.
#pragma once

#include "Context.h"

#include <algorithm>

namespace pumice::fusion {

struct Misfit {
  enum class Kind : uint8_t {
    Bindings,
    Code,
    /// No windows cover what it reads of `tensor`.
    Reach,
    /// No smaller pieces would do better.
    Hopeless,
  };
  Kind kind;
  std::string reason;
  ValueId tensor = 0;
};

/// What to do with a tensor whose bound is past the range of a binding, but not its least size.
enum class LargeBounds : uint8_t { CutWindows, GuardCalls };

/// Fills in the kernel's operands, launches and checks, or says why it cannot be run. The launches
/// have a window only for a tensor that is cut. `earlierLaunches` are those of its other pieces.
std::optional<Misfit> fit(Context &context, PlacedKernel &placed,
                          LargeBounds bounds = LargeBounds::CutWindows,
                          int64_t earlierLaunches = 0);

/// Cuts the kernel's one launch into several, each of which binds only a window of the `large`
/// tensors.
std::optional<Misfit> cutWindows(const Context &context, PlacedKernel &placed,
                                 const std::map<ValueId, Storage> &large, int64_t earlierLaunches);

/// Marks what the kernel narrows that could overflow, and words the failure.
void watchHalves(const Context &context, PlacedKernel &placed);

/// Rewrites the value, and appends others, so that each piece is smaller in the way that did not
/// fit. Returns false if it knows no way.
bool splitToFit(Context &context, ValueId id, const Misfit &misfit);

/// Shaders index elements with 32-bit signed integers, and round counts up to whole tiles.
inline constexpr int64_t kMostPositions = (int64_t{1} << 31) - (int64_t{1} << 20);

/// The most `codeSize` of a kernel's bodies, which a shader repeats for each lane.
inline int64_t largestBodies(const Target &target) {
  return std::min<int64_t>(target.codeBudget / 6, 280);
}
/// Parting one value costs a dispatch that no fusion saved, so it is allowed more.
inline int64_t largestWholeMap(const Target &target) {
  return std::min<int64_t>(target.codeBudget / 4, 300);
}

} // namespace pumice::fusion
