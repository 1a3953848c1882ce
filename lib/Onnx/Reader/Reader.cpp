#include "Reader/Reader.h"

#include "Limits.h"
#include "pumice/IR/Misfit.h"

#include <llvm/ADT/ScopeExit.h>
#include <llvm/Support/SaveAndRestore.h>

namespace pumice::onnx {
namespace {

/// PyTorch's exporter names a node "/encoder/layer.0/attention/MatMul".
std::string moduleOf(std::string name) {
  size_t first = name.starts_with('/') ? 1 : 0, last = name.rfind('/');
  if (last == std::string::npos || last < first)
    return "";
  std::ranges::replace(name, '/', '.');
  return name.substr(first, last - first);
}

std::string lacking(const NodeDef &definition) {
  return concat("Pumice has no translation of the ONNX operator ", definition.op);
}

} // namespace

void Names::bind(const std::string &name, const MaybeValue &value) {
  values_[name] = value;
  if (auto readers = graph_.readers.find(name); value && readers != graph_.readers.end())
    (*value)->readers += readers->second;
}

MaybeValue Names::find(const std::string &name) {
  if (name.empty())
    return std::nullopt;
  if (unavailable_.contains(name))
    throw Unavailable();
  if (auto found = values_.find(name); found != values_.end())
    return found->second;
  if (auto found = graph_.initializers.find(name); found != graph_.initializers.end())
    return reader_.initializer(name, *found->second);
  expect(outer_ != nullptr, "nothing defines '", name, "'");
  return outer_->find(name);
}

Reader::Reader(Document &document, Writer &writer) : document_(document), writer_(writer) {
  declare(document.graph(), "");
}

void Reader::declare(const GraphDef &graph, const std::string &prefix) {
  for (const NodeDef &node : graph.nodes) {
    std::string name = prefix + (node.name.empty() ? node.op : node.name);
    sources_[&node] = {writer_.addSource({name, node.op, moduleOf(name)}), name};
    for (const auto &[key, attribute] : node.attributes)
      if (attribute.graph)
        declare(*attribute.graph, prefix);
  }
}

Value Reader::initializer(const std::string &name, const proto::TensorProto &tensor) {
  if (auto found = initializers_.find(&tensor); found != initializers_.end())
    return found->second;
  Value value = storedValue(writer_, name, document_.read(tensor));
  // One that is computed belongs to the block that it is written in.
  if (value->stored)
    initializers_.emplace(&tensor, value);
  return value;
}

Results Reader::translate(const GraphDef &graph, const Results &arguments, Names *outer) {
  llvm::SaveAndRestore deeper(depth_, depth_ + 1);
  expect(depth_ <= 2 * kMaxModelNesting, "its functions and subgraphs nest without end");
  Names names(*this, graph, outer);
  for (size_t position = 0; position < graph.inputs.size(); ++position)
    names.bind(graph.inputs[position].name,
               position < arguments.size() ? arguments[position] : std::nullopt);
  for (size_t position : graph.order)
    translate(graph, graph.nodes[position], names);
  Results results;
  for (const std::string &name : graph.outputs)
    results.push_back(names.find(name));
  return results;
}

void Reader::translate(const GraphDef &graph, const NodeDef &definition, Names &names) {
  expect(++translated_ <= kMaxModelNodes, "it expands to more than ", kMaxModelNodes, " nodes");
  NodeId outer = writer_.source();
  auto source = sources_.find(&definition);
  if (source != sources_.end())
    writer_.setSource(source->second.first);
  // What the model's own graph does last, such as filling an output, belongs to its last node.
  auto restore =
      llvm::make_scope_exit([&] { writer_.setSource(depth_ > 1 ? outer : writer_.source()); });
  auto blame = [&](std::string_view cause) {
    bool isNamed = source == sources_.end() || cause.starts_with("node '");
    fail(ErrorKind::BadInput,
         isNamed ? "" : concat("node '", source->second.second, "' (", definition.op, "): "),
         cause);
  };
  try {
    Results results = apply(graph, definition, names);
    results.resize(definition.outputs.size());
    for (size_t position = 0; position < results.size(); ++position)
      require(results[position] || !graph.readers.contains(definition.outputs[position]),
              "Pumice does not compute its output ", position, ", '", definition.outputs[position],
              "'");
    for (size_t position = 0; position < results.size(); ++position)
      names.bind(definition.outputs[position], results[position]);
    return;
  } catch (const Unavailable &) {
    refuseUnknownWithin(definition);
  } catch (const Misfit &misfit) {
    blame(concat("its inputs do not fit together: ", misfit.what()));
  } catch (const Error &error) {
    if (error.kind() == ErrorKind::Internal)
      throw;
    if (error.kind() != ErrorKind::Unsupported)
      blame(error.what());
    writer_.refuse(error.what());
    refuseUnknownWithin(definition);
  } catch (const std::out_of_range &) {
    blame("the ranks and lengths of its inputs and attributes do not fit together");
  }
  for (const std::string &name : definition.outputs)
    names.markUnavailable(name);
}

Results Reader::apply(const GraphDef &graph, const NodeDef &definition, Names &names) {
  require(isKnown(definition), lacking(definition));
  Results inputs;
  for (const std::string &name : definition.inputs)
    inputs.push_back(names.find(name));
  if (document_.definesLocally(definition))
    return translate(localBody(definition), inputs, nullptr);
  Node node(*this, names, graph, definition, std::move(inputs));
  Results results = translations().at(definition.op).translate(node);
  // No schema has checked these, and a newer runtime may have given them a further meaning.
  if (definition.op.starts_with("com.microsoft."))
    node.requireAllRead();
  return results;
}

bool Reader::isKnown(const NodeDef &definition) const {
  return document_.definesLocally(definition) || translations().contains(definition.op);
}

const GraphDef &Reader::localBody(const NodeDef &call) {
  const GraphDef &body = document_.localBody(call);
  auto source = sources_.find(&call);
  if (source != sources_.end() && !body.nodes.empty() && !sources_.contains(&body.nodes[0]))
    declare(body, source->second.second + "/");
  return body;
}

Results Reader::expandStandardFunction(const NodeDef &call, const Results &inputs) {
  std::vector<std::optional<OperandType>> types(inputs.size());
  for (size_t position = 0; position < inputs.size(); ++position)
    if (const MaybeValue &input = inputs[position]) {
      types[position] = OperandType{input->dtype()};
      for (Expr size : input->shape())
        types[position]->shape.push_back(size.constant());
    }
  const GraphDef *body = document_.standardBody(call, types);
  require(body != nullptr, "the standard does not define it for these inputs at opset ",
          call.opset);
  return translate(*body, inputs, nullptr);
}

void Reader::refuseUnknownWithin(const NodeDef &definition) {
  llvm::SaveAndRestore deeper(depth_, depth_ + 1);
  if (depth_ > 2 * kMaxModelNesting || !searched_.insert(&definition).second)
    return;
  std::vector<const GraphDef *> graphs;
  for (const auto &[name, attribute] : definition.attributes)
    if (attribute.graph)
      graphs.push_back(attribute.graph.get());
  if (document_.definesLocally(definition))
    graphs.push_back(&localBody(definition));
  for (const GraphDef *graph : graphs)
    for (size_t position : graph->order) {
      const NodeDef &inner = graph->nodes[position];
      if (auto source = sources_.find(&inner); source != sources_.end() && !isKnown(inner)) {
        writer_.setSource(source->second.first);
        writer_.refuse(lacking(inner));
      }
      refuseUnknownWithin(inner);
    }
}

} // namespace pumice::onnx
