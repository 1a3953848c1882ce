// What the GPU stages decided, as plain data for reports.
#pragma once

#include "pumice/Codegen/Codegen.h"

namespace pumice {

/// A tensor that reaches GPU memory.
struct DeviceTensor {
  /// That of the last node fused into it, or of an input or a weight.
  std::string name;
  /// The node that it is named after, if any.
  std::optional<NodeId> node;
  /// "activation", "input", "output", "weight" or "state".
  std::string role;
  /// As it is stored.
  DType dtype = DType::F32;
  Shape shape;
  bool isTexture = false;
  /// Such as "2-D image, axis 1 packed".
  std::string layout;
  /// Why it has this storage.
  std::string reason;
  /// At the bounds, with padding. Nothing if it is sized at the call.
  std::optional<int64_t> bytes;
  /// Where an activation lies in scratch memory, counting all arenas and images end to end.
  std::optional<int64_t> offset;
};

/// One dispatch of a call. Of variants that exclude each other, only the likeliest is listed.
struct DeviceKernel {
  std::string name;
  /// Its problem and its schedule.
  std::string kind;
  Choice decision;
  std::vector<NodeId> nodes;
  /// Positions in DeviceWork::tensors, which give the lifetimes too.
  std::vector<size_t> reads;
  std::vector<size_t> writes;
  std::string glsl;
  std::vector<uint32_t> spirv;
  /// It only changes a tensor's storage or layout.
  bool isConversion = false;
};

/// Why a tensor is stored, and not computed inside the kernel that uses it.
struct RefusedFusion {
  /// Names of tensors or nodes.
  std::string producer;
  std::string consumer;
  std::string reason;
};

/// Work that is not done in halves, though the precision is fp16.
struct KeptPrecision {
  /// Of a tensor or a node.
  std::string name;
  std::optional<NodeId> node;
  std::string reason;
};

struct DeviceWork {
  std::vector<DeviceTensor> tensors;
  /// In the order in which they run.
  std::vector<DeviceKernel> kernels;
  std::vector<RefusedFusion> refusedFusions;
  std::vector<ChosenAlgorithm> algorithms;
  std::vector<KeptPrecision> keptInFp32;
  /// Planned scratch memory at the bounds. Nothing if it is sized at the call.
  std::optional<int64_t> activationBytes = 0;

  /// Adds the work of a block of control flow, which has memory of its own.
  void append(DeviceWork block);
};

DeviceWork describeDeviceWork(const Graph &graph, const FusedGraph &fused, const Code &code);

} // namespace pumice
