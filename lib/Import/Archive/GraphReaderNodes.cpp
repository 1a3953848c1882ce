// The nodes of a graph, and the wrappers around them.
#include "Archive/GraphReader.h"
#include "Archive/Provenance.h"
#include "Archive/Survivors.h"
#include "Limits.h"
#include "pumice/Import/NumberOps.h"
#include "pumice/Import/OperatorTraits.h"
#include "pumice/Support/Error.h"

#include <algorithm>
#include <array>
#include <cstring>

namespace pumice {

/// The operators whose subgraph can simply take their place.
static bool isWrapper(std::string_view op) {
  constexpr std::array kWrappers = {"higher_order.wrap_with_set_grad_enabled",
                                    "higher_order.wrap_with_autocast",
                                    "higher_order.tag_activation_checkpoint",
                                    "higher_order.invoke_subgraph", "higher_order.wrap"};
  return std::ranges::count(kWrappers, op) != 0;
}

static void appendFlattened(const ModelArgument &argument, ModelList &leaves) {
  if (const auto *list = argument.as<ModelList>())
    for (const ModelArgument &item : *list)
      appendFlattened(item, leaves);
  else
    leaves.push_back(argument);
}

ModelList GraphReader::readBody(Scope &scope) {
  for (const Json &node : scope.graph["nodes"].items())
    readNode(node, scope);
  ModelList results;
  for (const Json &output : scope.graph["outputs"].items())
    appendFlattened(resolve(output, scope), results);
  return results;
}

void GraphReader::inlineWrapper(const Json &node, std::string_view op, Scope &scope) {
  std::optional<Scope> inner;
  ModelList operands;
  for (const Json &input : node["inputs"].items()) {
    if (Json choice = input["arg"].choice(); choice.key() == "as_graph")
      inner.emplace(enter(choice, scope.nodes, scope));
    else if (input["name"].text().empty())
      appendFlattened(resolve(input["arg"], scope), operands);
  }
  auto require = [&](bool holds) {
    if (!holds)
      fail(ErrorKind::BadInput, op, " does not fit its subgraph; export the model again");
  };
  require(inner.has_value());
  std::vector<Json> parameters = inner->graph["inputs"].items();
  require(parameters.size() <= operands.size());
  if (op.ends_with("autocast")) {
    require(operands.size() >= 3 && operands[2].as<ModelNumber>());
    const auto *dtype = operands[1].as<DType>();
    inner->autocast = dtype ? *dtype : DType::BF16;
    if (operands[2].as<ModelNumber>()->value == Expr(0))
      inner->autocast.reset();
  }

  auto bind = [&](const Json &name, const ModelArgument &value, Scope &where) {
    decode(name, where,
           [&](const std::string &text, PortKind) { return where.values[text] = value; });
  };
  size_t firstOperand = operands.size() - parameters.size();
  for (size_t position = 0; position < parameters.size(); ++position)
    bind(parameters[position].choice(), operands[firstOperand + position], *inner);
  ModelList results = readBody(*inner);
  size_t next = 0;
  for (const Json &output : node["outputs"].items()) {
    Json choice = output.choice();
    for (const Json &name : choice.isArray() ? choice.items() : std::vector{choice}) {
      if (next < results.size())
        bind(name, results[next], scope);
      ++next;
    }
  }
}

/// Under autocast the archive holds no casts: only the dtype of each result shows them.
void GraphReader::insertAutocasts(ModelNode &node, Scope &scope) {
  if (node.results.empty() || node.find("dtype") || node.op.find("_.") != std::string::npos)
    return;
  DType wanted = model_[node.results[0]].dtype;
  bool lowers = wanted == scope.autocast && node.op.find("norm") == std::string::npos;
  if (model_[node.results[0]].kind != PortKind::Tensor || (!lowers && wanted != DType::F32))
    return;
  // An operator that only moves elements is never cast, and may give floats of two kinds.
  if (traitsOf(node.op).parts == PartRule::Moves)
    return;
  for (NamedArgument &argument : node.arguments)
    argument.value = replaceValues(argument.value, [&](ValueRef ref) {
      ModelValue operand = model_[ref];
      if (operand.shape.empty() || operand.dtype == wanted || !isFloating(operand.dtype) ||
          operand.dtype == DType::F64 || operand.isComplex())
        return ref;
      operand.name = names_.claim(operand.name);
      operand.dtype = wanted;
      ValueRef cast = model_.add(std::move(operand));
      scope.nodes.push_back(
          {"aten._to_copy.default", {{"self", ref}, {"dtype", wanted}}, {cast}, node.source});
      return cast;
    });
}

/// An integer past 64 bits becomes a float where PyTorch converts it to one, and wraps where a
/// tensor's arithmetic would.
ModelNumber GraphReader::readWideInteger(const Json &integer, const ModelNode &node) {
  bool meetsFloat = false;
  auto look = [&](ValueRef ref) {
    const ModelValue &value = model_[ref];
    meetsFloat |=
        value.kind == PortKind::Real || (value.kind == PortKind::Tensor && isFloating(value.dtype));
  };
  for (const NamedArgument &argument : node.arguments)
    forEachValue(argument.value, look);
  std::ranges::for_each(node.results, look);
  if (meetsFloat || takesWideIntegers(node.op))
    return {Expr::real(integer.real()), PortKind::Real};

  constexpr std::array<std::string_view, 7> kWrapping = {
      "aten.add", "aten.sub", "aten.mul", "aten.bitwise_", "aten.__and", "aten.__or", "aten.__xor"};
  std::optional<int64_t> wrapped = integer.wrappedInteger();
  if (!wrapped || node.op.find("shift") != std::string::npos ||
      std::ranges::none_of(kWrapping, [&](auto prefix) { return node.op.starts_with(prefix); }))
    obstacle_ = concat("it computes with the integer ", integer.real(),
                       ", which is past 64 bits; write it as a float");
  return {wrapped.value_or(0)};
}

/// Of the nodes that `vmap` leaves, only those by which tensors enter and leave it matter. Returns
/// whether the node stays.
bool GraphReader::adoptBatching(ModelNode &node, const Json &json) {
  std::string name = node.op.substr(node.op.rfind('.') + 1);
  if (name == "_add_batch_dim" || name == "_remove_batch_dim")
    node.op = concat("aten.", name, ".default");
  if (name != "_vmap_increment_nesting")
    return name != "_vmap_decrement_nesting" && name != "lazy_load_decompositions";
  for (const Json &input : json["inputs"].items())
    if (Json choice = input["arg"].choice(); choice.isText() && choice.text() == "different")
      obstacle_ = "it draws other random numbers for each example; draw them before the vmap";
  return !obstacle_.empty();
}

void GraphReader::readNode(const Json &json, Scope &scope) {
  if (model_.sources.size() == kMaxModelNodes)
    fail(ErrorKind::Unsupported, "the model has more nodes than the limit of ", kMaxModelNodes);
  model_.sources.push_back(readProvenance(json));
  model_.sources.back().name.insert(0, scope.prefix);
  ModelNode node{.op = model_.sources.back().op,
                 .source = static_cast<NodeId>(model_.sources.size() - 1)};
  if (isWrapper(node.op))
    return inlineWrapper(json, node.op, scope);

  obstacle_.clear();
  if (node.op.starts_with("torch._functorch.") && !adoptBatching(node, json))
    return;
  std::vector<Json> inputs = json["inputs"].items();
  // It wraps an operator in a token that only keeps the order of the nodes.
  bool hasToken = node.op == "higher_order.with_effects" && inputs.size() >= 2;
  if (hasToken) {
    std::string wrapped = inputs[1]["arg"].choice().text();
    node.op = wrapped.substr(wrapped.starts_with("torch.ops.") ? std::strlen("torch.ops.") : 0);
    inputs.erase(inputs.begin(), inputs.begin() + 2);
  }
  node.decomposedFrom = readFormerOperator(json);
  std::map<size_t, Json> wideIntegers;
  for (const Json &input : inputs) {
    Json choice = input["arg"].choice();
    bool isWide = choice.key() == "as_int" && choice.isPast64Bits();
    if (isWide)
      wideIntegers.emplace(node.arguments.size(), choice);
    node.arguments.push_back(
        {input["name"].text(), isWide ? ModelArgument() : resolve(input["arg"], scope)});
  }
  ModelList results;
  for (const Json &output : json["outputs"].items())
    appendFlattened(define(output, scope), results);
  if (hasToken && !results.empty())
    results.erase(results.begin());
  if (results.size() == 1 && results[0].isNone())
    results.clear();
  for (const ModelArgument &result : results) {
    const auto *number = result.as<ModelNumber>();
    node.results.push_back(result.as<ValueRef>()
                               ? *result.as<ValueRef>()
                               : model_.add({.name = names_.claim("unused"),
                                             .kind = number ? number->kind : PortKind::None,
                                             .number = number ? number->value : Expr()}));
  }

  for (const auto &[position, integer] : wideIntegers)
    node.arguments[position].value = readWideInteger(integer, node);
  node.obstacle = obstacle_;
  auto checkUsable = [&](ValueRef value) {
    if (const std::string *reason = whyUnusable(value))
      node.obstacle = *reason;
  };
  for (const NamedArgument &argument : node.arguments)
    forEachValue(argument.value, checkUsable);
  std::ranges::for_each(node.results, checkUsable);
  if (scope.autocast && node.obstacle.empty() && node.op.starts_with("aten."))
    insertAutocasts(node, scope);
  if (!assertsTwoSurvivors(node, scope.nodes))
    scope.nodes.push_back(std::move(node));
}

} // namespace pumice
