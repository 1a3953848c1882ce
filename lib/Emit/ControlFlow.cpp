// Branches and loops as steps. A block takes and leaves its tensors in host memory.
#include "pumice/Emit/ProgramBuilder.h"

#include "pumice/Support/Error.h"

#include <algorithm>

namespace pumice {

ProgramBuilder::EmittedBlock ProgramBuilder::emitBlock(const Graph &block,
                                                       std::span<const uint32_t> operands) {
  ProgramBuilder inner(block, shared_);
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
    shared_->readSymbols.erase(value.symbol);
  return emitted;
}

void ProgramBuilder::addBranch(ValueId id) {
  const Value &branch = graph_[id];
  std::vector<uint32_t> operands;
  for (ValueId operand : branch.operands)
    operands.push_back(hostTensor(operand));
  EmittedBlock ifTrue = emitBlock(branch.blocks[0], operands);
  EmittedBlock ifFalse = emitBlock(branch.blocks[1], operands);
  addStep(
      fb::CreateBranchDirect(flat_, expression(branch.inner[0]), &ifTrue.steps, &ifFalse.steps));
  resultsOf_[id] = {ifTrue.outputs, ifFalse.outputs};
}

void ProgramBuilder::addLoop(ValueId id) {
  const Value &loop = graph_[id];
  const Graph &body = loop.blocks.back();
  shared_->readSymbols.insert(loop.symbol);
  auto round = static_cast<int32_t>(expression(loop.symbol));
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

  bool repeats = loop.primitive == Primitive::Repeat;
  EmittedBlock test = repeats ? EmittedBlock() : emitBlock(loop.blocks[0], operands);
  EmittedBlock emitted = emitBlock(body, operands);
  steps.insert(steps.end(), emitted.steps.begin(), emitted.steps.end());

  std::vector<uint32_t> results(operands.begin(), operands.begin() + loop.carried);
  Offsets<fb::Step> handOver;
  for (size_t position = 0; position < emitted.outputs.size(); ++position) {
    uint32_t output = emitted.outputs[position];
    const Value &value = body[body.outputs[position].tensor];
    if (position >= loop.carried) {
      Value stacked{.name = loop.name, .dtype = value.dtype, .shape = value.shape};
      stacked.shape.insert(stacked.shape.begin(), loop.inner[0]);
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

  Expr continues = repeats ? isLess(loop.symbol, loop.inner[0]) : loop.blocks[0].outputs[0].number;
  addStep(fb::CreateLoopDirect(flat_, &test.steps, expression(continues), &steps,
                               static_cast<int32_t>(expressions_.slotOf(loop.symbol))));
  resultsOf_[id] = {results};
}

void ProgramBuilder::addResult(ValueId id) {
  const Value &result = graph_[id];
  const std::vector<std::vector<uint32_t>> &sides = resultsOf_.at(result.operands[0]);
  if (sides.size() == 1) {
    hostTensorOf_[id] = sides[0][result.axis];
    return;
  }
  // The copy is a step of its own, since a size of the result may have been read in between.
  auto copyFrom = [&](const std::vector<uint32_t> &side) {
    return Offsets<fb::Step>{stepOf(fb::CreateHostCopy(flat_, side[result.axis], hostTensor(id)))};
  };
  Offsets<fb::Step> ifTrue = copyFrom(sides[0]);
  Offsets<fb::Step> ifFalse = copyFrom(sides[1]);
  addStep(fb::CreateBranchDirect(flat_, expression(graph_[result.operands[0]].inner[0]), &ifTrue,
                                 &ifFalse));
}

} // namespace pumice
