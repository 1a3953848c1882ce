// An ONNX file as plain data, so that nothing else depends on protobuf.
#pragma once

#include "pumice/IR/DType.h"
#include "pumice/Support/MappedFile.h"

#include <deque>
#include <map>
#include <memory>
#include <span>
#include <vector>

namespace onnx {
class FunctionProto;
class GraphProto;
class ModelProto;
class NodeProto;
class TensorProto;
} // namespace onnx

namespace pumice::onnx {

namespace proto = ::onnx;
using Ints = std::vector<int64_t>;

/// How an ONNX element type is held. An integer of 2 or 4 bits is computed with in a byte.
struct ElementType {
  DType dtype = DType::F32;
  /// 2 or 4 for those, and otherwise 0.
  int packedBits = 0;
};
/// Refuses a type that Pumice lacks.
ElementType elementType(int64_t code);
/// Refuses packed integers too.
DType dtypeOfCode(int64_t code);

/// Dense, row-major elements. Packed ones fill each byte from its low bits.
struct StoredTensor {
  ElementType type;
  Ints shape;
  std::shared_ptr<const void> owner;
  std::span<const std::byte> bytes;
  bool isMapped = false;
};

struct GraphDef;

/// A lone number or string is a list of one.
struct Attribute {
  Ints integers;
  std::vector<double> reals;
  std::vector<std::string> texts;
  const proto::TensorProto *tensor = nullptr;
  std::shared_ptr<const GraphDef> graph;
};

struct NodeDef {
  std::string name;
  /// Preceded by its domain, unless that is the default one.
  std::string op;
  /// Of its domain.
  int64_t opset = 0;
  /// An empty name is an input or an output that is left out.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::map<std::string, Attribute, std::less<>> attributes;
  const proto::NodeProto *message = nullptr;
};

struct Dimension {
  /// Negative if it is not fixed.
  int64_t size = -1;
  std::string name;
};

struct InputDef {
  std::string name;
  /// 0 for anything but a tensor.
  int64_t elementCode = 0;
  std::optional<std::vector<Dimension>> shape;
};

/// A model's graph, a subgraph, or the body of one call of a function.
struct GraphDef {
  std::vector<InputDef> inputs;
  std::vector<std::string> outputs;
  std::map<std::string, const proto::TensorProto *> initializers;
  std::vector<NodeDef> nodes;

  /// The nodes that the outputs need, operands first, and otherwise in the order of the file.
  std::vector<size_t> order;
  /// How often those nodes and the outputs read each name.
  std::map<std::string, size_t> readers;
  /// The names that it reads from the graphs around it.
  std::vector<std::string> outerNames;
};
/// Fills in the last three.
void orderNodes(GraphDef &graph);

/// What the body of a standard function may depend on.
struct OperandType {
  DType dtype;
  std::vector<std::optional<int64_t>> shape;
};

class Document {
public:
  Document(std::string_view bytes, std::string path);

  const GraphDef &graph() const { return graph_; }
  StoredTensor read(const proto::TensorProto &tensor);
  /// The paths of the files that were read for tensors so far.
  std::vector<std::string> externalFiles() const;

  /// Whether the file defines the node's operator as a function.
  bool definesLocally(const NodeDef &call) const { return localFunction(call) != nullptr; }
  /// That function, with the call's attributes filled in.
  const GraphDef &localBody(const NodeDef &call);
  /// The same for an operator that the standard defines as a function. Null if it gives no body.
  const GraphDef *standardBody(const NodeDef &call,
                               std::span<const std::optional<OperandType>> operands);

private:
  using Opsets = std::map<std::string, int64_t>;

  GraphDef describe(const proto::GraphProto &graph, const Opsets &opsets, unsigned depth);
  NodeDef describe(const proto::NodeProto &node, const Opsets &opsets, unsigned depth);
  const proto::FunctionProto *localFunction(const NodeDef &call) const;
  const GraphDef &instantiate(const proto::FunctionProto &function, const proto::NodeProto &call);
  SharedBytes externalData(const proto::TensorProto &tensor, uint64_t size);

  std::string path_;
  /// Weights point into it. The bodies of calls are added to it, as functions.
  std::shared_ptr<proto::ModelProto> model_;
  Opsets opsets_;
  std::map<std::string, const proto::FunctionProto *> functions_;
  GraphDef graph_;
  std::deque<GraphDef> bodies_;
  std::map<const NodeDef *, const GraphDef *> localBodies_;
  std::map<std::string, SharedBytes> externalFiles_;
  uint64_t nodeCount_ = 0;
  uint64_t instantiatedBytes_ = 0;
};

} // namespace pumice::onnx
