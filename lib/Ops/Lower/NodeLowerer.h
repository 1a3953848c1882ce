#pragma once

#include "Common/ControlFlow.h"
#include "pumice/Import/Model.h"
#include "pumice/Ops/Definition.h"

namespace pumice::ops {

bool isHigherOrder(std::string_view op);

/// Walks a model's nodes, appends their primitives to a graph and records the registry's verdicts.
class NodeLowerer {
public:
  NodeLowerer(const Model &model, Module &module);

  Builder &builder() { return *builder_; }
  void define(ValueRef ref, const Tensor &tensor);
  void define(ValueRef ref, Number number);
  Argument resolve(const ModelArgument &argument) const;

  /// An unsupported node gets stand-ins for its results, so that later nodes can be judged too.
  void lower(const ModelNode &node);

private:
  Results apply(const ModelNode &node);
  Results applyDefinition(const ModelNode &node, const std::vector<Argument> &passed);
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

  Graph &graph() { return builder_->graph(); }
  SourceNode &sourceOf(const ModelNode &node) { return builder_->module().nodes[node.source]; }

  const Model &model_;
  Builder outermost_;
  /// That of the block being lowered.
  Builder *builder_ = &outermost_;
  /// By ValueRef.
  std::vector<Argument> values_;
  std::vector<bool> used_;
};

} // namespace pumice::ops
