#include "pumice/Emit/ProgramBuilder.h"

#include "pumice/Support/Error.h"
#include "pumice/format/container.h"

#include <algorithm>
#include <llvm/Support/MathExtras.h>

namespace pumice {
namespace {

/// Constants up to this size are computed at once, compared by content and always stored.
constexpr int64_t kSmallConstantBytes = 16384;

/// The same text for values that are sure to be equal.
std::string identityOfLarge(const Graph &graph, ValueId id) {
  const Value &value = graph[id];
  if (!value.bodies.empty())
    return concat("value ", reinterpret_cast<uintptr_t>(&graph), " ", id);
  return concat("weight ", reinterpret_cast<uintptr_t>(value.data.bytes.data()), " ", value.dtype,
                value.shape, join(value.data.strides));
}

} // namespace

ProgramBuilder::ProgramBuilder(const Graph &graph, std::shared_ptr<Shared> shared)
    : graph_(graph), constant_(graph.constantValues()),
      evaluator_(std::make_shared<ConstantEvaluator>(graph)), shared_(std::move(shared)),
      pendingGuards_(graph.guards) {}

ProgramBuilder::ProgramBuilder(const Graph &graph, std::string targetName)
    : ProgramBuilder(graph, std::make_shared<Shared>()) {
  targetName_ = std::move(targetName);
  addInputs();
  inputGuards_ = takeCheckableGuards();
}

uint32_t ProgramBuilder::failure(const std::string &message) {
  return shared_->failures.try_emplace(message, shared_->failures.size()).first->second;
}

uint32_t ProgramBuilder::addHostTensor(const Value &value, fb::HostRole role,
                                       const fb::Blob *data) {
  std::vector<uint32_t> shape;
  for (Expr size : value.shape)
    shape.push_back(expression(size));
  shared_->hostTensors.push_back(fb::CreateHostTensorDirect(flat_, value.name.c_str(), role,
                                                            encoded(value.dtype), &shape, data));
  return shared_->hostTensors.size() - 1;
}

uint32_t ProgramBuilder::hostTensor(ValueId id) {
  if (auto found = hostTensorOf_.find(id); found != hostTensorOf_.end())
    return found->second;
  const Value &value = graph_[id];
  bool isConstant = id < constant_.size() && constant_[id];
  bool isHostState = value.primitive == Primitive::State && !deviceState_.contains(id);
  if (isHostState || (isConstant && isWorthStoring(id))) {
    fb::Blob data = constantBlob(id);
    fb::HostRole role = isHostState ? fb::HostRole::State : fb::HostRole::Constant;
    return hostTensorOf_[id] = addHostTensor(value, role, &data);
  }
  bool isInput = value.primitive == Primitive::Input;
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
    if (graph_[id].primitive == Primitive::Weight)
      budget += constantByteSize(graph_[id]);
    for (ValueId operand : graph_.operandsOf(id))
      if (seen.insert(operand).second)
        pending.push_back(operand);
  }
  return size <= budget;
}

fb::Blob ProgramBuilder::blob(uint64_t size, BlobProducer produce) {
  uint64_t end =
      shared_->blobs.empty() ? 0 : shared_->blobs.back().offset + shared_->blobs.back().size;
  shared_->blobs.push_back({llvm::alignTo(end, format::kDataAlignment), size, std::move(produce)});
  return {shared_->blobs.back().offset, size};
}

fb::Blob ProgramBuilder::constantBlob(ValueId id) {
  int64_t size = constantByteSize(graph_[id]);
  std::string identity;
  BlobProducer produce;
  if (size <= kSmallConstantBytes) {
    std::vector<std::byte> bytes = evaluator_->evaluate(id);
    identity = "bytes " + std::string(reinterpret_cast<const char *>(bytes.data()), bytes.size());
    produce = [bytes = std::move(bytes)](const ByteSink &sink) { sink(bytes); };
  } else {
    identity = identityOfLarge(graph_, id);
    produce = [evaluator = evaluator_, id](const ByteSink &sink) { evaluator->stream(id, sink); };
  }
  auto [entry, isNew] = shared_->constantBlobs.try_emplace(std::move(identity));
  if (isNew)
    entry->second = blob(size, std::move(produce));
  return entry->second;
}

void ProgramBuilder::addKernelStep(ValueId id, uint32_t result) {
  addStep(encodeCpuKernel(flat_, graph_, graph_[id], result, *this));
}

void ProgramBuilder::addHostStep(ValueId id) {
  if (Primitive primitive = graph_[id].primitive; primitive > Primitive::Read)
    return primitive == Primitive::Result   ? addResult(id)
           : primitive == Primitive::Branch ? addBranch(id)
                                            : addLoop(id);
  uint32_t result = hostTensor(id);
  addKernelStep(id, result);
  if (graph_[id].primitive != Primitive::Read)
    return;
  addStep(fb::CreateRead(flat_, result, expressions_.slotOf(graph_[id].symbol)));
  shared_->readSymbols.insert(graph_[id].symbol);
  for (flatbuffers::Offset<fb::Guard> guard : takeCheckableGuards())
    addStep(guard);
}

uint32_t ProgramBuilder::lastingHostTensor(ValueId id) {
  uint32_t tensor = hostTensor(id);
  if (graph_[id].primitive != Primitive::State || deviceState_.contains(id))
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

ProgramFile ProgramBuilder::finish() {
  if (!pendingGuards_.empty())
    fail(ErrorKind::Internal, "nothing reads the sizes of the guard ", pendingGuards_[0].condition);
  Offsets<fb::Output> outputs;
  for (const Port &port : graph_.outputs)
    outputs.push_back(encodeOutput(port));
  updateHostState();
  steps_.insert(steps_.begin(), prologue_.begin(), prologue_.end());

  Offsets<flatbuffers::String> failures(shared_->failures.size());
  for (const auto &[message, position] : shared_->failures)
    failures[position] = flat_.CreateString(message);
  std::optional<uint32_t> keySlot = expressions_.randomKeySlot();
  fb::FinishProgramBuffer(
      flat_, fb::CreateProgramDirect(
                 flat_, targetName_.c_str(), device_.requirements, &inputs_, &outputs,
                 graph_.inputStructure.c_str(), graph_.outputStructure.c_str(),
                 expressions_.slotCount(), keySlot ? static_cast<int32_t>(*keySlot) : -1,
                 &expressions_.entries(), &inputGuards_, &shared_->hostTensors, &device_.buffers,
                 &device_.images, &device_.kernels, &device_.uniforms, &failures, &steps_));
  auto bytes = std::as_bytes(std::span(flat_.GetBufferPointer(), flat_.GetSize()));
  return {{bytes.begin(), bytes.end()}, std::move(shared_->blobs)};
}

} // namespace pumice
