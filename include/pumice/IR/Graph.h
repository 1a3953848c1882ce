// Graphs of primitives, which every stage after lowering works on.
#pragma once

#include "pumice/IR/Encoding.h"
#include "pumice/IR/Primitives.h"

#include <deque>
#include <set>

namespace pumice {

/// A position in Module::nodes.
using NodeId = uint32_t;

/// A tensor and its definition. The result is `cast` to `dtype`; a reduction, a contraction and a
/// scan accumulate in their bodies' type first. A scatter casts after each update.
struct Value {
  std::string name;
  DType dtype = DType::F32;
  Shape shape;
  Primitive primitive;

  /// The archive's nodes whose work this holds, in order. The last one names it.
  std::vector<NodeId> sources;
  bool onCpu = false;
  /// Never stored as halves, nor computed from them, whatever the precision.
  bool keepsPrecision = false;

  template <class... Kinds> bool is() const {
    return (std::holds_alternative<Kinds>(primitive) || ...);
  }
  /// Null if it is of another kind.
  template <class Kind> const Kind *as() const { return std::get_if<Kind>(&primitive); }
  template <class Kind> Kind *as() { return std::get_if<Kind>(&primitive); }
  template <class Kind> const Kind &get() const { return std::get<Kind>(primitive); }
  template <class Kind> Kind &get() { return std::get<Kind>(primitive); }

  /// An input, a weight or state.
  bool isGiven() const { return is<prim::Input, prim::Weight, prim::State>(); }
  bool isReplaceable() const { return is<prim::State>() && get<prim::State>().isReplaceable; }
  /// A read, control flow or its result.
  bool isHostStep() const { return is<prim::Read, prim::Branch, prim::Loop, prim::Result>(); }
  /// Its bodies give its elements, or the number that is read.
  bool isComputed() const { return !isGiven() && !is<prim::Branch, prim::Loop, prim::Result>(); }
  const prim::ControlFlow *controlFlow() const;
  prim::ControlFlow *controlFlow();
  /// Of a weight or state.
  const TensorData *data() const;
  /// The functions that it calls, in the order of its fields.
  std::vector<FunctionId> callees() const;
  std::vector<Scalar> bodies() const { return bodiesOf(primitive); }

  size_t rank() const { return shape.size(); }
  Shape inner() const;
  /// Those of the variables that its bodies use, by id.
  Shape extents() const;
  Index outerVariables() const;
  Index innerVariables() const;
  /// Calls `visit` on its sizes, and on each expression in its fields and bodies.
  void forEachExpr(const std::function<void(Expr)> &visit) const;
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
  /// Why its result must not be a half, if a flag or a calibration call says so.
  std::string fp32Reason;
};

/// In the order of ValueKind in `schema/program.fbs`.
enum class PortKind : uint8_t { Tensor, Integer, Real, Boolean, Text, None };

/// A dense layout.
struct RequiredLayout {
  /// The axes, from the slowest to the fastest.
  std::vector<size_t> order;
  /// Where the tensor starts in its storage, in elements, if that matters too.
  std::optional<int64_t> offset;
};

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
  /// For an output: the key under which the model returns it.
  std::optional<std::string> key;
  /// For an input whose layout in memory can change PyTorch's answer: that of the example.
  std::optional<RequiredLayout> layout;
  /// What the tensor stands for to the caller.
  Encoding encoding = Encoding::Plain;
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

/// A function. Values keep their ids for life. A pass edits or appends them, and dead ones simply
/// stay behind.
struct Graph {
  std::vector<Value> values;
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

/// A model as primitives. A function that uses a weight defines it, and all share its data.
struct Module {
  std::vector<SourceNode> nodes;
  /// The entry point, and after it the blocks of control flow.
  std::deque<Graph> functions = std::deque<Graph>(1);
  /// Of the symbols that lowering has read from tensors, in any function.
  std::set<std::string> readNames;

  Graph &entry() { return functions.front(); }
  const Graph &entry() const { return functions.front(); }
  /// The entry point and all that it can call, each after its caller.
  std::vector<FunctionId> liveFunctions() const;
};

/// Variables with ids from `firstId`, one for each extent.
Index variablesFor(const Shape &extents, size_t firstId = 0);
std::string toString(const Shape &shape);

} // namespace pumice
