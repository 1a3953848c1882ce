#include "Archive/GraphReader.h"

#include "Archive/Provenance.h"
#include "Archive/Survivors.h"
#include "Limits.h"
#include "PartRules.h"
#include "pumice/Import/NumberOps.h"
#include "pumice/Support/Error.h"

#include <algorithm>
#include <array>
#include <cstring>

namespace pumice {

std::optional<ElementType> archiveType(int64_t code) {
  using enum DType;
  static const std::map<int64_t, ElementType> types = {{1, {U8}},
                                                       {2, {I8}},
                                                       {3, {I16}},
                                                       {4, {I32}},
                                                       {5, {I64}},
                                                       {6, {F16}},
                                                       {7, {F32}},
                                                       {8, {F64}},
                                                       {10, {F32, Encoding::Complex}},
                                                       {11, {F64, Encoding::Complex}},
                                                       {12, {Bool}},
                                                       {13, {BF16}},
                                                       {28, {I16, Encoding::U16}},
                                                       {29, {U8, Encoding::F8E4M3FN}},
                                                       {30, {U8, Encoding::F8E5M2}},
                                                       {31, {U8, Encoding::F8E4M3FNUZ}},
                                                       {32, {U8, Encoding::F8E5M2FNUZ}},
                                                       {34, {I32, Encoding::U32}}};
  auto found = types.find(code);
  return found == types.end() ? std::nullopt : std::optional(found->second);
}

static std::string lackingDType(int64_t code) {
  static const std::map<int64_t, std::string_view> names = {
      {9, "complex32"}, {33, "float8_e8m0fnu"}, {35, "uint64"}};
  auto found = names.find(code);
  return concat("the dtype ", found == names.end() ? toString(code) : toString(found->second),
                ", which Pumice lacks");
}

static std::string memoryFormatName(int64_t code) {
  return code == 1   ? "contiguous"
         : code == 2 ? "channels_last"
         : code == 3 ? "channels_last_3d"
                     : "preserve";
}

constexpr int64_t kStridedLayout = 7;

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

const std::string *GraphReader::whyUnusable(ValueRef value) const {
  auto found = unusable_.find(value);
  return found == unusable_.end() ? nullptr : &found->second;
}

ValueRef GraphReader::appendNode(const std::string &op, std::vector<NamedArgument> arguments,
                                 ModelValue result) {
  result.name = names_.claim(result.name);
  model_.sources.push_back({.name = result.name, .op = op});
  model_.nodes.push_back({op,
                          std::move(arguments),
                          {model_.add(std::move(result))},
                          static_cast<NodeId>(model_.sources.size() - 1)});
  return model_.nodes.back().results[0];
}

ValueRef GraphReader::defineValue(const std::string &name, PortKind kind, const Scope &scope) {
  ModelValue value{.name = names_.claim(name), .kind = kind};
  if (kind != PortKind::Tensor) {
    std::string_view table = kind == PortKind::Integer ? "sym_int_values"
                             : kind == PortKind::Real  ? "sym_float_values"
                                                       : "sym_bool_values";
    value.number = sizes_.read(scope.graph[table][name]);
    return model_.add(std::move(value));
  }
  Json meta = scope.graph["tensor_values"][name];
  value.shape = sizes_.readAll(meta["sizes"]);
  if (value.shape.size() > kMaxModelRank)
    fail(ErrorKind::Unsupported, name, " has ", value.shape.size(), " axes; the limit is ",
         kMaxModelRank);
  value.layout = {sizes_.readAll(meta["strides"]), sizes_.readInteger(meta["storage_offset"])};
  bool isStrided = meta["layout"].integer() == kStridedLayout;
  if (!isStrided)
    value.layout->strides.resize(value.shape.size());
  if (value.layout->strides.size() != value.shape.size() ||
      std::ranges::any_of(value.shape, [](Expr size) { return size.range().upper < 0; }))
    fail(ErrorKind::BadInput, name, " has impossible sizes or strides; export the model again");
  if (const std::string &device = meta["device"]["type"].text(); device != "cpu")
    value.layout->device = device;
  std::optional<ElementType> type = archiveType(meta["dtype"].integer());
  value.dtype = type.value_or(ElementType()).dtype;
  value.encoding = type.value_or(ElementType()).encoding;
  ValueRef ref = model_.add(std::move(value));
  if (!type)
    markUnusable(ref, concat(name, " has ", lackingDType(meta["dtype"].integer())));
  else if (!isStrided)
    markUnusable(ref, concat(name, " is sparse; make it dense before exporting"));
  return ref;
}

ModelArgument GraphReader::decode(const Json &argument, Scope &scope, const NameHandler &named,
                                  unsigned depth) {
  if (depth > kMaxModelNesting)
    fail(ErrorKind::BadInput, "an argument is nested more than ", kMaxModelNesting, " levels deep");
  std::string_view key = argument.key();
  if (argument.isArray()) {
    ModelList items;
    for (const Json &item : argument.items())
      items.push_back(decode(item, scope, named, depth + 1));
    return items;
  }
  if (key == "as_none")
    return {};
  if (key == "as_tensor" || key == "as_tensors" || key == "as_nested_tensors")
    return named(argument["name"].text(), PortKind::Tensor);
  if (key.starts_with("as_optional_tensor"))
    return decode(argument.choice(), scope, named, depth + 1);
  if (key.starts_with("as_sym_")) {
    if (argument.choice().key() != "as_name")
      return decode(argument.choice(), scope, named, depth + 1);
    return named(argument.choice().text(), key.starts_with("as_sym_int")     ? PortKind::Integer
                                           : key.starts_with("as_sym_float") ? PortKind::Real
                                                                             : PortKind::Boolean);
  }
  if (key.starts_with("as_int"))
    return ModelNumber{argument.integer()};
  if (key.starts_with("as_float"))
    return ModelNumber{Expr::real(argument.real()), PortKind::Real};
  if (key == "as_complex")
    return ModelList{ModelNumber{Expr::real(argument["real"].real()), PortKind::Real},
                     ModelNumber{Expr::real(argument["imag"].real()), PortKind::Real}};
  if (key.starts_with("as_bool"))
    return ModelNumber{argument.boolean(), PortKind::Boolean};
  if (argument.isText())
    return argument.text();
  if (key == "as_device")
    return argument["type"].text();
  if (key == "as_memory_format")
    return memoryFormatName(argument.integer());
  if (key == "as_layout")
    return std::string(argument.integer() == kStridedLayout ? "strided" : "sparse");
  if (key == "as_graph")
    return readSubgraph(argument, scope);
  if (key != "as_scalar_type")
    obstacle_ = concat("it has an argument of the kind '", key, "', which Pumice lacks");
  else if (std::optional<ElementType> type = archiveType(argument.integer()))
    return type->dtype;
  else
    obstacle_ = "it asks for " + lackingDType(argument.integer());
  return {};
}

ModelArgument GraphReader::define(const Json &argument, Scope &scope) {
  return decode(argument.choice(), scope, [&](const std::string &name, PortKind kind) {
    return scope.values[name] = defineValue(name, kind, scope);
  });
}

ModelArgument GraphReader::resolve(const Json &argument, Scope &scope) {
  return decode(argument.choice(), scope, [&](const std::string &name, PortKind) {
    auto found = scope.values.find(name);
    if (found == scope.values.end())
      fail(ErrorKind::BadInput, "'", name,
           "' is used before it is defined; export the model again");
    return found->second;
  });
}

GraphReader::Scope GraphReader::enter(const Json &subgraph, std::vector<ModelNode> &nodes,
                                      const Scope &outer) {
  if (outer.depth == kMaxModelNesting)
    fail(ErrorKind::BadInput, "subgraphs are nested more than ", kMaxModelNesting, " levels deep");
  return {subgraph["graph"], nodes, outer.autocast, outer.depth + 1, outer.prefix};
}

Subgraph GraphReader::readSubgraph(const Json &subgraph, const Scope &outer) {
  std::string outerObstacle = obstacle_;
  auto block = std::make_shared<ModelBlock>();
  Scope scope = enter(subgraph, block->nodes, outer);
  scope.prefix += subgraph["name"].text() + ".";
  for (const Json &input : scope.graph["inputs"].items()) {
    ModelArgument parameter = define(input, scope);
    // A constant is written into the body, but keeps its place among the operands.
    block->parameters.push_back(parameter.as<ValueRef>()
                                    ? *parameter.as<ValueRef>()
                                    : model_.add({names_.claim("unused"), PortKind::None}));
  }
  block->results = readBody(scope);
  obstacle_ = outerObstacle;
  return block;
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
  if (partRuleOf(node.op) == PartRule::Moves)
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
