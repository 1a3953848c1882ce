#include "Reader/Node.h"

#include "Reader/Reader.h"

namespace pumice::onnx {

Node::Node(Reader &reader, Names &names, const GraphDef &graph, const NodeDef &definition,
           Results inputs)
    : reader_(reader), names_(names), graph_(graph), definition_(definition),
      inputs_(std::move(inputs)) {}

Writer &Node::writer() const { return reader_.writer(); }

MaybeValue Node::optional(size_t position) {
  readInputs_.insert(position);
  return position < inputs_.size() ? inputs_[position] : std::nullopt;
}

Value Node::operator[](size_t position) {
  MaybeValue input = optional(position);
  expect(input.has_value(), "its input ", position, " is missing");
  return *input;
}

Values Node::inputsFrom(size_t first) {
  Values values;
  for (size_t position = first; position < inputs_.size(); ++position)
    values.push_back((*this)[position]);
  return values;
}

std::optional<std::vector<Expr>> Node::numbers(size_t position, std::string_view attribute,
                                               int64_t most) {
  if (MaybeValue input = optional(position)) {
    expect(isInteger(input->dtype()), "its ", attribute, " are ", input->dtype());
    return readAll(*input, most);
  }
  if (const Attribute *found = find(attribute, false))
    return std::vector<Expr>(found->integers.begin(), found->integers.end());
  return std::nullopt;
}

std::optional<Ints> Node::constants(size_t position, std::string_view attribute) {
  if (MaybeValue input = optional(position))
    return constantsOf(*input, attribute);
  return has(attribute) ? std::optional(integers(attribute)) : std::nullopt;
}

bool Node::wants(size_t position) const {
  return position < outputCount() && graph_.readers.contains(definition_.outputs[position]);
}

const Attribute *Node::find(std::string_view name, bool isRequired) {
  readAttributes_.emplace(name);
  auto found = definition_.attributes.find(name);
  expect(!isRequired || has(name), "its attribute '", name, "' is missing");
  return has(name) ? &found->second : nullptr;
}

template <class T> static T onlyItem(const std::vector<T> &items, std::string_view name) {
  expect(items.size() == 1, "its attribute '", name, "' has the wrong type");
  return items[0];
}

int64_t Node::integer(std::string_view name, std::optional<int64_t> fallback) {
  const Attribute *found = find(name, !fallback);
  return found ? onlyItem(found->integers, name) : *fallback;
}

double Node::real(std::string_view name, std::optional<double> fallback) {
  const Attribute *found = find(name, !fallback);
  return found ? onlyItem(found->reals, name) : *fallback;
}

std::string Node::text(std::string_view name, std::optional<std::string> fallback) {
  const Attribute *found = find(name, !fallback);
  return found ? onlyItem(found->texts, name) : *fallback;
}

Ints Node::integers(std::string_view name, const Ints &fallback) {
  const Attribute *found = find(name, false);
  return found && !found->integers.empty() ? found->integers : fallback;
}

std::vector<double> Node::reals(std::string_view name) {
  return has(name) ? find(name, true)->reals : std::vector<double>();
}

std::vector<std::string> Node::texts(std::string_view name) {
  return has(name) ? find(name, true)->texts : std::vector<std::string>();
}

DType Node::dtype(std::string_view name, std::optional<DType> fallback) {
  int64_t code = integer(name, fallback ? std::optional(0) : std::nullopt);
  return code == 0 && fallback ? *fallback : dtypeOfCode(code);
}

Value Node::tensor(std::string_view name) {
  const proto::TensorProto *tensor = find(name, true)->tensor;
  expect(tensor != nullptr, "its attribute '", name, "' is not a tensor");
  return storedValue(writer(), definition_.name, reader_.document().read(*tensor));
}

const GraphDef &Node::graph(std::string_view name) {
  const GraphDef *graph = find(name, true)->graph.get();
  expect(graph != nullptr, "its attribute '", name, "' is not a graph");
  return *graph;
}

Values Node::run(const GraphDef &subgraph, const Values &arguments) {
  expect(arguments.size() == subgraph.inputs.size(), "its subgraph takes ", subgraph.inputs.size(),
         " inputs, not ", arguments.size());
  Values values;
  for (const MaybeValue &result :
       reader_.translate(subgraph, {arguments.begin(), arguments.end()}, &names_)) {
    expect(result.has_value(), "an output of its subgraph has no name");
    values.push_back(*result);
  }
  return values;
}

Results Node::expandFunction() { return reader_.expandStandardFunction(definition_, inputs_); }

void Node::requireAllRead() const {
  for (const auto &[name, attribute] : definition_.attributes)
    require(readAttributes_.contains(name), "Pumice does not handle its attribute '", name, "'");
  for (size_t position = 0; position < inputs_.size(); ++position)
    require(!inputs_[position] || readInputs_.contains(position),
            "Pumice does not handle its input ", position, ", '", definition_.inputs[position],
            "'");
}

} // namespace pumice::onnx
