#pragma once

#include "engine/Inputs.h"

namespace pumice::engine {

/// The results of the last call.
class Outputs {
public:
  explicit Outputs(const Program &program);

  /// Sends a tensor to the application's buffer from now on; a null buffer ends that.
  void redirect(size_t index, VkBuffer buffer, uint64_t offset, uint64_t size);
  /// Ends the outputs' validity, first copying those that have been set as inputs.
  void release(Inputs &inputs);
  /// `gpu` may be null unless an output is redirected.
  void collect(const HostTensors &tensors, const Expressions &expressions, GpuInstance *gpu);
  const pumice_value &get(size_t index) const;

private:
  struct Value {
    pumice_value value{};
    std::vector<int64_t> shape;
    VkBuffer buffer = VK_NULL_HANDLE;
    uint64_t offset = 0;
    uint64_t capacity = 0;
  };

  const pumice_port &port(size_t index) const;
  const fb::Output &description(size_t index) const {
    return *program_.tables().outputs()->Get(static_cast<uint32_t>(index));
  }
  void deliver(size_t index, const HostTensors::Tensor &tensor, Copier &copier);

  const Program &program_;
  std::vector<Value> values_;
  bool valid_ = false;
};

} // namespace pumice::engine
