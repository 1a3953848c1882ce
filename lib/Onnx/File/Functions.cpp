// The bodies of functions. Each keeps its own opsets, which inlining it in the graph would lose.
#include "File/Messages.h"

namespace pumice::onnx {
namespace {

/// Over all calls, since a small file can call a large function without end.
constexpr uint64_t kMostInstantiatedBytes = uint64_t{1} << 31;

using Attributes = std::map<std::string, const proto::AttributeProto *>;
using Nodes = google::protobuf::RepeatedPtrField<proto::NodeProto>;

/// Replaces each reference to an attribute of the call, or drops it if the call has none.
void fillInAttributes(Nodes &nodes, const Attributes &given,
                      const std::function<void(size_t)> &count) {
  for (proto::NodeProto &node : nodes)
    for (int position = node.attribute_size(); position-- > 0;) {
      proto::AttributeProto &attribute = *node.mutable_attribute(position);
      if (attribute.ref_attr_name().empty()) {
        if (attribute.has_g())
          fillInAttributes(*attribute.mutable_g()->mutable_node(), given, count);
      } else if (auto value = given.find(attribute.ref_attr_name()); value != given.end()) {
        count(value->second->ByteSizeLong());
        std::string name = attribute.name();
        attribute = *value->second;
        attribute.set_name(name);
      } else {
        node.mutable_attribute()->DeleteSubrange(position, 1);
      }
    }
}

/// The newest of the ascending `versions` that `opset` has.
std::optional<int> newestWithin(const std::vector<int> &versions, int64_t opset) {
  auto past = std::ranges::upper_bound(versions, opset);
  return past == versions.begin() ? std::nullopt : std::optional(*(past - 1));
}

proto::TypeProto typeMessage(const std::optional<OperandType> &operand) {
  proto::TypeProto type;
  if (!operand)
    return type;
  type.mutable_tensor_type()->set_elem_type(codeOf(operand->dtype));
  proto::TensorShapeProto &shape = *type.mutable_tensor_type()->mutable_shape();
  for (std::optional<int64_t> size : operand->shape)
    if (proto::TensorShapeProto::Dimension *dimension = shape.add_dim(); size)
      dimension->set_dim_value(*size);
  return type;
}

} // namespace

const proto::FunctionProto *Document::localFunction(const NodeDef &call) const {
  const proto::NodeProto &node = *call.message;
  auto found = functions_.find(functionKey(node.domain(), node.op_type(), node.overload()));
  return found == functions_.end() ? nullptr : found->second;
}

const GraphDef &Document::localBody(const NodeDef &call) {
  const GraphDef *&body = localBodies_[&call];
  if (body == nullptr)
    body = &instantiate(*localFunction(call), *call.message);
  return *body;
}

const GraphDef *Document::standardBody(const NodeDef &call,
                                       std::span<const std::optional<OperandType>> operands) {
  const proto::OpSchema *schema = schemaOf(call);
  if (schema == nullptr)
    return nullptr;
  proto::NodeProto complete = *call.message;
  for (const auto &[name, attribute] : schema->attributes())
    if (!call.attributes.contains(name) && attribute.default_value.has_type())
      *complete.add_attribute() = attribute.default_value;
  if (std::optional<int> version = newestWithin(schema->function_opset_versions(), call.opset))
    return &instantiate(*schema->GetFunction(*version), complete);

  std::vector<proto::TypeProto> types;
  for (const std::optional<OperandType> &operand : operands)
    types.push_back(typeMessage(operand));
  std::optional<int> version =
      newestWithin(schema->context_dependent_function_opset_versions(), call.opset);
  proto::FunctionProto function;
  try {
    proto::FunctionBodyBuildContextImpl context(*call.message, types);
    if (!version || !schema->BuildContextDependentFunction(context, function, *version))
      return nullptr;
  } catch (const std::exception &error) {
    fail(ErrorKind::BadInput, error.what());
  }
  return &instantiate(function, complete);
}

const GraphDef &Document::instantiate(const proto::FunctionProto &function,
                                      const proto::NodeProto &call) {
  auto count = [&](size_t bytes) {
    if ((instantiatedBytes_ += bytes) > kMostInstantiatedBytes)
      fail(ErrorKind::BadInput, "the calls of its functions expand to more than 2 GiB");
  };
  count(function.ByteSizeLong());
  Attributes given;
  for (const auto *attributes : {&function.attribute_proto(), &call.attribute()})
    for (const proto::AttributeProto &attribute : *attributes)
      given[attribute.name()] = &attribute;
  proto::FunctionProto &copy = *model_->add_functions() = function;
  fillInAttributes(*copy.mutable_node(), given, count);

  Opsets opsets = opsets_;
  addOpsets(opsets, function.opset_import());
  GraphDef &body = bodies_.emplace_back();
  for (const std::string &name : function.input())
    body.inputs.push_back({name});
  body.outputs = {function.output().begin(), function.output().end()};
  // What the call leaves out is not computed.
  for (size_t position = 0; position < body.outputs.size(); ++position)
    if (std::cmp_greater_equal(position, call.output_size()) ||
        call.output(static_cast<int>(position)).empty())
      body.outputs[position].clear();
  for (const proto::NodeProto &node : copy.node())
    body.nodes.push_back(describe(node, opsets, 0));
  orderNodes(body);
  return body;
}

} // namespace pumice::onnx
