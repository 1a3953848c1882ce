#include "Registry/Binding.h"

#include <algorithm>

namespace pumice::ops {
namespace {

void expectKind(bool holds, const Argument &argument, std::string_view expected) {
  if (!holds)
    fail(ErrorKind::BadInput, "the argument '", argument.name, "' must be ", expected);
}

Argument valueFor(const SchemaArgument &declared, const Argument &given) {
  Argument value = given;
  if (declared.listLength > 0 && given.kind == Argument::Kind::Number)
    value = {.kind = Argument::Kind::List, .items = std::vector(declared.listLength, given)};
  value.name = declared.name;
  for (Argument &item : value.items)
    item.name = declared.name;
  return value;
}

} // namespace

std::vector<Argument> bindArguments(const Operator &op, std::vector<Argument> passed) {
  const std::vector<SchemaArgument> &declared = op.schema.arguments;
  for (size_t position = 0; position < std::min(passed.size(), declared.size()); ++position)
    if (passed[position].name.empty())
      passed[position].name = declared[position].name;
  for (const Argument &argument : passed)
    require(std::ranges::count(declared, argument.name, &SchemaArgument::name) == 1,
            "its definition has no argument named '", argument.name, "'");

  std::vector<Argument> bound;
  for (const SchemaArgument &parameter : op.definition->parameters) {
    std::optional<size_t> source = op.sources[bound.size()];
    const SchemaArgument &argument = source ? declared[*source] : parameter;
    auto given = std::ranges::find(passed, argument.name, &Argument::name);
    if (source && given == passed.end() && !argument.defaultValue)
      fail(ErrorKind::BadInput, "the argument '", argument.name, "' is missing");
    bound.push_back(valueFor(
        argument, given != passed.end() ? *given : argument.defaultValue.value_or(Argument())));
  }
  return bound;
}

template <> Tensor Parameter<Tensor>::read(const Argument &argument) {
  if (!argument.tensor)
    fail(ErrorKind::BadInput, "the argument '", argument.name, "' must be a tensor");
  return *argument.tensor;
}

template <> Number Parameter<Number>::read(const Argument &argument) {
  expectKind(argument.kind == Argument::Kind::Number, argument, "a number");
  return argument.number;
}

template <> Operand Parameter<Operand>::read(const Argument &argument) {
  if (argument.tensor)
    return *argument.tensor;
  expectKind(argument.kind == Argument::Kind::Number, argument, "a tensor or a number");
  return argument.number;
}

template <> Expr Parameter<Expr>::read(const Argument &argument) {
  return Parameter<Number>::read(argument).value;
}

template <> int64_t Parameter<int64_t>::read(const Argument &argument) {
  std::optional<int64_t> value = Parameter<Expr>::read(argument).constant();
  expectKind(value.has_value(), argument, "a constant integer");
  return value.value_or(0);
}

template <> double Parameter<double>::read(const Argument &argument) {
  std::optional<double> value = Parameter<Number>::read(argument).constant();
  expectKind(value.has_value(), argument, "a constant number");
  return value.value_or(0);
}

template <> bool Parameter<bool>::read(const Argument &argument) {
  Expr value = Parameter<Expr>::read(argument);
  require(value.constant().has_value(), isStatic(argument.name), ", but is ", value);
  return value != Expr(0);
}

template <> std::string Parameter<std::string>::read(const Argument &argument) {
  expectKind(argument.kind == Argument::Kind::Text, argument, "a string");
  return argument.text;
}

template <> Recorded Parameter<Recorded>::read(const Argument &argument) {
  Recorded recorded{.range = argument.number.value.range(),
                    .isChannelsLast = argument.text == "channels_last"};
  for (const Argument &result : argument.items) {
    recorded.dtypes.push_back(result.dtype);
    recorded.shapes.push_back(Parameter<Shape>::read(result));
  }
  return recorded;
}

template <> DType Parameter<DType>::read(const Argument &argument) {
  expectKind(argument.kind == Argument::Kind::DType, argument, "a dtype");
  return argument.dtype;
}

} // namespace pumice::ops
