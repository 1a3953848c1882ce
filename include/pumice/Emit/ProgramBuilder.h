// Assembles one plan of a program. It knows the signature and the host's work; the GPU's is handed
// in.
#pragma once

#include "program_generated.h"
#include "pumice/Cpu/KernelEncoder.h"
#include "pumice/Emit/ExpressionTable.h"
#include "pumice/Emit/StoreTable.h"

#include <map>
#include <set>
#include <unordered_set>

namespace pumice {

/// Built in ProgramBuilder::flat(). All are empty for a plan that needs no device.
struct DeviceTables {
  Offsets<fb::Buffer> buffers;
  Offsets<fb::Image> images;
  Offsets<fb::Kernel> kernels;
  std::vector<fb::Uniform> uniforms;
  flatbuffers::Offset<fb::Requirements> requirements;
};

/// A plan, and the signature of its entry point, which all its plans give alike.
struct EncodedPlan {
  flatbuffers::Offset<fb::Plan> plan;
  Offsets<fb::Input> inputs;
  Offsets<fb::Output> outputs;
};

class ProgramBuilder final : public KernelTables {
public:
  /// The module must outlive the program's file. It may gain values meanwhile, such as
  /// packed weights, but those that it has must not change.
  ProgramBuilder(const Module &module, flatbuffers::FlatBufferBuilder &flat, StoreTable &stores);

  /// Adds the steps of a block of control flow to a builder of its own, as for a whole graph.
  using BlockEmitter = std::function<void(const Graph &block, ProgramBuilder &)>;
  void emitBlocksWith(BlockEmitter emitter) { shared_->emitBlock = std::move(emitter); }

  flatbuffers::FlatBufferBuilder &flat() { return flat_; }
  StoreTable &stores() { return shared_->stores; }
  DeviceTables &device() { return device_; }

  uint32_t expression(Expr uniform) override { return expressions_.entryOf(uniform); }
  uint32_t failure(const std::string &message) override;
  /// The dense host tensor of a value. Inputs, constants and the host's state hold their elements.
  /// Any other is a temporary that `addHostStep` or a download must write.
  uint32_t hostTensor(ValueId id) override;
  /// Leaves this State value and its update to the caller. Call it before `hostTensor`.
  void keepOnDevice(ValueId state) { deviceState_.insert(state); }

  /// The dense elements of a constant, or the first ones of state.
  fb::Blob constantBlob(ValueId id) { return stores().constantBlob(graph_, evaluator_, id); }
  /// A constant or state, with the dense elements of `packed`, in which its axes have these
  /// strides.
  StoredTensor storedTensor(ValueId id, ValueId packed, std::vector<int64_t> strides);

  /// Appends a CPU kernel; or for a Read, the read and the guards that it makes checkable. Control
  /// flow is appended with its blocks. The host tensors that the value loads must have been written
  /// by then.
  void addHostStep(ValueId id);
  /// `action` is a member of the union fb::Action.
  template <class T> void addStep(flatbuffers::Offset<T> action) {
    steps_.push_back(stepOf(action));
  }

  /// Adds the updates of the host's state. The host tensors of the outputs, and of the new values
  /// of that state, must have been written.
  EncodedPlan finish(const std::string &name);

private:
  /// What the builders of a graph and of its blocks have in common.
  struct Shared {
    flatbuffers::FlatBufferBuilder &flat;
    StoreTable &stores;
    ExpressionTable expressions;
    DeviceTables device;
    std::unordered_set<Expr> readSymbols;
    Offsets<fb::HostTensor> hostTensors;
    std::map<std::string, uint32_t> failures;
    BlockEmitter emitBlock;
  };

  /// The steps of a block, and the host tensors that they leave its outputs in.
  struct EmittedBlock {
    Offsets<fb::Step> steps;
    std::vector<uint32_t> outputs;
  };

  ProgramBuilder(const Module &module, const Graph &graph, std::shared_ptr<Shared> shared);

  template <class T> flatbuffers::Offset<fb::Step> stepOf(flatbuffers::Offset<T> action) {
    return fb::CreateStep(flat_, fb::ActionTraits<T>::enum_value, action.Union());
  }
  uint32_t addHostTensor(const Value &value, fb::HostRole role, int32_t store = -1);
  int32_t addHostStore(ValueId id);
  bool isWorthStoring(ValueId constant) const;
  void addKernelStep(ValueId id, uint32_t result);
  /// A host tensor with the value that no update of state overwrites.
  uint32_t lastingHostTensor(ValueId id);
  void updateHostState();

  // In ControlFlow.cpp.
  EmittedBlock emitBlock(FunctionId function, std::span<const uint32_t> operands);
  void addBranch(ValueId id);
  void addLoop(ValueId id);
  void addResult(ValueId id);

  // In Signature.cpp.
  void addInputs();
  void solveInputSymbols(std::span<const std::pair<Expr, Expr>> sizesAndSlots);
  flatbuffers::Offset<fb::Input> encodeInput(const Port &port, std::span<const Expr> slots);
  flatbuffers::Offset<fb::Output> encodeOutput(const Port &port);
  /// The host tensor or the expression of an output.
  uint32_t resultOf(const Port &port);
  Offsets<fb::Guard> takeCheckableGuards();

  const Module &module_;
  const Graph &graph_;
  std::vector<bool> constant_;
  std::shared_ptr<ConstantEvaluator> evaluator_;
  std::shared_ptr<Shared> shared_;
  flatbuffers::FlatBufferBuilder &flat_ = shared_->flat;
  ExpressionTable &expressions_ = shared_->expressions;
  DeviceTables &device_ = shared_->device;

  Offsets<fb::Input> inputs_;
  Offsets<fb::Guard> inputGuards_;
  struct PendingGuard : Guard {
    explicit PendingGuard(Guard guard);
    std::vector<Expr> symbols;
  };
  std::vector<PendingGuard> pendingGuards_;

  std::map<ValueId, uint32_t> hostTensorOf_;
  std::set<ValueId> deviceState_;
  /// For control flow: the host tensors of its results, or of those of each side of a branch.
  std::map<ValueId, std::vector<std::vector<uint32_t>>> resultsOf_;
  /// Kernels of constants that are cheaper to compute than to store. They run first.
  Offsets<fb::Step> prologue_;
  Offsets<fb::Step> steps_;
};

} // namespace pumice
