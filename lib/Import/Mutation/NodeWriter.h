#pragma once

#include "UniqueNames.h"
#include "pumice/Import/Model.h"

namespace pumice {

/// Appends the nodes that stand for one of the archive's.
class NodeWriter {
public:
  NodeWriter(Model &model, UniqueNames &names) : model_(model), names_(names) {}

  Model &model() { return model_; }
  std::vector<ModelNode> &nodes() { return nodes_; }
  void setSource(NodeId source) { source_ = source; }
  NodeId source() const { return source_; }

  /// A new value like `pattern`, and named after it.
  ValueRef valueLike(ModelValue pattern) {
    pattern.name = names_.claim(pattern.name);
    return model_.add(std::move(pattern));
  }

  ValueRef append(std::string op, std::vector<NamedArgument> arguments, ModelValue result) {
    ValueRef value = valueLike(std::move(result));
    nodes_.push_back({std::move(op), std::move(arguments), {value}, source_});
    return value;
  }

  /// Refuses the calls at which `condition`, which is in the recorded sizes, does not hold.
  void require(Expr condition, const std::string &message) {
    if (!provably(condition))
      nodes_.push_back(
          {"aten._assert_scalar.default",
           {{"self", ModelNumber{condition, PortKind::Boolean}}, {"assert_msg", message}},
           {},
           source_});
  }

private:
  Model &model_;
  UniqueNames &names_;
  std::vector<ModelNode> nodes_;
  NodeId source_ = 0;
};

template <class Range> ModelList numberList(const Range &values) {
  ModelList list;
  for (const auto &value : values)
    list.emplace_back(ModelNumber{value});
  return list;
}

/// The same tensor with another shape, dense and row-major.
inline ModelValue withShape(ModelValue tensor, Shape shape) {
  tensor.shape = std::move(shape);
  tensor.layout.reset();
  return tensor;
}

/// The same tensor with the elements of `other`.
inline ModelValue withTypeOf(ModelValue tensor, const ModelValue &other) {
  tensor.dtype = other.dtype;
  tensor.encoding = other.encoding;
  return tensor;
}

} // namespace pumice
