#pragma once

#include "pumice/IR/Graph.h"

namespace pumice {

/// A handle to a value, for writing bodies.
class Tensor {
public:
  Tensor(const Graph &graph, ValueId id)
      : id_(id), dtype_(graph[id].dtype), shape_(graph[id].shape) {}

  ValueId id() const { return id_; }
  DType dtype() const { return dtype_; }
  const Shape &shape() const { return shape_; }
  size_t rank() const { return shape_.size(); }
  Expr size(size_t axis) const { return shape_.at(axis); }
  Expr numel() const { return product(shape_); }

  /// The element, in its compute type. An index outside the shape gives an unspecified value but
  /// is otherwise harmless, so a `select` may discard it afterwards.
  Scalar operator()(Index at) const;
  /// Zero outside the shape. Cheaper than `loadOr`: use it for the padding of convolutions.
  Scalar loadOrZero(Index at) const;
  Scalar loadOr(const Index &at, Scalar outside) const;

private:
  ValueId id_;
  DType dtype_;
  Shape shape_;
};

/// The condition that `at` lies within `shape`.
Expr isInside(const Index &at, const Shape &shape);

/// Appends primitives to a graph. Callbacks run once, with symbolic indices. A body must not use
/// the indices of another primitive's callback.
class Builder {
public:
  using Body = std::function<Scalar(const Index &at)>;
  using InnerBody = std::function<Scalar(const Index &at, const Index &inner)>;
  struct Update {
    Index destination;
    Scalar value;
    Scalar mask = Scalar::boolean(true);
  };

  /// For a pass, which needs neither source nodes nor functions.
  explicit Builder(Graph &graph) : graph_(graph) {}
  /// `graph` is one of the module's functions.
  Builder(Module &module, Graph &graph) : graph_(graph), module_(&module) {}
  Graph &graph() { return graph_; }
  Module &module() const;
  /// Later values belong to this node: they take its name and its placement.
  void setSource(NodeId node) { source_ = node; }
  std::optional<NodeId> source() const { return source_; }
  /// Later values do a part of the work of `whole`, and take its name, sources and placement.
  void workFor(const Value &whole) { whole_ = whole; }
  bool isOnCpu() const;

  Tensor input(const std::string &name, DType dtype, const Shape &shape);
  Tensor weight(const std::string &name, DType dtype, const Shape &shape, TensorData data);
  Tensor state(const std::string &name, DType dtype, const Shape &shape, TensorData data);

  Tensor map(const Shape &shape, DType dtype, const Body &element);
  Tensor reduce(Combine combine, const Shape &shape, DType dtype, const Shape &inner,
                const InnerBody &term);
  /// Write `lhs` and `rhs` as plain loads, with activations in `lhs` and weights in `rhs`. The last
  /// inner axis should be the longest, such as a convolution's input channels. Integer operands
  /// give a Reduce instead.
  Tensor contract(const Shape &shape, DType dtype, const Shape &inner, const InnerBody &lhs,
                  const InnerBody &rhs, const Body &addend = {});
  Tensor scan(Combine combine, const Shape &shape, DType dtype, size_t axis, const Body &term);
  /// With `kept`, gives only so many of the first positions.
  Tensor sort(const Shape &shape, size_t axis, bool descending, const Body &key,
              std::optional<Expr> kept = {});
  Tensor scatter(Combine combine, const Shape &shape, DType dtype, const Body &initial,
                 const Shape &updates, const std::function<Update(const Index &inner)> &update);
  Tensor add(const Shape &shape, DType dtype, Primitive primitive);
  /// Reads a scalar back to the host. An integer is guarded to lie in `range`.
  Expr read(Scalar value, Interval range = {});

  /// Refuses calls that break `condition`. Throws if all of them would.
  void guard(Expr condition, const std::string &what);
  /// `value`; but the call fails, naming the node, wherever this is evaluated and `ok` is false.
  Scalar check(Scalar value, Scalar ok, const std::string &what) const;
  /// An integer scalar as an index; the call fails if it is out of range.
  Expr checkedIndex(Scalar position, Expr extent, bool negativeWraps) const;

private:
  Tensor named(const std::string &name, Tensor tensor);
  std::string inSource(const std::string &what) const;

  Graph &graph_;
  Module *module_ = nullptr;
  std::optional<NodeId> source_;
  std::optional<Value> whole_;
};

} // namespace pumice
