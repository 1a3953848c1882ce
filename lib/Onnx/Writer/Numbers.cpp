// Numbers that the host reads from tensors, and arithmetic on them.
#include "Writer/Elements.h"
#include "Writer/Writer.h"

namespace pumice::onnx {
namespace {

std::string numberOpFor(ExprKind kind) {
  using enum ExprKind;
  static const std::map<ExprKind, std::string> kNames = {
      {Product, "_operator.mul"},  {FloorDiv, "_operator.floordiv"},
      {Mod, "_operator.mod"},      {Min, "torch.sym_min"},
      {Max, "torch.sym_max"},      {NonNegative, "_operator.ge"},
      {IsZero, "_operator.eq"},    {Select, "torch.sym_ite"},
      {Floor, "math.floor"},       {Ceil, "math.ceil"},
      {Trunc, "math.trunc"},       {Round, "builtins.round"},
      {RealLess, "_operator.lt"},  {RealEqual, "_operator.eq"},
      {ToReal, "torch.sym_float"}, {RealAdd, "_operator.add"},
      {RealMul, "_operator.mul"},  {RealDiv, "_operator.truediv"},
      {RealSqrt, "math.sqrt"}};
  auto found = kNames.find(kind);
  require(found != kNames.end(), "one of its sizes is too intricate a function of the data");
  return found->second;
}

} // namespace

Expr Writer::standIn(const std::string &op, std::vector<NamedArgument> arguments, PortKind kind,
                     Interval range) {
  std::string name = concat(model_.sources[source_].name, ":", standIns_.size());
  Expr symbol = kind == PortKind::Real ? Expr::realSymbol(name)
                                       : Expr::symbol(name, range, SymbolOrigin::Data);
  ValueRef ref = define({.kind = kind, .number = symbol});
  append(op, std::move(arguments), {ref});
  if (symbol->hasDataSymbol)
    standIns_[symbol.node()] = ref;
  return symbol;
}

bool Writer::isInScope(Expr size) const {
  return !size->hasDataSymbol || std::ranges::all_of(symbolsOf(size), [&](Expr symbol) {
    auto found = standIns_.find(symbol.node());
    if (found == standIns_.end())
      return !symbol->hasDataSymbol;
    return std::ranges::count(scopes_, homes_[static_cast<size_t>(found->second)], &Scope::id) > 0;
  });
}

void Writer::nameSizes(const Value &result, std::map<const ExprNode *, Expr> &named) {
  for (size_t axis = 0; axis < result.rank(); ++axis) {
    Expr &size = result->shape[axis];
    if (isInScope(size))
      continue;
    if (!named.contains(size.node()))
      named[size.node()] = standIn(
          "aten.sym_size.int", {{"self", *result->ref}, {"dim", ModelNumber{axis}}},
          PortKind::Integer, {std::max<int64_t>(size.range().lower, 0), size.range().upper});
    size = named[size.node()];
  }
  model_[*result->ref].shape = result->shape;
}

Expr Writer::read(const Value &value) {
  if (std::optional<Expr> element = value.only())
    return roundedTo(value.dtype(), *element);
  Value known = remembered("item", value, [&] {
    PortKind kind = isFloating(value.dtype()) ? PortKind::Real : PortKind::Integer;
    Interval range = value.dtype() == DType::Bool ? Interval{0, 1} : Interval();
    return scalar(value.dtype(), standIn("aten.item.default", {{"self", use(value)}}, kind, range));
  });
  return known->elements->front();
}

void Writer::guard(Expr condition, const std::string &message) {
  expect(condition != 0, message);
  if (condition != 1)
    append("aten._assert_scalar.default", {{"self", use(condition)}, {"assert_msg", message}}, {});
}

ModelArgument Writer::use(Expr number) {
  if (!number->hasDataSymbol)
    return ModelNumber{number, number.isReal() ? PortKind::Real : PortKind::Integer};
  if (auto found = standIns_.find(number.node()); found != standIns_.end())
    return use(found->second);
  if (!scopes_.back().numbers.contains(number.node()))
    scopes_.back().numbers[number.node()] = compute(number);
  return scopes_.back().numbers[number.node()];
}

ValueRef Writer::applyToNumbers(const std::string &op, const ModelList &operands, Expr result) {
  std::vector<NamedArgument> arguments;
  for (const ModelArgument &operand : operands)
    arguments.push_back({"", operand});
  ValueRef ref =
      define({.kind = result.isReal() ? PortKind::Real : PortKind::Integer, .number = result});
  append(op, std::move(arguments), {ref});
  return ref;
}

ValueRef Writer::compute(Expr number) {
  ModelList operands;
  for (Expr operand : number->operands)
    operands.push_back(use(operand));
  if (number.kind() == ExprKind::Sum) {
    Expr total = number->number;
    ModelArgument sum = use(total);
    for (size_t position = 0; position < operands.size(); ++position) {
      Expr coefficient = number->coefficients[position];
      Expr term = number->operands[position] * coefficient;
      ValueRef scaled =
          applyToNumbers("_operator.mul", {operands[position], use(coefficient)}, term);
      sum = applyToNumbers("_operator.add", {sum, scaled}, total += term);
    }
    return *sum.as<ValueRef>();
  }
  std::string op = numberOpFor(number.kind());
  if (number.kind() == ExprKind::Product) {
    Expr total = number->operands[0];
    for (size_t position = 1; position < operands.size(); ++position)
      operands[0] = applyToNumbers(op, {operands[0], operands[position]},
                                   total *= number->operands[position]);
    return *operands[0].as<ValueRef>();
  }
  if (number.kind() == ExprKind::NonNegative || number.kind() == ExprKind::IsZero)
    operands.push_back(use(Expr(0)));
  return applyToNumbers(op, operands, number);
}

} // namespace pumice::onnx
