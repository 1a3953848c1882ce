// The values and arguments of a graph. GraphReaderNodes.cpp reads its nodes.
#include "Archive/GraphReader.h"

#include "Limits.h"
#include "pumice/Support/Error.h"

#include <algorithm>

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

} // namespace pumice
