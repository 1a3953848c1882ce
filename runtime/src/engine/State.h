#pragma once

#include "engine/Program.h"
#include "gpu/GpuState.h"

namespace pumice::engine {

/// What an instance keeps between calls: the model's buffers, and the place in the random sequence.
class State {
public:
  /// A seed of 0 stands for a fresh one.
  State(const Program &program, uint64_t seed);

  /// Null for a program without a device.
  GpuState *gpu() { return gpu_ ? &*gpu_ : nullptr; }
  /// The memory of a store of state on the host. It never moves.
  MutableBytes onHost(uint32_t store) { return onHost_[store]; }

  void requireValid() const;
  /// The state is invalid from a call's first write until that call succeeds.
  void beginWriting() { isValid_ = false; }
  void endCall();
  /// For the random numbers of the call that comes next.
  int64_t randomKey();

  void setSeed(uint64_t seed);
  void reset();
  size_t savedSize() const;
  void save(MutableBytes bytes);
  /// These two change nothing if they refuse the bytes.
  void restore(Bytes bytes);
  /// Also takes the state of another program, tensor by tensor.
  void adopt(Bytes bytes);

  void read(const fb::NamedTensor &state, MutableBytes dense);
  void write(const fb::NamedTensor &state, Bytes dense);
  void reset(const fb::NamedTensor &state);
  pumice_memory memory() const;

private:
  const fb::Store &store(uint32_t index) const { return *program_.tables().stores()->Get(index); }
  /// A StateLayout, or nothing if no state has a name.
  std::vector<std::byte> describeLayout() const;
  void adoptTensors(Bytes layout, Bytes contents);
  void writePlace(const fb::Place &place, Bytes stored);
  void writeAlone(const fb::Place &place, Bytes stored);
  void finishWriting();
  void drawSeed();

  const Program &program_;
  /// The stores of state, in the order in which they are saved.
  std::vector<uint32_t> stores_;
  std::vector<std::vector<std::byte>> onHost_;
  std::vector<std::byte> layout_;
  std::optional<GpuState> gpu_;
  bool isValid_ = true;

  uint64_t seed_;
  /// If the seed was drawn and not chosen: the fork count then, so that a child draws its own.
  std::optional<uint32_t> drawnAt_;
  /// Calls that have succeeded since the seed was set.
  uint64_t callCount_ = 0;
};

} // namespace pumice::engine
