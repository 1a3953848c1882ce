#include "pumice/Emit/ProgramBuilder.h"

#include "pumice/Support/Error.h"

#include <algorithm>
#include <cstring>

namespace pumice {

ProgramBuilder::ProgramBuilder(const Module &module, const Graph &graph,
                               std::shared_ptr<Shared> shared)
    : module_(module), graph_(graph), constant_(graph.constantValues()),
      evaluator_(std::make_shared<ConstantEvaluator>(graph)), shared_(std::move(shared)),
      pendingGuards_(graph.guards.begin(), graph.guards.end()) {}

ProgramBuilder::ProgramBuilder(const Module &module, flatbuffers::FlatBufferBuilder &flat,
                               StoreTable &stores)
    : ProgramBuilder(module, module.entry(), std::make_shared<Shared>(Shared{flat, stores})) {
  addInputs();
  inputGuards_ = takeCheckableGuards();
}

uint32_t ProgramBuilder::failure(const std::string &message) {
  return shared_->failures.try_emplace(message, shared_->failures.size()).first->second;
}

uint32_t ProgramBuilder::addHostTensor(const Value &value, fb::HostRole role, int32_t store) {
  std::vector<uint32_t> shape;
  for (Expr size : value.shape)
    shape.push_back(expression(size));
  shared_->hostTensors.push_back(fb::CreateHostTensorDirect(flat_, value.name.c_str(), role,
                                                            encoded(value.dtype), &shape, store));
  return shared_->hostTensors.size() - 1;
}

uint32_t ProgramBuilder::hostTensor(ValueId id) {
  if (auto found = hostTensorOf_.find(id); found != hostTensorOf_.end())
    return found->second;
  const Value &value = graph_[id];
  bool isConstant = id < constant_.size() && constant_[id];
  bool isHostState = value.is<prim::State>() && !deviceState_.contains(id);
  if (isHostState || (isConstant && isWorthStoring(id))) {
    fb::HostRole role =
        isHostState && !value.isReplaceable() ? fb::HostRole::State : fb::HostRole::Constant;
    return hostTensorOf_[id] = addHostTensor(value, role, addHostStore(id));
  }
  bool isInput = value.is<prim::Input>();
  uint32_t tensor = addHostTensor(value, isInput ? fb::HostRole::Input : fb::HostRole::Temporary);
  if (isConstant) {
    addKernelStep(id, tensor);
    prologue_.push_back(steps_.back());
    steps_.pop_back();
  }
  return hostTensorOf_[id] = tensor;
}

/// Folding never enlarges a weight: a broadcast or a dequantized one is computed at each call.
bool ProgramBuilder::isWorthStoring(ValueId constant) const {
  int64_t budget = kSmallConstantBytes;
  int64_t size = constantByteSize(graph_[constant]);
  std::set<ValueId> seen = {constant};
  for (std::vector<ValueId> pending = {constant}; !pending.empty() && budget < size;) {
    ValueId id = pending.back();
    pending.pop_back();
    if (graph_[id].is<prim::Weight>())
      budget += constantByteSize(graph_[id]);
    for (ValueId operand : graph_.operandsOf(id))
      if (seen.insert(operand).second)
        pending.push_back(operand);
  }
  return size <= budget;
}

static bool isAllZero(std::span<const std::byte> bytes) {
  return bytes.empty() || (bytes[0] == std::byte{} &&
                           std::memcmp(bytes.data(), &bytes.data()[1], bytes.size() - 1) == 0);
}

StoredTensor ProgramBuilder::storedTensor(ValueId id, ValueId packed,
                                          std::vector<int64_t> strides) {
  const Value &value = graph_[id];
  StoredTensor tensor{.size = static_cast<uint64_t>(constantByteSize(graph_[packed]))};
  if (value.is<prim::State>()) {
    StoredTensor::Named named{
        value.name, value.dtype, {}, graph_[packed].dtype, std::move(strides)};
    for (Expr size : value.shape)
      named.shape.push_back(size.constant().value());
    (value.isReplaceable() ? tensor.replaceable : tensor.state) = std::move(named);
    tensor.keepsPrecision = value.keepsPrecision || value.onCpu;
  }
  if (!tensor.state || !isAllZero(storedBytes(value)))
    tensor.data = constantBlob(packed);
  return tensor;
}

int32_t ProgramBuilder::addHostStore(ValueId id) {
  const Shape &shape = graph_[id].shape;
  std::vector<int64_t> strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;)
    strides[axis - 1] = strides[axis] * shape[axis].constant().value();
  TensorRun run{{storedTensor(id, id, std::move(strides))}};
  run.size = run.tensors[0].size;
  return static_cast<int32_t>(stores().place(fb::StoreKind::Host, std::span(&run, 1))[0].store);
}

void ProgramBuilder::addKernelStep(ValueId id, uint32_t result) {
  addStep(encodeCpuKernel(flat_, graph_, graph_[id], result, *this));
}

void ProgramBuilder::addHostStep(ValueId id) {
  if (graph_[id].is<prim::Branch>())
    return addBranch(id);
  if (graph_[id].is<prim::Loop>())
    return addLoop(id);
  if (graph_[id].is<prim::Result>())
    return addResult(id);
  uint32_t result = hostTensor(id);
  addKernelStep(id, result);
  if (!graph_[id].is<prim::Read>())
    return;
  addStep(fb::CreateRead(flat_, result, expressions_.slotOf(graph_[id].get<prim::Read>().symbol)));
  shared_->readSymbols.insert(graph_[id].get<prim::Read>().symbol);
  for (flatbuffers::Offset<fb::Guard> guard : takeCheckableGuards())
    addStep(guard);
}

uint32_t ProgramBuilder::lastingHostTensor(ValueId id) {
  uint32_t tensor = hostTensor(id);
  if (!graph_[id].is<prim::State>() || deviceState_.contains(id))
    return tensor;
  uint32_t copy = addHostTensor(graph_[id], fb::HostRole::Temporary);
  addStep(fb::CreateHostCopy(flat_, tensor, copy));
  return copy;
}

void ProgramBuilder::updateHostState() {
  // One state may become another's old value, so all are read before any is written.
  Offsets<fb::HostCopy> copies;
  for (const StateUpdate &update : graph_.updates) {
    if (!deviceState_.contains(update.state)) {
      uint32_t source = lastingHostTensor(update.value);
      copies.push_back(fb::CreateHostCopy(flat_, source, hostTensor(update.state)));
    }
  }
  for (flatbuffers::Offset<fb::HostCopy> copy : copies)
    addStep(copy);
}

EncodedPlan ProgramBuilder::finish(const std::string &name) {
  if (!pendingGuards_.empty())
    fail(ErrorKind::Internal, "nothing reads the sizes of the guard ", pendingGuards_[0].condition);
  Offsets<fb::Output> outputs;
  std::vector<uint32_t> results;
  for (const Port &port : graph_.outputs) {
    outputs.push_back(encodeOutput(port));
    results.push_back(resultOf(port));
  }
  updateHostState();
  steps_.insert(steps_.begin(), prologue_.begin(), prologue_.end());

  Offsets<flatbuffers::String> failures(shared_->failures.size());
  for (const auto &[message, position] : shared_->failures)
    failures[position] = flat_.CreateString(message);
  std::optional<uint32_t> keySlot = expressions_.randomKeySlot();
  return {fb::CreatePlanDirect(flat_, name.c_str(), device_.requirements, expressions_.slotCount(),
                               keySlot ? static_cast<int32_t>(*keySlot) : -1,
                               &expressions_.entries(), &inputGuards_, &shared_->hostTensors,
                               &device_.buffers, &device_.images, &device_.kernels,
                               &device_.uniforms, &failures, &steps_, &results),
          inputs_, outputs};
}

} // namespace pumice
