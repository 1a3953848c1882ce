// The nodes that see how a tensor lies in memory. Pumice lays tensors out its own way, so these get
// the traced layout.
#pragma once

#include "Mutation/Aliases.h"

#include <unordered_set>

namespace pumice {

class StrideUsers {
public:
  StrideUsers(Aliases &aliases, NodeWriter &out)
      : model_(out.model()), aliases_(aliases), out_(out) {}

  /// A question about strides gets the traced answer. Where that depends on data there is none,
  /// which matters only if more than assertions use it. Returns whether the node needs no more.
  bool answerQuery(ModelNode &node);
  /// Throws if a result of the block is such a number with no answer.
  void requireAnswered(ValueRef result) const;

  /// `as_strided` addresses the memory behind its operand, so that memory becomes the operand.
  /// Returns whether the node was appended.
  bool addressStorage(ModelNode &node);

private:
  ValueRef appendHelper(std::string op, std::vector<NamedArgument> arguments, ModelValue result);
  ValueRef storageOf(ValueRef owner, const std::optional<std::vector<size_t>> &order);
  void requireTracedOwner(ValueRef tensor);
  void rebaseOffset(ModelNode &node, Expr ofOperand, Expr origin);

  Model &model_;
  Aliases &aliases_;
  NodeWriter &out_;
  std::unordered_set<ValueRef> unanswered_;
};

/// Whether the model itself calls `as_strided`. One that a decomposition brought in only rearranges
/// its operand, however that is laid out.
bool addressesMemory(const ModelNode &node);

} // namespace pumice
