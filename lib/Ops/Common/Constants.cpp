#include "Common/Constants.h"

#include "pumice/Cpu/ConstantEvaluator.h"

#include <set>

namespace pumice::ops {

/// The CPU executor runs these only once a later stage has rewritten them as other primitives.
static bool awaitsAnAlgorithm(const Value &value) {
  if (const auto *sort = value.as<prim::Sort>())
    return sort->length != value.shape[sort->axis];
  return value.is<prim::Fourier, prim::Attention>();
}

bool areConstant(const Graph &graph, const Tensors &tensors) {
  std::vector<ValueId> pending;
  for (const Tensor &tensor : tensors)
    pending.push_back(tensor.id());
  for (std::set<ValueId> seen; !pending.empty();) {
    ValueId id = pending.back();
    pending.pop_back();
    if (!graph.isFixed(id) || awaitsAnAlgorithm(graph[id]))
      return false;
    for (ValueId operand : graph.operandsOf(id))
      if (seen.insert(operand).second)
        pending.push_back(operand);
  }
  return true;
}

Tensors storedAsWeights(Builder &b, const Graph &from, const Tensors &constants) {
  ConstantEvaluator evaluator(from);
  std::optional<NodeId> source = b.source();
  std::string name = source ? b.module().nodes[*source].name : "constant";
  Tensors weights;
  for (const Tensor &constant : constants) {
    auto bytes = std::make_shared<const std::vector<std::byte>>(evaluator.evaluate(constant.id()));
    TensorData data{.owner = bytes, .bytes = *bytes};
    for (size_t axis = 0; axis < constant.rank(); ++axis)
      data.strides.push_back(
          product(std::span(constant.shape()).subspan(axis + 1)).constant().value_or(0));
    weights.push_back(b.weight(name, constant.dtype(), constant.shape(), std::move(data)));
  }
  return weights;
}

std::optional<bool> knownTruth(Builder &b, Scalar condition) {
  Tensor truth = b.map({}, DType::Bool, [&](const Index &) { return condition; });
  if (!areConstant(b.graph(), {truth}))
    return std::nullopt;
  return ConstantEvaluator(b.graph()).evaluate(truth.id()).at(0) != std::byte();
}

} // namespace pumice::ops
