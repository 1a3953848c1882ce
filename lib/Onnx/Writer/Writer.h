// Appends ATen nodes to a model. The registry gives each result its dtype and shape.
#pragma once

#include "UniqueNames.h"
#include "Writer/Value.h"
#include "pumice/Support/Error.h"

#include <algorithm>
#include <utility>

namespace pumice::onnx {

/// Refuses the node, which is valid. Give the actual value.
template <class... Parts> void require(bool holds, const Parts &...reason) {
  if (!holds)
    fail(ErrorKind::Unsupported, reason...);
}
/// Refuses the file, whose node is not valid.
template <class... Parts> void expect(bool holds, const Parts &...reason) {
  if (!holds)
    fail(ErrorKind::BadInput, reason..., "; export the model again");
}

struct Type {
  DType dtype;
  Shape shape;
};

/// The body of a branch or a loop, before a node takes it.
struct Draft {
  ModelBlock block;
  /// The parameter that stands for each value from outside.
  std::map<ValueRef, ValueRef> captured;
  Values results;
};

class Writer {
public:
  explicit Writer(Model &model) : model_(model), scopes_(1) {}

  /// Later nodes belong to this node of the file.
  void setSource(NodeId source) { source_ = source; }
  NodeId source() const { return source_; }
  /// Makes its name unique.
  NodeId addSource(SourceNode node);
  /// Marks the source as unsupported.
  void refuse(const std::string &reason);

  Value input(const std::string &name, const Type &type);
  Value weight(const std::string &name, const StoredTensor &stored);
  /// Only a lone element may vary from call to call.
  Value literal(const Type &type, std::vector<Expr> elements);
  Value scalar(DType dtype, Expr element) { return literal({dtype, {}}, {element}); }
  Value sequence(Values items);
  void output(const Value &value);
  /// Hands the nodes to the model.
  void finish() { model_.nodes = std::move(scopes_.front().nodes); }

  /// `op` is "relu", "add.Tensor" or "torchao::dequantize_affine". Arguments go by position.
  /// Gives the first `count` results.
  Values call(std::string_view op, const Args &arguments, size_t count);
  Value call(std::string_view op, const Args &arguments) { return call(op, arguments, 1)[0]; }
  /// The one element. The host reads it during the call, unless it is known.
  Expr read(const Value &value);
  void guard(Expr condition, const std::string &message);
  /// What `make` gave for this key and value before, if that is still in scope.
  Value remembered(std::string_view key, const Value &value, const std::function<Value()> &make);

  /// How many calls so far draw random numbers.
  size_t draws() const { return draws_; }

  // In Blocks.cpp.
  using Body = std::function<Values(const Values &parameters)>;
  Draft draft(const std::vector<Type> &parameters, const Body &body);
  /// The two may give different sizes, but not different ranks.
  Values branch(Expr condition, Draft ifTrue, Draft ifFalse);
  /// `test` and `body` take what is carried.
  Values loop(const Values &carried, Draft test, Draft body);
  /// `body` takes what is carried and one row of each of `sliced`. Its further results are stacked.
  Values scan(const Values &carried, const Values &sliced, Draft body);

private:
  struct Scope {
    size_t id = 0;
    std::vector<ModelNode> nodes;
    std::map<ValueRef, ValueRef> captured;
    std::map<std::pair<std::string, const ValueData *>, Value> remembered;
    std::map<const ExprNode *, ValueRef> numbers;
  };

  Value make(const Type &type);
  /// A value of the model in the current scope.
  ValueRef define(ModelValue value);
  Value defineTensor(const Type &type);
  void append(const std::string &op, std::vector<NamedArgument> arguments,
              std::vector<ValueRef> results);
  /// These give what stands for their argument in the current scope.
  ValueRef use(ValueRef ref);
  ValueRef use(const Value &value);
  ModelArgument use(const Arg &argument);

  // In Numbers.cpp. The symbols of sizes that depend on data are stand-ins, since lowering makes
  // its own. So an expression that holds one is written as nodes.
  ModelArgument use(Expr number);
  ValueRef compute(Expr number);
  ValueRef applyToNumbers(const std::string &op, const ModelList &operands, Expr result);
  Expr standIn(const std::string &op, std::vector<NamedArgument> arguments, PortKind kind,
               Interval range);
  bool isInScope(Expr size) const;
  /// Gives a stand-in to each size of a new result that is not in scope.
  void nameSizes(const Value &result, std::map<const ExprNode *, Expr> &named);

  ModelList sharedOperands(const std::vector<Draft *> &drafts);
  Values appendControl(const std::string &op, const ModelList &arguments,
                       const std::vector<Type> &results);

  Model &model_;
  NodeId source_ = 0;
  std::deque<ValueData> values_;
  /// The outermost first.
  std::deque<Scope> scopes_;
  size_t scopeCount_ = 1;
  /// By ValueRef: the id of the scope that defines it.
  std::vector<size_t> homes_;
  std::map<const ExprNode *, ValueRef> standIns_;
  /// By name and address, so that a tensor that is read twice is stored once.
  std::map<std::pair<std::string, const std::byte *>, MaybeValue> weights_;
  UniqueNames valueNames_;
  UniqueNames sourceNames_;
  size_t draws_ = 0;
};

} // namespace pumice::onnx
