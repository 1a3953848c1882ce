#include "File/Messages.h"
#include "Limits.h"

#include <onnx/proto_utils.h>

namespace pumice::onnx {
namespace {

InputDef describeInput(const proto::ValueInfoProto &input) {
  const proto::TypeProto::Tensor &type = input.type().tensor_type();
  InputDef described{input.name(), type.elem_type()};
  if (!type.has_shape())
    return described;
  described.shape.emplace();
  for (const proto::TensorShapeProto::Dimension &size : type.shape().dim())
    described.shape->push_back({size.has_dim_value() ? size.dim_value() : -1, size.dim_param()});
  return described;
}

Attribute describeValues(const proto::AttributeProto &attribute) {
  Attribute described{.integers = {attribute.ints().begin(), attribute.ints().end()},
                      .reals = {attribute.floats().begin(), attribute.floats().end()},
                      .texts = {attribute.strings().begin(), attribute.strings().end()},
                      .tensor = attribute.has_t() ? &attribute.t() : nullptr};
  // Some writers leave out a field whose value is zero.
  if (attribute.has_i() || attribute.type() == proto::AttributeProto::INT)
    described.integers = {attribute.i()};
  if (attribute.has_f() || attribute.type() == proto::AttributeProto::FLOAT)
    described.reals = {attribute.f()};
  if (attribute.has_s() || attribute.type() == proto::AttributeProto::STRING)
    described.texts = {attribute.s()};
  return described;
}

/// The checker of whole models refuses what published files hold, so nodes are checked alone.
void checkAgainstSchema(const NodeDef &node) {
  const proto::OpSchema *schema = schemaOf(node);
  if (schema == nullptr || schema->deprecated())
    return;
  try {
    schema->Verify(*node.message);
  } catch (const std::exception &error) {
    fail(ErrorKind::BadInput, "node '", node.name, "' (", node.op, ") is not valid at opset ",
         node.opset, ": ", error.what(), "; export the model again");
  }
}

} // namespace

void addOpsets(std::map<std::string, int64_t> &opsets,
               const google::protobuf::RepeatedPtrField<proto::OperatorSetIdProto> &imports) {
  int64_t newest = proto::OpSchemaRegistry::DomainToVersionRange::Instance().Map().at("").second;
  for (const proto::OperatorSetIdProto &import : imports) {
    std::string domain = domainNamed(import.domain());
    if (domain.empty() && import.version() > newest)
      fail(ErrorKind::Unsupported, "it uses opset ", import.version(),
           ", and the newest that Pumice reads is ", newest, "; export it with an older one");
    opsets[domain] = import.version();
  }
}

Document::Document(std::string_view bytes, std::string path)
    : path_(std::move(path)), model_(std::make_shared<proto::ModelProto>()) {
  if (bytes.size() > INT32_MAX)
    fail(ErrorKind::BadInput, "it is larger than the 2 GiB that an ONNX file can be; save the "
                              "model with its weights as external data");
  if (!proto::ParseProtoFromBytes(model_.get(), bytes.data(), bytes.size()))
    fail(ErrorKind::BadInput, "it cannot be parsed as ONNX", kIsDamaged);
  if (model_->graph().output().empty())
    fail(ErrorKind::BadInput, "it holds no graph with outputs", kIsDamaged);
  // Files from before opsets existed mean the first.
  if (model_->has_ir_version() && model_->ir_version() < 3)
    opsets_[""] = 1;
  addOpsets(opsets_, model_->opset_import());
  for (const proto::FunctionProto &function : model_->functions())
    functions_[functionKey(function.domain(), function.name(), function.overload())] = &function;
  graph_ = describe(model_->graph(), opsets_, 0);
}

GraphDef Document::describe(const proto::GraphProto &graph, const Opsets &opsets, unsigned depth) {
  if (depth > kMaxModelNesting)
    fail(ErrorKind::Unsupported, "its subgraphs nest more than ", kMaxModelNesting, " deep");
  if (!graph.sparse_initializer().empty())
    fail(ErrorKind::Unsupported, "the weight '", graph.sparse_initializer(0).values().name(),
         "' is sparse; save it as a dense tensor");
  GraphDef described;
  for (const proto::TensorProto &tensor : graph.initializer())
    described.initializers[tensor.name()] = &tensor;
  for (const proto::ValueInfoProto &input : graph.input())
    if (!described.initializers.contains(input.name()))
      described.inputs.push_back(describeInput(input));
  for (const proto::ValueInfoProto &output : graph.output())
    described.outputs.push_back(output.name());
  for (const proto::NodeProto &node : graph.node())
    described.nodes.push_back(describe(node, opsets, depth));
  orderNodes(described);
  return described;
}

NodeDef Document::describe(const proto::NodeProto &node, const Opsets &opsets, unsigned depth) {
  if (++nodeCount_ > kMaxModelNodes)
    fail(ErrorKind::Unsupported, "it has more than ", kMaxModelNodes, " nodes");
  std::string domain = domainNamed(node.domain());
  NodeDef described{.name = node.name(),
                    .op = domain.empty() ? node.op_type() : concat(domain, ".", node.op_type()),
                    .inputs = {node.input().begin(), node.input().end()},
                    .outputs = {node.output().begin(), node.output().end()},
                    .message = &node};
  for (const std::string &output : described.outputs)
    if (described.name.empty())
      described.name = output;
  if (auto opset = opsets.find(domain); opset != opsets.end())
    described.opset = opset->second;
  if (domain.empty() && described.opset < 1)
    fail(ErrorKind::BadInput, "it names no opset for node '", described.name, "'", kIsDamaged);
  if (!definesLocally(described))
    checkAgainstSchema(described);
  for (const proto::AttributeProto &attribute : node.attribute()) {
    Attribute &value = described.attributes[attribute.name()] = describeValues(attribute);
    if (attribute.has_g())
      value.graph = std::make_shared<GraphDef>(describe(attribute.g(), opsets, depth + 1));
  }
  return described;
}

} // namespace pumice::onnx
