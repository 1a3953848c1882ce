#pragma once

#include "pumice/Codegen/Codegen.h"
#include "pumice/Emit/ProgramBuilder.h"

namespace pumice {

/// Appends, for each weight and state, a map whose dense elements are its bytes in GPU memory.
std::map<ValueId, ValueId> packWeights(Graph &graph, const FusedGraph &fused);

/// Adds a graph's buffers and images to its plan. A weight or a state that the program holds
/// already stays where it is, so tensors may not lie where they were planned.
class DeviceMemory {
public:
  struct Address {
    /// A position among the buffers or the images in the program's plan.
    uint32_t resource;
    /// To add to a planned offset.
    int64_t shift = 0;
  };

  DeviceMemory(ProgramBuilder &builder, const Graph &graph, const FusedGraph &fused,
               const std::map<ValueId, ValueId> &packed);

  /// Tensors that share a binding have the same.
  Address addressOf(ValueId tensor) const;

private:
  void addBuffer(const Buffer &buffer);
  void addStoredBuffer(const Buffer &buffer);
  void addImage(const Image &image);
  /// Whether one binding spans the tensor and the one before it in its buffer.
  bool isBoundWithPrevious(ValueId tensor) const;

  ProgramBuilder &builder_;
  const Graph &graph_;
  const FusedGraph &fused_;
  const std::map<ValueId, ValueId> &packed_;
  /// For each planned buffer: the offsets of the first and last tensors that a binding spans.
  std::map<size_t, std::set<std::pair<int64_t, int64_t>>> sharedBindings_;
  std::map<ValueId, Address> addresses_;
  std::map<uint32_t, uint32_t> bufferOfStore_;
};

/// States the least that a device must offer, which may be well under what the target does.
void addRequirements(ProgramBuilder &builder, std::span<const CompiledGraph> graphs,
                     const Target &target);

} // namespace pumice
