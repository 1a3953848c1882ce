// The graph of primitives, which every stage after lowering works on.
#pragma once

#include "pumice/IR/Scalar.h"

#include <memory>

namespace pumice {

/// Bodies use one variable for each axis of `shape`, with ids from 0, then one for each of `inner`.
enum class Primitive : uint8_t {
  Input,
  Weight,
  /// A tensor kept between calls, as it is when the call starts. `data` is its first value.
  State,
  /// Bodies: the element.
  Map,
  /// Bodies: the term, combined over `inner`.
  Reduce,
  /// addend + the sum over `inner` of lhs * rhs: a matrix product or a convolution.
  /// Bodies: lhs, rhs, addend. All are floats. The addend uses no inner variable.
  Contraction,
  /// The sum over keys of softmax(score) * value, with `inner` = {keys, depth}. The last axis is
  /// the value's features and the one before it the queries. Bodies: query, key, value, score; the
  /// score is a function of Partial 0, the sum over depth of query * key. A fifth, if any, is
  /// an i32 of outer variables: the key from which every score is -inf. Only the GPU runs it.
  Attention,
  /// Bodies: the term, combined inclusively along `axis`.
  Scan,
  /// The i32 positions that sort the body stably along `axis`. A NaN is the largest.
  Sort,
  /// Starts as the first body. Then, for each point of `inner` in row-major order where the mask
  /// holds, combines the update into the element at the destination, which must lie in the shape.
  /// Bodies: initial (outer variables only), then, of inner variables only: update, mask, and one
  /// Symbolic scalar for each axis of the destination.
  Scatter,
  /// The host reads the body, which has no variables, and gives its value to `symbol`.
  Read,

  // Control flow is a step of the host with no elements of its own. It runs `blocks`, whose inputs
  // are the first so many of `operands`. `inner` starts with its condition or count, and goes on
  // with the data symbols from outside that the blocks use. A loop counts its rounds in `symbol`.

  /// Runs the first block if the condition holds, and otherwise the second.
  Branch,
  /// Runs the second block while the number that the first gives is true. Its outputs replace the
  /// first `carried` operands, whose last values are the results.
  While,
  /// Runs the block `count` times, carrying operands as While does. Of the next `sliced` operands
  /// it sees one row each time. Its further outputs are stacked as further results.
  Repeat,
  /// The result numbered `axis` of the control flow that is its one operand.
  Result,
};
std::string toString(Primitive primitive);
constexpr bool isControlFlow(Primitive primitive) {
  return primitive >= Primitive::Branch && primitive <= Primitive::Repeat;
}

/// Max and Min let a NaN win, and are "any" and "all" for bool. Only a scatter can Replace.
enum class Combine : uint8_t { Sum, Product, Max, Min, Replace };
std::string toString(Combine combine);
Scalar identityOf(Combine combine, DType dtype);
Scalar combined(Combine combine, Scalar accumulated, Scalar term);

/// Elements in host memory, usually in a mapped archive.
struct TensorData {
  std::shared_ptr<const void> owner;
  /// From the first element to the end of its storage. Not necessarily aligned.
  std::span<const std::byte> bytes;
  /// In elements.
  std::vector<int64_t> strides;
  /// The bytes are a read-only mapping of a file, so their pages may be dropped once read.
  bool isMapped = false;
};

/// A position in Graph::nodes.
using NodeId = uint32_t;

struct Graph;

/// A tensor and its definition. The result is `cast` to `dtype`; a reduction, a contraction and a
/// scan accumulate in their bodies' type first. A scatter casts after each update.
struct Value {
  Primitive primitive = Primitive::Map;
  std::string name;
  DType dtype = DType::F32;
  Shape shape;

  Shape inner;
  std::vector<Scalar> bodies;
  Combine combine = Combine::Sum;
  unsigned axis = 0;
  bool descending = false;
  /// For attention: a query whose scores are all -inf gives zeros, not NaN.
  bool zeroMaskedRows = false;
  Expr symbol;
  TensorData data;

  /// For control flow, which takes whole tensors in host memory.
  std::vector<ValueId> operands;
  /// They have no state. Their sources count in the outermost graph's `nodes`: see NodeLoan.
  std::vector<Graph> blocks;
  unsigned carried = 0;
  unsigned sliced = 0;

  /// The archive's nodes whose work this holds, in order. The last one names it.
  std::vector<NodeId> sources;
  bool onCpu = false;
  /// Never stored as halves, whatever the precision.
  bool keepsPrecision = false;

  size_t rank() const { return shape.size(); }
  Index outerVariables() const;
  Index innerVariables() const;
  /// Control flow is exempt: its `inner` lists data symbols, which may be real.
  bool hasIntegerExtents() const;
};

enum class Placement : uint8_t { Gpu, Cpu, Folded, Unsupported };
std::string toString(Placement placement);

/// A node of the archive, with the registry's verdict.
struct SourceNode {
  std::string name;
  /// Such as "aten.clamp.default".
  std::string op;
  /// Such as "encoder.layer.0.attention".
  std::string module;
  /// The user's file and line, and the code on it.
  std::string location;
  std::string code;
  Placement placement = Placement::Gpu;
  std::string reason;
};

/// In the order of ValueKind in `schema/program.fbs`.
enum class PortKind : uint8_t { Tensor, Integer, Real, Boolean, Text, None };

/// An input or an output of the model.
struct Port {
  std::string name;
  PortKind kind = PortKind::Tensor;
  ValueId tensor = 0;
  /// For a number. An input whose number is constant was baked into the graph.
  Expr number;
  std::string text;
  /// For an output: the input that this is the new value of.
  std::optional<size_t> mutatedInput;
};

/// A condition that each call must meet. It is checked as soon as its symbols are known.
struct Guard {
  Expr condition;
  std::string message;
};

struct StateUpdate {
  ValueId state;
  ValueId value;
};

/// Values keep their ids for life. A pass edits or appends them, and dead ones simply stay behind.
struct Graph {
  std::vector<Value> values;
  std::vector<SourceNode> nodes;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<StateUpdate> updates;
  std::vector<Guard> guards;
  /// The archive's JSON specifications of how arguments and results nest.
  std::string inputStructure;
  std::string outputStructure;

  Value &operator[](ValueId id) { return values[id]; }
  const Value &operator[](ValueId id) const { return values[id]; }
  /// Invalidates references to values.
  ValueId add(Value value);
  Scalar load(ValueId id, Index index) const;

  /// The values that `id` loads or takes, and the reads that bind the symbols that it uses.
  std::vector<ValueId> operandsOf(ValueId id) const;
  /// The reads that bind the symbols of `expr`.
  std::vector<ValueId> readsOf(Expr expr) const;
  /// What the outputs, state updates and guards need, operands first and otherwise by id.
  std::vector<ValueId> liveValues() const;
  /// For each id, whether it is live and depends on weights and constant sizes alone.
  std::vector<bool> constantValues() const;
  /// Whether the value is constant if its operands are.
  bool isFixed(ValueId id) const;
};

/// Lends a graph's nodes to one of its blocks, which is then a whole graph to any stage.
class NodeLoan {
public:
  NodeLoan(Graph &outer, Graph &block) : outer_(outer), block_(block) {
    outer_.nodes.swap(block_.nodes);
  }
  NodeLoan(const NodeLoan &) = delete;
  NodeLoan &operator=(const NodeLoan &) = delete;
  ~NodeLoan() { outer_.nodes.swap(block_.nodes); }

private:
  Graph &outer_;
  Graph &block_;
};

/// Calls `visit` on each block of the graph's live control flow, under a NodeLoan.
void forEachBlock(Graph &graph, const std::function<void(Graph &)> &visit);

/// Variables with ids from `firstId`, one for each extent.
Index variablesFor(const Shape &extents, size_t firstId = 0);
std::string toString(const Shape &shape);

} // namespace pumice
