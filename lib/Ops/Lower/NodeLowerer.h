#pragma once

#include "Common/ControlFlow.h"
#include "Lower/Numbers.h"
#include "pumice/Import/Model.h"
#include "pumice/Ops/Definition.h"
#include "pumice/Ops/Lower.h"

namespace pumice::ops {

bool isHigherOrder(std::string_view op);
/// A definition that nothing calls is a usage error.
void checkOwnOperatorsAreUsed(const Model &model, const OwnOperators &own, const FlagUses &uses);

/// Walks a model's nodes, appends their primitives to a graph and records the registry's verdicts.
class NodeLowerer {
public:
  NodeLowerer(const Model &model, Module &module, Graph &graph, OwnOperators own);

  Builder &builder() { return *builder_; }
  void define(ValueRef ref, const Tensor &tensor);
  void define(ValueRef ref, Number number);
  Argument resolve(const ModelArgument &argument) const;

  /// An unsupported node gets stand-ins for its results, so that later nodes can be judged too.
  void lower(const ModelNode &node);

private:
  Results apply(const ModelNode &node);
  Results applyDefinition(const ModelNode &node, const std::vector<Argument> &passed);
  /// Many of PyTorch's operators give an empty result before they look at their other arguments.
  Results applyOrLeaveEmpty(const ModelNode &node);
  void defineResults(const ModelNode &node, Results results);
  void refuse(const ModelNode &node, const std::string &reason);

  // In HigherOrder.cpp.
  void lowerHigherOrder(const ModelNode &node);
  /// Gives its results. It takes `parameters`, which lie in the block, and then `others`, which do
  /// not.
  std::vector<Argument> lowerBlock(const ModelBlock &body, Block &block, const Tensors &parameters,
                                   const std::vector<Argument> &others);
  /// Defines a tensor, or the number that travels in one.
  void defineHandedOver(ValueRef ref, const Tensor &tensor);

  // In OwnOperators.cpp.
  /// Nothing if the user has not defined it.
  std::optional<Results> applyOwnOperator(const ModelNode &node,
                                          const std::vector<Argument> &passed);
  /// Lowers the whole model, with an argument for each of its inputs.
  Results lowerAsOperator(const std::vector<Argument> &arguments);

  Graph &graph() { return builder_->graph(); }
  SourceNode &sourceOf(const ModelNode &node) { return builder_->module().nodes[node.source]; }

  const Model &model_;
  OwnOperators own_;
  Builder outermost_;
  /// That of the block being lowered.
  Builder *builder_ = &outermost_;
  /// By ValueRef.
  std::vector<Argument> values_;
  std::vector<bool> used_;
  StandIns standIns_;
};

} // namespace pumice::ops
