// Branches and loops, as the higher-order nodes of an archive.
#include "Limits.h"
#include "Writer/Writer.h"

#include <llvm/ADT/ScopeExit.h>
#include <set>

namespace pumice::onnx {
namespace {

std::vector<Type> typesOf(const Values &values) {
  std::vector<Type> types;
  for (const Value &value : values)
    types.push_back({value.dtype(), value.shape()});
  return types;
}

Subgraph asSubgraph(Draft &draft) { return std::make_shared<ModelBlock>(std::move(draft.block)); }

} // namespace

Draft Writer::draft(const std::vector<Type> &parameters, const Body &body) {
  require(scopes_.size() <= kMaxModelNesting, "control flow nests more than ", kMaxModelNesting,
          " deep");
  scopes_.push_back({.id = scopeCount_++});
  auto leave = llvm::make_scope_exit([&] { scopes_.pop_back(); });
  Draft draft;
  Values taken;
  for (const Type &type : parameters)
    draft.block.parameters.push_back(*taken.emplace_back(defineTensor(type))->ref);
  draft.results = body(taken);
  for (const Value &result : draft.results) {
    require(!result->items, "it gives a sequence whose length depends on the call");
    draft.block.results.emplace_back(use(result));
  }
  draft.block.nodes = std::move(scopes_.back().nodes);
  draft.captured = std::move(scopes_.back().captured);
  return draft;
}

/// The blocks of one node all take the same values from outside, after their own parameters.
ModelList Writer::sharedOperands(const std::vector<Draft *> &drafts) {
  std::set<ValueRef> needed;
  for (const Draft *draft : drafts)
    for (auto [outer, parameter] : draft->captured)
      needed.insert(outer);
  ModelList operands;
  for (ValueRef outer : needed) {
    operands.emplace_back(use(outer));
    for (Draft *draft : drafts)
      draft->block.parameters.push_back(draft->captured.contains(outer) ? draft->captured[outer]
                                                                        : define(model_[outer]));
  }
  return operands;
}

Values Writer::appendControl(const std::string &op, const ModelList &arguments,
                             const std::vector<Type> &results) {
  std::vector<NamedArgument> unnamed;
  for (const ModelArgument &argument : arguments)
    unnamed.push_back({"", argument});
  Values values;
  std::vector<ValueRef> refs;
  for (const Type &type : results)
    refs.push_back(*values.emplace_back(defineTensor(type))->ref);
  append(op, std::move(unnamed), std::move(refs));
  std::map<const ExprNode *, Expr> sizes;
  for (const Value &value : values)
    nameSizes(value, sizes);
  return values;
}

Values Writer::branch(Expr condition, Draft ifTrue, Draft ifFalse) {
  std::vector<Type> types = typesOf(ifTrue.results);
  for (size_t result = 0; result < types.size(); ++result)
    for (size_t axis = 0; axis < types[result].shape.size(); ++axis) {
      Expr &size = types[result].shape[axis];
      size = select(condition, size, ifFalse.results.at(result).shape().at(axis));
    }
  ModelArgument predicate = use(condition);
  ModelList operands = sharedOperands({&ifTrue, &ifFalse});
  return appendControl("higher_order.cond",
                       {predicate, asSubgraph(ifTrue), asSubgraph(ifFalse), operands}, types);
}

Values Writer::loop(const Values &carried, Draft test, Draft body) {
  ModelArgument initial = use(Arg(carried));
  ModelList operands = sharedOperands({&test, &body});
  return appendControl("higher_order.while_loop",
                       {asSubgraph(test), asSubgraph(body), initial, operands}, typesOf(carried));
}

Values Writer::scan(const Values &carried, const Values &sliced, Draft body) {
  std::vector<Type> types = typesOf(carried);
  for (size_t position = carried.size(); position < body.results.size(); ++position) {
    const Value &row = body.results[position];
    Type &stacked = types.emplace_back(row.dtype(), Shape{sliced.at(0).size(0)});
    for (Expr size : row.shape()) {
      require(isInScope(size), "the size of a row that it stacks differs from round to round");
      stacked.shape.push_back(size);
    }
  }
  ModelArgument initial = use(Arg(carried)), rows = use(Arg(sliced));
  ModelList operands = sharedOperands({&body});
  return appendControl("higher_order.scan", {asSubgraph(body), initial, rows, operands}, types);
}

} // namespace pumice::onnx
