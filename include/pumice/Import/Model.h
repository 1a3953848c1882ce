// A model as a functional graph of ATen nodes: nothing is mutated and nothing aliases.
#pragma once

#include "pumice/IR/Graph.h"

#include <map>
#include <variant>

namespace pumice {

/// A position in Model::values.
enum class ValueRef : uint32_t {};

/// Where a tensor lay in its storage when it was traced, in elements.
struct TracedLayout {
  std::vector<Expr> strides;
  Expr offset;
  /// Such as "cuda". Empty for the CPU.
  std::string device;
};

/// A tensor or a Python number that an input, a weight or a node defines.
struct ModelValue {
  /// Unique in the model.
  std::string name;
  /// Tensor, Integer, Real, Boolean, or None for a result that the operator leaves out.
  PortKind kind = PortKind::Tensor;
  DType dtype = DType::F32;
  /// Exact for an input or a weight. For a node's result it is what tracing recorded, assuming that
  /// no dynamic size is 1: only a cross-check, with stand-in symbols for data-dependent sizes.
  Shape shape;
  /// The same for a number. The range of a data-dependent one is what the model asserts of it.
  Expr number;
  /// Only the importer uses it, to decide what aliases. Absent means dense and row-major.
  std::optional<TracedLayout> layout;
  /// All that is kept of the layout, since PyTorch has other kernels for such pictures.
  bool isChannelsLast = false;
  /// Only the importer uses it, until it has made every value plain.
  Encoding encoding = Encoding::Plain;

  bool isComplex() const { return encoding == Encoding::Complex; }
};

/// A Python number that is written in the graph. One that the importer adds may use the stand-ins
/// of the recorded sizes.
struct ModelNumber {
  Expr value;
  /// Integer, Real or Boolean.
  PortKind kind = PortKind::Integer;
};

struct ModelBlock;
struct ModelArgument;
using ModelList = std::vector<ModelArgument>;
using Subgraph = std::shared_ptr<const ModelBlock>;

/// The alternative follows the Python value, not the schema: a Tensor parameter may hold a number.
/// The monostate is None. A layout, a memory format and a device are strings, such as "strided",
/// "channels_last" and "cpu".
struct ModelArgument
    : std::variant<std::monostate, ValueRef, ModelNumber, std::string, DType, ModelList, Subgraph> {
  using variant::variant;

  /// Null if it holds something else.
  template <class T> const T *as() const { return std::get_if<T>(this); }
  bool isNone() const { return index() == 0; }
};

struct NamedArgument {
  /// As in the schema. Empty for the arguments of control flow, which go by position.
  std::string name;
  ModelArgument value;
};

struct ModelNode {
  /// Such as "aten.add.Tensor", "_operator.floordiv" or "higher_order.cond". Never an in-place
  /// operator. The `self` of `as_strided` and `as_strided_scatter` is dense and row-major.
  std::string op;
  /// Those that were not passed are absent.
  std::vector<NamedArgument> arguments;
  /// Tuples and lists are flattened.
  std::vector<ValueRef> results;
  /// The archive's node that this comes from. One may give several nodes, or none.
  NodeId source = 0;
  /// It stands for an in-place operator, so its first result is cast to the recorded dtype.
  bool inPlace = false;
  /// If not empty, why no lowering can take it, such as a float8 operand. Its results' dtypes may
  /// then be stand-ins.
  std::string obstacle;
  /// Only the importer uses it: the operator that a decomposition replaced by this node and others.
  std::string decomposedFrom;

  /// Null if it was not passed.
  const ModelArgument *find(std::string_view name) const;
};

/// The body of a branch or a loop. It uses no value from outside.
struct ModelBlock {
  std::vector<ValueRef> parameters;
  std::vector<ModelNode> nodes;
  ModelList results;
};

struct ModelPort {
  std::string name;
  /// A value, a number, a string or None. An input that is not a value was baked into the graph.
  ModelArgument value;
  /// For an output: the input that this is the new value of.
  std::optional<size_t> mutatedInput;
  /// For an input whose layout in memory can change PyTorch's answer: that of the example.
  std::optional<RequiredLayout> layout;
  /// For an output: the key under which the model returns it. Nested keys are joined with dots.
  std::optional<std::string> key;
  /// What the plain value stands for to the caller.
  Encoding encoding = Encoding::Plain;
};

/// A parameter, a buffer or a constant.
struct ModelWeight {
  ValueRef value{};
  /// Its path in the module, such as "encoder.norm.weight".
  std::string path;
  TensorData data;
  /// Makes it state: this is what it holds after each call, and `data` is its first value.
  std::optional<ValueRef> update;
};

struct Model {
  std::vector<ModelValue> values;
  std::vector<ModelPort> inputs;
  std::vector<ModelWeight> weights;
  /// Operands come first.
  std::vector<ModelNode> nodes;
  std::vector<ModelPort> outputs;
  /// On the inputs' symbols.
  std::vector<Guard> guards;
  /// Every node of the archive, subgraphs included, under its own name and operator.
  std::vector<SourceNode> sources;
  /// The archive's JSON specifications of how arguments and results nest.
  std::string inputStructure;
  std::string outputStructure;
  /// The user's own text.
  std::map<std::string, std::string> metadata;
  /// The paths of the files besides its own that its weights lie in.
  std::vector<std::string> weightFiles;

  ModelValue &operator[](ValueRef ref) { return values[static_cast<size_t>(ref)]; }
  const ModelValue &operator[](ValueRef ref) const { return values[static_cast<size_t>(ref)]; }
  /// Invalidates references to values.
  ValueRef add(ModelValue value);
  /// By ValueRef: whether a node, a block's result, an output or an update of state names it.
  std::vector<bool> usedValues() const;
};

/// Calls `visit` on each value that `argument` names, within lists too but not within subgraphs.
void forEachValue(const ModelArgument &argument, const std::function<void(ValueRef)> &visit);
/// `argument` with each such value replaced.
ModelArgument replaceValues(const ModelArgument &argument,
                            const std::function<ModelArgument(ValueRef)> &replace);

} // namespace pumice
