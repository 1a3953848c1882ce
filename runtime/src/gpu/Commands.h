#pragma once

#include "gpu/Device.h"
#include "support/Cancellation.h"

#include <array>
#include <chrono>

namespace pumice::engine {

/// One side of a barrier.
struct Scope {
  VkPipelineStageFlags stages;
  VkAccessFlags access;
};

inline constexpr Scope kAnyWork = {VK_PIPELINE_STAGE_ALL_COMMANDS_BIT,
                                   VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT};
inline constexpr Scope kKernels = {VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
                                   VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT};
inline constexpr Scope kCopies = {VK_PIPELINE_STAGE_TRANSFER_BIT,
                                  VK_ACCESS_TRANSFER_READ_BIT | VK_ACCESS_TRANSFER_WRITE_BIT};
inline constexpr Scope kCopiesAndKernels = {kCopies.stages | kKernels.stages,
                                            kCopies.access | kKernels.access};
inline constexpr Scope kHostReads = {VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT};

/// Always a full memory dependency: some drivers drop those that order execution alone.
void recordBarrier(const Device &device, VkCommandBuffer commands, Scope before, Scope after);

/// Owns its command buffers.
class CommandPool {
public:
  explicit CommandPool(const Device &device);

  VkCommandBuffer allocate();
  void begin(VkCommandBuffer commands) const;
  void end(VkCommandBuffer commands) const;
  /// Empties the command buffers, which can then begin again.
  void reset();

private:
  const Device &device_;
  Owned<VkCommandPool> pool_;
};

/// Submits work and waits for it. A fence makes the work's writes available and the next
/// submission makes them visible, so no barrier is needed between two runs.
class Submitter {
public:
  explicit Submitter(const Device &device);

  /// If the wait is cancelled the work goes on, and nothing that it uses may be touched or
  /// destroyed before `settle`. Gives the seconds that it took.
  double run(VkCommandBuffer commands, Cancellation *cancellation = nullptr);
  /// Makes these commands the first of the next `run`. They must end with a barrier.
  void putAhead(VkCommandBuffer commands) { ahead_ = commands; }
  /// Waits for the work that a cancelled `run` left.
  void settle(Cancellation *cancellation = nullptr);
  /// Time spent in `run` so far.
  std::chrono::steady_clock::duration busy() const { return busy_; }

private:
  VkResult wait(Cancellation *cancellation) const;
  [[noreturn]] void giveUp();

  const Device &device_;
  VkCommandBuffer ahead_ = VK_NULL_HANDLE;
  /// Two, so that one is reset while the device works towards the other.
  std::array<Owned<VkFence>, 2> fences_;
  /// When the work that signals the first fence was submitted, until it is seen to be done.
  std::optional<std::chrono::steady_clock::time_point> pendingSince_;
  std::chrono::steady_clock::duration busy_{};
};

} // namespace pumice::engine
