#pragma once

#include "pumice/Import/Model.h"
#include "pumice/Ops/Definition.h"

namespace pumice::ops {

/// Walks a model's nodes, appends their primitives to a graph and records the registry's verdicts.
class NodeLowerer {
public:
  NodeLowerer(const Model &model, Graph &graph);

  Builder &builder() { return builder_; }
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

  const Model &model_;
  Graph &graph_;
  Builder builder_;
  /// By ValueRef.
  std::vector<Argument> values_;
};

} // namespace pumice::ops
