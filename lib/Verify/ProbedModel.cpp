#include "ProbedModel.h"

#include "Runner.h"
#include "pumice/Emit/ConstantIdentities.h"
#include "pumice/IR/Builder.h"
#include "pumice/IR/Edit.h"
#include "pumice/Support/Text.h"

namespace pumice {
namespace {

void removeOutputs(Graph &graph) {
  graph.outputs.clear();
  graph.outputStructure.clear();
}

void keepOnlyInputs(Module &module) {
  removeOutputs(module.entry());
  module.entry().updates.clear();
  module.entry().guards.clear();
}

std::vector<std::byte> editedProgram(const Model &model, CompileOptions options,
                                     std::function<void(Module &)> edit) {
  options.quantization.reset();
  options.onStage = [](const std::string &) {};
  options.onLowered = std::move(edit);
  return compile(model, Runner::referenceOptions(options)).program.value().toBytes();
}

/// An input's elements must be aligned, and those in an ONNX file need not be.
TensorData alignedData(const Value &weight) {
  TensorData data = *weight.data();
  data.bytes = storedBytes(weight);
  if (reinterpret_cast<uintptr_t>(data.bytes.data()) % byteSize(weight.dtype) == 0)
    return data;
  auto copy = std::make_shared<std::vector<std::byte>>(data.bytes.begin(), data.bytes.end());
  dropPages(data);
  return {copy, *copy, data.strides};
}

} // namespace

ProbedModel::Loaded::Loaded(const Model &model, CompileOptions options,
                            std::function<void(Module &)> edit)
    : bytes(editedProgram(model, std::move(options), std::move(edit))), program(bytes, {}) {}

ProbedModel::ProbedModel(const Model &model, const CompileOptions &options,
                         const std::function<std::vector<ValueId>(Module &)> &addProbes)
    : signature_(model, options, keepOnlyInputs),
      probed_(model, options,
              [&](Module &module) {
                std::vector<ValueId> probes = addProbes(module);
                Graph &graph = module.entry();
                removeOutputs(graph);
                for (ValueId id : probes)
                  graph.outputs.push_back(
                      {.name = concat("probe_", graph.outputs.size()), .tensor = id});
                lendMatrices(graph);
              }),
      instance_(probed_.program, {.should_cancel = dropLentPages, .user_data = this}) {
  for (const auto &[weight, loan] : loans_)
    substitute(weight, nullptr);
  restart();
}

void ProbedModel::lendMatrices(Graph &graph) {
  Builder b(graph);
  for (ValueId id : graph.liveValues()) {
    Value weight = graph[id];
    if (!weight.is<prim::Weight>() || weight.rank() < 2 || !isFloating(weight.dtype) ||
        product(weight.shape) == 0)
      continue;
    TensorData data = alignedData(weight);
    int64_t count = std::ssize(data.bytes) / byteSize(weight.dtype);
    Expr position;
    for (size_t axis = 0; axis < weight.rank(); ++axis)
      position += weight.outerVariables()[axis] * data.strides[axis];
    loans_[id] = {graph.inputs.size(), weight.dtype, count, std::move(data)};

    Tensor storage = b.input(concat("lent weight ", id), weight.dtype, {count});
    graph.inputs.push_back({.name = graph[storage.id()].name, .tensor = storage.id()});
    graph[id] = mapLike(weight, weight.dtype, weight.shape, storage({position}));
    graph[id].onCpu = true;
  }
}

/// A call would otherwise end with all of the weights in memory.
int ProbedModel::dropLentPages(void *self) {
  for (const auto &[weight, loan] : static_cast<ProbedModel *>(self)->loans_)
    dropPages(loan.data);
  return 0;
}

void ProbedModel::substitute(ValueId weight, const std::byte *storage) {
  auto found = loans_.find(weight);
  if (found == loans_.end())
    return;
  const Loan &loan = found->second;
  std::span bytes(storage != nullptr ? storage : loan.data.bytes.data(), loan.data.bytes.size());
  instance_.setInput(
      loan.input, runtime::tensor(static_cast<pumice_dtype>(loan.dtype), {&loan.count, 1}, bytes));
}

void ProbedModel::run(const TypicalCall &call) { call(signature_.program, instance_); }

bool ProbedModel::tryToRun(const TypicalCall &call) {
  return !refusalOf([&] { run(call); });
}

std::span<const float> ProbedModel::probe(size_t number) const {
  pumice_value value = instance_.output(number);
  return {static_cast<const float *>(value.data), value.size / sizeof(float)};
}

void ProbedModel::restart() {
  instance_.resetState();
  instance_.setSeed(1);
}

} // namespace pumice
