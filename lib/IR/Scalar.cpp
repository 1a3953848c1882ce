#include "pumice/IR/Scalar.h"

#include "pumice/IR/Misfit.h"
#include "pumice/Support/Hash.h"

#include <algorithm>
#include <bit>
#include <cctype>
#include <cmath>
#include <mutex>
#include <unordered_set>

namespace pumice {
namespace {

struct NodeHash {
  size_t operator()(const ScalarNode &node) const { return node.hash; }
};

struct NodeEqual {
  bool operator()(const ScalarNode &a, const ScalarNode &b) const {
    return a.op == b.op && a.type == b.type && a.stored == b.stored &&
           a.zeroOutside == b.zeroOutside && a.tensor == b.tensor && a.bits == b.bits &&
           a.operands == b.operands && a.index == b.index && a.message == b.message;
  }
};

Scalar intern(ScalarNode node) {
  uint64_t tags = static_cast<uint64_t>(node.op) | static_cast<uint64_t>(node.type) << 8 |
                  static_cast<uint64_t>(node.stored) << 16 |
                  static_cast<uint64_t>(node.zeroOutside) << 24 | uint64_t{node.tensor} << 32;
  node.hash = stableHash(tags + stableHash(node.message), node.bits);
  for (Scalar operand : node.operands) {
    node.hash = stableHash(node.hash, operand->hash);
    node.variables |= operand->variables;
  }
  for (Expr position : node.index) {
    node.hash = stableHash(node.hash, position->hash);
    node.variables |= position->variables;
  }
  // Never destroyed: scalars in other static objects point into it.
  static auto *nodes = new std::unordered_set<ScalarNode, NodeHash, NodeEqual>;
  static std::mutex mutex;
  std::scoped_lock lock(mutex);
  return Scalar(&*nodes->insert(std::move(node)).first);
}

/// An integer or bool whose exact value is a small expression.
std::optional<Expr> asExpr(Scalar scalar) {
  if (isFloating(scalar.type()) ||
      (scalar.op() != ScalarOp::Constant && scalar.op() != ScalarOp::Symbolic))
    return std::nullopt;
  Expr value = scalar.op() == ScalarOp::Constant ? Expr(scalar->bits) : scalar->index[0];
  return value.range().fitsInt32() ? std::optional(value) : std::nullopt;
}

std::optional<Expr> applyToExprs(ScalarOp function, Expr a, Expr b, bool logical) {
  // clang-format off
  switch (function) {
  case ScalarOp::Add: return a + b;
  case ScalarOp::Sub: return a - b;
  case ScalarOp::Mul: return a * b;
  case ScalarOp::Neg: return -a;
  case ScalarOp::Min: return min(a, b);
  case ScalarOp::Max: return max(a, b);
  case ScalarOp::Equal: return isEqual(a, b);
  case ScalarOp::Less: return isLess(a, b);
  case ScalarOp::AtMost: return isAtMost(a, b);
  case ScalarOp::And: return logical ? std::optional(both(a, b)) : std::nullopt;
  case ScalarOp::Or: return logical ? std::optional(either(a, b)) : std::nullopt;
  case ScalarOp::Not: return logical ? std::optional(negation(a)) : std::nullopt;
  default: return std::nullopt;
  }
  // clang-format on
}

/// These round correctly, and a double holds enough digits to round once more to a float.
std::optional<double> applyToReals(ScalarOp function, double a, double b) {
  // clang-format off
  switch (function) {
  case ScalarOp::Add: return a + b;
  case ScalarOp::Sub: return a - b;
  case ScalarOp::Mul: return a * b;
  case ScalarOp::Div: return a / b;
  case ScalarOp::Neg: return -a;
  default: return std::nullopt;
  }
  // clang-format on
}

/// The result where one operand makes `a function b` trivial, for every value of the other.
std::optional<Scalar> withoutIdentity(ScalarOp function, Scalar a, Scalar b) {
  std::optional<double> right = b.constant();
  if (!right)
    return std::nullopt;
  bool exactZero =
      *right == 0 && (!isFloating(b.type()) || std::signbit(*right) == (function == ScalarOp::Add));
  if (((function == ScalarOp::Add || function == ScalarOp::Sub) && exactZero) ||
      ((function == ScalarOp::Mul || function == ScalarOp::Div) && *right == 1))
    return a;
  if (b.type() == DType::Bool && (function == ScalarOp::And || function == ScalarOp::Or))
    return (*right != 0) == (function == ScalarOp::And) ? a : b;
  return std::nullopt;
}

std::optional<Scalar> simplified(ScalarOp function, DType type,
                                 const std::vector<Scalar> &operands) {
  Scalar a = operands.front(), b = operands.back();
  if (function == ScalarOp::Select) {
    if (std::optional<double> condition = a.constant())
      return operands[*condition != 0 ? 1 : 2];
    if (a.op() == ScalarOp::Not)
      return Scalar::apply(function, {a.operand(0), operands[2], operands[1]});
    return std::nullopt;
  }
  if (function == ScalarOp::Not && a.op() == ScalarOp::Not)
    return a.operand(0);
  if (std::optional<Expr> left = asExpr(a), right = asExpr(b); left && right) {
    bool logical = a.type() == DType::Bool;
    bool shallow = (*left)->operands.size() < 8 && (*right)->operands.size() < 8;
    std::optional<Expr> result =
        shallow ? applyToExprs(function, *left, *right, logical) : std::nullopt;
    if (result && result->range().fitsInt32())
      return Scalar::of(*result, type);
  }
  if (std::optional<double> left = a.constant(), right = b.constant();
      left && right && isFloating(type))
    if (std::optional<double> result = applyToReals(function, *left, *right))
      return Scalar::real(*result, type);
  if (operands.size() != 2)
    return std::nullopt;
  if (std::optional<Scalar> result = withoutIdentity(function, a, b))
    return result;
  bool commutes = function != ScalarOp::Sub && function != ScalarOp::Div;
  return commutes ? withoutIdentity(function, b, a) : std::nullopt;
}

Scalar convert(Scalar value, DType type) {
  if (value.type() == type)
    return value;
  if (value.op() == ScalarOp::Constant) {
    if (!isFloating(value.type()))
      return Scalar::integer(value->bits, type);
    double real = std::bit_cast<double>(value->bits);
    if (!isInteger(type) || std::abs(real) < 0x1p31)
      return Scalar::real(real, type);
  }
  if (std::optional<Expr> exact = asExpr(value))
    return Scalar::of(*exact, type);
  if (value.op() == ScalarOp::Symbolic &&
      (value.type() == DType::F64 || (value.type() == DType::I64 && !value->index[0].isReal())))
    return Scalar::of(value->index[0], type);
  // A widening conversion loses nothing, so the next one may start from before it.
  if (value.op() == ScalarOp::Convert) {
    DType from = value.operand(0).type();
    if (from == DType::Bool || (from == DType::I32 && value.type() == DType::I64) ||
        (from == DType::F32 && value.type() == DType::F64))
      return convert(value.operand(0), type);
  }
  return intern({.op = ScalarOp::Convert, .type = type, .operands = {value}});
}

} // namespace

std::string toString(ScalarOp op) {
  static constexpr std::array kNames = {"Constant",
                                        "Symbolic",
                                        "Load",
                                        "Partial",
                                        "Convert",
                                        "Narrow",
                                        "Bitcast",
                                        "Check",
#define PUMICE_NAME(name) #name,
                                        PUMICE_SCALAR_FUNCTIONS(PUMICE_NAME)
#undef PUMICE_NAME
  };
  std::string name = kNames[static_cast<size_t>(op)];
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
  return name;
}

Scalar Scalar::integer(int64_t value, DType dtype) {
  DType type = computeType(dtype);
  if (isFloating(type))
    return real(type == DType::F32 ? static_cast<float>(value) : static_cast<double>(value), type);
  if (type != DType::I64)
    value = type == DType::I32 ? static_cast<int32_t>(value) : static_cast<int32_t>(value != 0);
  return intern({.op = ScalarOp::Constant, .type = type, .bits = value});
}

Scalar Scalar::real(double value, DType dtype) {
  DType type = computeType(dtype);
  if (type == DType::Bool)
    return boolean(value != 0);
  if (isInteger(type))
    return integer(std::abs(value) < 0x1p63 ? static_cast<int64_t>(value) : Interval::kNoLower,
                   type);
  double held = type == DType::F32 ? static_cast<float>(value) : value;
  return intern({.op = ScalarOp::Constant, .type = type, .bits = std::bit_cast<int64_t>(held)});
}

Scalar Scalar::of(Expr value, DType dtype) {
  DType type = computeType(dtype);
  if (type == DType::Bool && (value.isReal() || value.range() != Interval{0, 1}))
    value = negation(isEqual(value, 0));
  else if (isInteger(type) && value.isReal() && !value.realConstant())
    value = Expr::apply(ExprKind::Trunc, {value});
  if (std::optional<int64_t> number = value.constant())
    return integer(*number, type);
  if (std::optional<double> number = value.realConstant())
    return real(*number, type);
  return intern({.op = ScalarOp::Symbolic, .type = type, .index = {value}});
}

Scalar Scalar::load(ValueId tensor, DType stored, Index index, bool zeroOutside) {
  return intern({.op = ScalarOp::Load,
                 .type = computeType(stored),
                 .stored = stored,
                 .zeroOutside = zeroOutside,
                 .tensor = tensor,
                 .index = std::move(index)});
}

Scalar Scalar::partial(unsigned number, DType dtype) {
  return intern({.op = ScalarOp::Partial, .type = computeType(dtype), .bits = number});
}

Scalar Scalar::check(Scalar value, Scalar ok, const std::string &message) {
  if (ok == boolean(true))
    return value;
  return intern(
      {.op = ScalarOp::Check, .type = value.type(), .operands = {value, ok}, .message = message});
}

Scalar Scalar::apply(ScalarOp function, std::vector<Scalar> operands) {
  DType type = operands.back().type();
  for (size_t position = 0; position < operands.size(); ++position) {
    DType wanted = function == ScalarOp::Select && position == 0 ? DType::Bool : type;
    requireFit(operands[position].type() == wanted, "operand ", position, " of ", function, " is ",
               operands[position].type(), ", not ", wanted);
  }
  requireFit(function < ScalarOp::Floor || isFloating(type), function, " needs floats, not ", type);
  if (function == ScalarOp::Equal || function == ScalarOp::Less || function == ScalarOp::AtMost)
    type = DType::Bool;
  if (std::optional<Scalar> result = simplified(function, type, operands))
    return *result;
  return intern({.op = function, .type = type, .operands = std::move(operands)});
}

std::optional<double> Scalar::constant() const {
  if (op() != ScalarOp::Constant)
    return std::nullopt;
  return isFloating(type()) ? std::bit_cast<double>(node_->bits) : static_cast<double>(node_->bits);
}

Scalar cast(Scalar value, DType dtype) {
  Scalar converted = convert(value, computeType(dtype));
  bool fits = converted.type() == dtype || value.type() == DType::Bool ||
              converted.constant() == 0 || converted.constant() == 1 ||
              ((converted.op() == ScalarOp::Load || converted.op() == ScalarOp::Narrow) &&
               converted->stored == dtype);
  if (fits)
    return converted;
  return intern(
      {.op = ScalarOp::Narrow, .type = converted.type(), .stored = dtype, .operands = {converted}});
}

Scalar bitcast(Scalar value) {
  DType from = value.type();
  requireFit(from != DType::Bool, "a bool has no bits to reinterpret");
  bool wide = byteSize(from) == 8;
  DType to = isFloating(from) ? (wide ? DType::I64 : DType::I32) : (wide ? DType::F64 : DType::F32);
  return intern({.op = ScalarOp::Bitcast, .type = to, .operands = {value}});
}

Expr indirectIndex(Scalar position, Expr extent) {
  requireFit(isInteger(position.type()), "an index is ", position.type());
  if (std::optional<Expr> direct = asExpr(position))
    return max(min(*direct, extent - 1), 0);
  return Expr::indirect({position.node(), position->hash, position->variables}, extent);
}

Scalar indirectSource(Expr index) {
  return Scalar(static_cast<const ScalarNode *>(index->source.payload));
}

Scalar ScalarOrNumber::beside(const ScalarOrNumber &other) const {
  if (scalar_)
    return *scalar_;
  if (!other.scalar_)
    fail(ErrorKind::Internal, "two numbers have no type; make one a Scalar");
  DType type = other.scalar_->type();
  return integer_ ? Scalar::integer(*integer_, type) : Scalar::real(number_, type);
}

Scalar binary(ScalarOp function, const ScalarOrNumber &a, const ScalarOrNumber &b) {
  return Scalar::apply(function, {a.beside(b), b.beside(a)});
}

Scalar select(Scalar condition, const ScalarOrNumber &ifTrue, const ScalarOrNumber &ifFalse) {
  return Scalar::apply(ScalarOp::Select,
                       {condition, ifTrue.beside(ifFalse), ifFalse.beside(ifTrue)});
}

} // namespace pumice
