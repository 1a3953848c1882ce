// Branches and loops as steps. A block takes and leaves its tensors in host memory.
#include "pumice/Emit/ProgramBuilder.h"

#include "pumice/Support/Error.h"

#include <algorithm>

namespace pumice {

ProgramBuilder::EmittedBlock ProgramBuilder::emitBlock(FunctionId function,
                                                       std::span<const uint32_t> operands) {
  const Graph &block = module_.functions[function];
  ProgramBuilder inner(module_, block, shared_);
  for (size_t position = 0; position < block.inputs.size(); ++position)
    inner.hostTensorOf_[block.inputs[position].tensor] = operands[position];
  for (flatbuffers::Offset<fb::Guard> guard : inner.takeCheckableGuards())
    inner.addStep(guard);
  shared_->emitBlock(block, inner);
  invariant(inner.pendingGuards_.empty(), "nothing reads the sizes of a guard in a block");

  EmittedBlock emitted{std::move(inner.steps_)};
  for (const Port &output : block.outputs)
    if (output.kind == PortKind::Tensor)
      emitted.outputs.push_back(inner.hostTensor(output.tensor));
  prologue_.insert(prologue_.end(), inner.prologue_.begin(), inner.prologue_.end());
  // Another block may come from the same nodes, and must read its sizes anew.
  for (const Value &value : block.values)
    if (const auto *read = value.as<prim::Read>())
      shared_->readSymbols.erase(read->symbol);
  return emitted;
}

void ProgramBuilder::addBranch(ValueId id) {
  const auto &branch = graph_[id].get<prim::Branch>();
  std::vector<uint32_t> operands;
  for (ValueId operand : branch.operands)
    operands.push_back(hostTensor(operand));
  EmittedBlock ifTrue = emitBlock(branch.ifTrue, operands);
  EmittedBlock ifFalse = emitBlock(branch.ifFalse, operands);
  addStep(
      fb::CreateBranchDirect(flat_, expression(branch.condition), &ifTrue.steps, &ifFalse.steps));
  resultsOf_[id] = {ifTrue.outputs, ifFalse.outputs};
}

void ProgramBuilder::addLoop(ValueId id) {
  const auto &loop = graph_[id].get<prim::Loop>();
  const Graph &body = module_.functions[loop.body];
  shared_->readSymbols.insert(loop.round);
  auto round = static_cast<int32_t>(expression(loop.round));
  auto temporaryLike = [&](const Value &value) {
    return addHostTensor(value, fb::HostRole::Temporary);
  };

  std::vector<uint32_t> operands;
  Offsets<fb::Step> steps;
  for (size_t position = 0; position < loop.operands.size(); ++position) {
    uint32_t given = hostTensor(loop.operands[position]);
    bool changes = position < loop.carried + loop.sliced;
    operands.push_back(changes ? temporaryLike(body[body.inputs[position].tensor]) : given);
    if (position < loop.carried)
      addStep(fb::CreateHostCopy(flat_, given, operands.back()));
    else if (changes)
      steps.push_back(stepOf(fb::CreateHostCopy(flat_, given, operands.back(), round)));
  }

  EmittedBlock test = loop.test ? emitBlock(*loop.test, operands) : EmittedBlock();
  EmittedBlock emitted = emitBlock(loop.body, operands);
  steps.insert(steps.end(), emitted.steps.begin(), emitted.steps.end());

  std::vector<uint32_t> results(operands.begin(), operands.begin() + loop.carried);
  Offsets<fb::Step> handOver;
  for (size_t position = 0; position < emitted.outputs.size(); ++position) {
    uint32_t output = emitted.outputs[position];
    const Value &value = body[body.outputs[position].tensor];
    if (position >= loop.carried) {
      Value stacked{.name = graph_[id].name, .dtype = value.dtype, .shape = value.shape};
      stacked.shape.insert(stacked.shape.begin(), loop.count);
      results.push_back(temporaryLike(stacked));
      steps.push_back(stepOf(fb::CreateHostCopy(flat_, output, results.back(), -1, round)));
      continue;
    }
    // One carried tensor may become another's old value, so all are read before any is written.
    if (output != results[position] && std::ranges::count(results, output) != 0) {
      uint32_t saved = temporaryLike(value);
      steps.push_back(stepOf(fb::CreateHostCopy(flat_, std::exchange(output, saved), saved)));
    }
    handOver.push_back(stepOf(fb::CreateHostCopy(flat_, output, results[position])));
  }
  steps.insert(steps.end(), handOver.begin(), handOver.end());

  Expr continues =
      loop.test ? module_.functions[*loop.test].outputs[0].number : isLess(loop.round, loop.count);
  addStep(fb::CreateLoopDirect(flat_, &test.steps, expression(continues), &steps,
                               static_cast<int32_t>(expressions_.slotOf(loop.round))));
  resultsOf_[id] = {results};
}

void ProgramBuilder::addResult(ValueId id) {
  const auto &result = graph_[id].get<prim::Result>();
  const std::vector<std::vector<uint32_t>> &sides = resultsOf_.at(result.control);
  if (sides.size() == 1) {
    hostTensorOf_[id] = sides[0][result.number];
    return;
  }
  // The copy is a step of its own, since a size of the result may have been read in between.
  auto copyFrom = [&](const std::vector<uint32_t> &side) {
    return Offsets<fb::Step>{
        stepOf(fb::CreateHostCopy(flat_, side[result.number], hostTensor(id)))};
  };
  Offsets<fb::Step> ifTrue = copyFrom(sides[0]);
  Offsets<fb::Step> ifFalse = copyFrom(sides[1]);
  addStep(fb::CreateBranchDirect(
      flat_, expression(graph_[result.control].get<prim::Branch>().condition), &ifTrue, &ifFalse));
}

} // namespace pumice
