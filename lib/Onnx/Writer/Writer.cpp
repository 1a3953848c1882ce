#include "Writer/Writer.h"

#include "Limits.h"
#include "Writer/Elements.h"
#include "Writer/Fold.h"
#include "pumice/Ops/Infer.h"

namespace pumice::onnx {
namespace {

std::string qualifiedName(std::string_view op) {
  size_t mark = op.find("::");
  std::string_view space = mark == op.npos ? "aten" : op.substr(0, mark);
  std::string_view name = mark == op.npos ? op : op.substr(mark + 2);
  return concat(space, ".", name, name.find('.') == name.npos ? ".default" : "");
}

ops::Argument forInference(ops::Inference &inference, const Arg &argument) {
  using Kind = ops::Argument::Kind;
  if (const MaybeValue &tensor = argument.tensor)
    return {.kind = Kind::Tensor, .tensor = inference.operand(tensor->dtype(), tensor->shape())};
  if (const std::optional<ModelNumber> &number = argument.number)
    return {.kind = Kind::Number, .number = {number->value, number->kind == PortKind::Boolean}};
  if (argument.text)
    return {.kind = Kind::Text, .text = *argument.text};
  if (argument.dtype)
    return {.kind = Kind::DType, .dtype = *argument.dtype};
  ops::Argument list{.kind = argument.isList ? Kind::List : Kind::None};
  for (const Arg &item : argument.items)
    list.items.push_back(forInference(inference, item));
  return list;
}

bool isLiteral(const std::vector<Expr> &elements) {
  return elements.size() == 1 || std::ranges::all_of(elements, [](Expr element) {
           return element.constant() || element.realConstant();
         });
}

} // namespace

NodeId Writer::addSource(SourceNode node) {
  node.name = sourceNames_.claim(node.name);
  model_.sources.push_back(std::move(node));
  return model_.sources.size() - 1;
}

void Writer::refuse(const std::string &reason) {
  scopes_.front().nodes.push_back(
      {.op = model_.sources[source_].op, .source = source_, .obstacle = reason});
}

Value Writer::make(const Type &type) {
  require(type.shape.size() <= kMaxModelRank, "a tensor has more than ", kMaxModelRank, " axes");
  Value value(values_.emplace_back(ValueData{this, type.dtype, type.shape}));
  if (value.numel() == 0)
    value->elements.emplace();
  return value;
}

ValueRef Writer::define(ModelValue value) {
  expect(homes_.size() < kMaxModelNodes, "it expands to more than ", kMaxModelNodes, " nodes");
  if (value.name.empty())
    value.name = source_ < model_.sources.size() ? model_.sources[source_].name : "constant";
  value.name = valueNames_.claim(value.name);
  homes_.push_back(scopes_.back().id);
  return model_.add(std::move(value));
}

Value Writer::defineTensor(const Type &type) {
  Value value = make(type);
  value->ref = define({.dtype = type.dtype, .shape = type.shape});
  return value;
}

void Writer::append(const std::string &op, std::vector<NamedArgument> arguments,
                    std::vector<ValueRef> results) {
  scopes_.back().nodes.push_back({op, std::move(arguments), std::move(results), source_});
}

Value Writer::input(const std::string &name, const Type &type) {
  Value value = make(type);
  value->ref = define({.name = name, .dtype = type.dtype, .shape = type.shape});
  model_.inputs.push_back({name, *value->ref});
  return value;
}

Value Writer::weight(const std::string &name, const StoredTensor &stored) {
  auto [earlier, isNew] = weights_.try_emplace({name, stored.bytes.data()});
  if (!isNew && !stored.bytes.empty())
    return *earlier->second;
  Value value = make({stored.type.dtype, {stored.shape.begin(), stored.shape.end()}});
  earlier->second = value;
  value->name = name;
  value->stored = stored;
  if (isSmall(value.shape()))
    value->elements = decodeElements(stored);
  return value;
}

Value Writer::literal(const Type &type, std::vector<Expr> elements) {
  Value value = make(type);
  for (Expr &element : elements)
    element = asElement(element, type.dtype);
  value->elements = std::move(elements);
  return value;
}

Value Writer::sequence(Values items) {
  Value value = make({});
  value->items = std::move(items);
  return value;
}

void Writer::output(const Value &value) {
  if (value->items)
    std::ranges::for_each(*value->items, [&](const Value &item) { output(item); });
  else
    model_.outputs.push_back({concat("output_", model_.outputs.size()), use(value)});
}

ValueRef Writer::use(ValueRef ref) {
  Scope &scope = scopes_.back();
  if (homes_[static_cast<size_t>(ref)] == scope.id)
    return ref;
  if (!scope.captured.contains(ref))
    scope.captured[ref] = define(model_[ref]);
  return scope.captured[ref];
}

ValueRef Writer::use(const Value &value) {
  if (value->ref)
    return use(*value->ref);
  // As a number, a lone element ends up in the code of a kernel.
  if (std::optional<Expr> element = value.only()) {
    Value filled = defineTensor({value.dtype(), value.shape()});
    append("aten.full.default",
           {{"size", use(Arg(value.shape()))},
            {"fill_value", use(Arg(*element))},
            {"dtype", value.dtype()}},
           {*filled->ref});
    return *filled->ref;
  }
  StoredTensor stored = value->stored ? *value->stored : encodeElements(value);
  value->ref = define({.name = value->name, .dtype = value.dtype(), .shape = value.shape()});
  homes_.back() = 0;
  Ints strides(value.rank(), 1);
  for (size_t axis = value.rank(); axis-- > 1;)
    strides[axis - 1] = strides[axis] * stored.shape[axis];
  model_.weights.push_back({*value->ref,
                            model_[*value->ref].name,
                            {stored.owner, stored.bytes, strides, stored.isMapped}});
  return use(*value->ref);
}

ModelArgument Writer::use(const Arg &argument) {
  if (argument.tensor)
    return use(*argument.tensor);
  if (argument.number)
    return argument.number->value->hasDataSymbol ? use(argument.number->value) : *argument.number;
  if (argument.text)
    return *argument.text;
  if (argument.dtype)
    return *argument.dtype;
  if (!argument.isList)
    return {};
  ModelList list;
  for (const Arg &item : argument.items)
    list.push_back(use(item));
  return list;
}

Values Writer::call(std::string_view op, const Args &arguments, size_t count) {
  std::string name = qualifiedName(op);
  const ops::Operator *definition = ops::findOperator(name);
  require(definition != nullptr, "it needs ", name, ", of which Pumice has no definition");
  const std::vector<ops::SchemaArgument> &declared = definition->schema.arguments;
  auto isPassed = [&](size_t position) {
    return !arguments[position].isNone() || !declared.at(position).defaultValue;
  };

  ops::Inference inference(model_.sources[source_]);
  std::vector<ops::Argument> passed;
  for (size_t position = 0; position < arguments.size(); ++position)
    if (isPassed(position))
      passed.emplace_back(forInference(inference, arguments[position])).name =
          declared.at(position).name;
  std::vector<Type> types;
  for (const Tensor &result : inference.resultsOf(*definition, passed))
    types.push_back({result.dtype(), result.shape()});

  std::optional<std::vector<Expr>> elements = fold(op, arguments, types.at(0));
  if (elements && isLiteral(*elements))
    return {literal(types[0], *elements)};

  std::vector<NamedArgument> named;
  for (size_t position = 0; position < arguments.size(); ++position)
    if (isPassed(position))
      named.push_back({declared[position].name, use(arguments[position])});
  Values results;
  std::vector<ValueRef> refs;
  for (size_t position = 0; position < count; ++position)
    refs.push_back(*results.emplace_back(defineTensor(types.at(position)))->ref);
  append(name, std::move(named), std::move(refs));
  std::map<const ExprNode *, Expr> sizes;
  for (const Value &result : results)
    nameSizes(result, sizes);
  if (elements)
    results[0]->elements = std::move(elements);
  results[0]->op = op;
  results[0]->arguments = arguments;
  draws_ += op.starts_with("rand") || op == "multinomial" || op == "native_dropout" ? 1 : 0;
  return results;
}

Value Writer::remembered(std::string_view key, const Value &value,
                         const std::function<Value()> &make) {
  std::pair<std::string, const ValueData *> entry(key, value.operator->());
  for (const Scope &scope : scopes_)
    if (auto found = scope.remembered.find(entry); found != scope.remembered.end())
      return found->second;
  Value made = make();
  scopes_.back().remembered.emplace(entry, made);
  return made;
}

} // namespace pumice::onnx
