#include "BodyEncoder.h"

#include "pumice/IR/Builder.h"
#include "pumice/Support/Error.h"
#include "pumice/Symbolic/Analysis.h"

#include <algorithm>

namespace pumice {
namespace {

using fb::CpuOp;

CpuOp opFor(ScalarOp op) {
  switch (op) {
#define PUMICE_CASE(name)                                                                          \
  case ScalarOp::name:                                                                             \
    return CpuOp::name;
    PUMICE_SCALAR_FUNCTIONS(PUMICE_CASE)
    PUMICE_CASE(Convert)
    PUMICE_CASE(Narrow)
    PUMICE_CASE(Bitcast)
    PUMICE_CASE(Check)
#undef PUMICE_CASE
  default:
    fail(ErrorKind::Internal, "the CPU executor has no ", op);
  }
}

CpuOp opFor(Expr expr) {
  // clang-format off
  switch (expr.kind()) {
  case ExprKind::FloorDiv: return CpuOp::FloorDiv;
  case ExprKind::Mod: return CpuOp::FloorMod;
  case ExprKind::Min: return CpuOp::Min;
  case ExprKind::Max: return CpuOp::Max;
  case ExprKind::BitAnd: return CpuOp::And;
  case ExprKind::BitOr: return CpuOp::Or;
  case ExprKind::BitXor: return CpuOp::Xor;
  case ExprKind::Floor: return CpuOp::Floor;
  case ExprKind::Ceil: return CpuOp::Ceil;
  case ExprKind::Trunc: return CpuOp::Trunc;
  case ExprKind::Round: return CpuOp::Round;
  case ExprKind::RealLess: return CpuOp::Less;
  case ExprKind::RealEqual: return CpuOp::Equal;
  case ExprKind::RealAdd: return CpuOp::Add;
  case ExprKind::RealMul: return CpuOp::Mul;
  case ExprKind::RealDiv: return CpuOp::Div;
  case ExprKind::RealPow: return CpuOp::Pow;
  case ExprKind::RealSqrt: return CpuOp::Sqrt;
  case ExprKind::RealExp: return CpuOp::Exp;
  case ExprKind::RealLog: return CpuOp::Log;
  case ExprKind::RealSin: return CpuOp::Sin;
  case ExprKind::RealCos: return CpuOp::Cos;
  case ExprKind::RealTan: return CpuOp::Tan;
  case ExprKind::RealTanh: return CpuOp::Tanh;
  default: fail(ErrorKind::Internal, "only the host can evaluate ", expr);
  }
  // clang-format on
}

DType typeOf(Expr expr) { return expr.isReal() ? DType::F64 : DType::I64; }

} // namespace

flatbuffers::Offset<fb::CpuBody> BodyEncoder::encode(flatbuffers::FlatBufferBuilder &flat,
                                                     std::span<const Scalar> results) {
  std::vector<Register> registers;
  for (Scalar result : results)
    registers.push_back(of(result));
  return fb::CreateCpuBodyDirect(flat, &instructions_, &registers);
}

BodyEncoder::Register BodyEncoder::emit(CpuOp op, DType type, std::vector<Register> operands,
                                        int64_t bits) {
  operands.resize(3);
  instructions_.emplace_back(bits, operands[0], operands[1], operands[2], op, encoded(type));
  return instructions_.size() - 1;
}

BodyEncoder::Register BodyEncoder::convert(Register value, DType type) {
  const fb::CpuInstruction &source = instructions_[value];
  if (source.type() == encoded(type))
    return value;
  // A condition that was widened to an integer.
  if (source.op() == CpuOp::Convert && instructions_[source.a()].type() == fb::DType::Bool)
    return convert(source.a(), type);
  return emit(CpuOp::Convert, type, {value});
}

BodyEncoder::Register BodyEncoder::of(Scalar scalar) {
  auto found = scalars_.find(scalar);
  return found != scalars_.end() ? found->second : scalars_[scalar] = compute(scalar);
}

BodyEncoder::Register BodyEncoder::of(Expr expr) {
  auto found = exprs_.find(expr);
  return found != exprs_.end() ? found->second : exprs_[expr] = compute(expr);
}

BodyEncoder::Register BodyEncoder::compute(Scalar scalar) {
  if (scalar.op() == ScalarOp::Constant)
    return emit(CpuOp::Constant, scalar.type(), {}, scalar->bits);
  if (scalar.op() == ScalarOp::Symbolic)
    return convert(of(scalar->index[0]), scalar.type());
  if (scalar.op() == ScalarOp::Load)
    return load(scalar);
  std::vector<Register> operands;
  for (Scalar operand : scalar->operands)
    operands.push_back(of(operand));
  int64_t bits = 0;
  if (scalar.op() == ScalarOp::Check)
    bits = tables_.failure(scalar->message);
  else if (scalar.op() == ScalarOp::Narrow)
    bits = static_cast<int64_t>(scalar->stored);
  return emit(opFor(scalar.op()), scalar.type(), operands, bits);
}

BodyEncoder::Register BodyEncoder::load(Scalar scalar) {
  const Index &at = scalar->index;
  const Shape &shape = graph_[scalar->tensor].shape;
  uint32_t tensor = tables_.hostTensor(scalar->tensor);
  int64_t operand = std::ranges::find(operands_, tensor) - operands_.begin();
  if (operand == std::ssize(operands_))
    operands_.push_back(tensor);

  Expr position;
  if (std::optional<std::span<const int64_t>> strides = tables_.stridesOf(scalar->tensor))
    for (size_t axis = 0; axis < at.size(); ++axis)
      position += at[axis] * (*strides)[axis];
  else
    position = linearize(at, shape);
  Register element = emit(CpuOp::Load, scalar.type(), {of(recombine(position))}, operand);
  if (!scalar->zeroOutside)
    return element;
  return emit(CpuOp::Select, scalar.type(),
              {of(holds(isInside(at, shape))), element, of(Scalar::integer(0, scalar.type()))});
}

BodyEncoder::Register BodyEncoder::compute(Expr expr) {
  if (expr.kind() == ExprKind::Constant || expr.kind() == ExprKind::RealConstant)
    return emit(CpuOp::Constant, typeOf(expr), {}, expr->number);
  if (expr.isUniform())
    return emit(CpuOp::Expression, typeOf(expr), {}, tables_.expression(expr));
  const std::vector<Expr> &operands = expr->operands;
  switch (expr.kind()) {
  case ExprKind::Variable:
    return emit(CpuOp::Variable, DType::I64, {}, expr->number);
  case ExprKind::Indirect: {
    Register position = convert(of(indirectSource(expr)), DType::I64);
    Register capped = emit(CpuOp::Min, DType::I64, {position, of(operands[0] - 1)});
    return emit(CpuOp::Max, DType::I64, {capped, of(Expr(0))});
  }
  case ExprKind::Sum:
    return sum(expr);
  case ExprKind::Product:
    return product(expr);
  case ExprKind::NonNegative:
  case ExprKind::IsZero: {
    CpuOp comparison = expr.kind() == ExprKind::IsZero ? CpuOp::Equal : CpuOp::AtMost;
    return convert(emit(comparison, DType::Bool, {of(Expr(0)), of(operands[0])}), DType::I64);
  }
  case ExprKind::Select:
    return emit(CpuOp::Select, typeOf(expr),
                {convert(of(operands[0]), DType::Bool), of(operands[1]), of(operands[2])});
  case ExprKind::ToReal:
    return convert(of(operands[0]), DType::F64);
  default:
    return function(expr);
  }
}

BodyEncoder::Register BodyEncoder::sum(Expr expr) {
  std::vector<IndexTerm> terms = splitByVariables(expr);
  // Terms that stay affine come first, so that adding them costs nothing for each lane.
  std::ranges::stable_partition(terms, [](const IndexTerm &term) {
    return term.varying.isUniform() || term.varying.kind() == ExprKind::Variable;
  });
  std::optional<Register> total;
  for (auto [varying, factor] : terms) {
    Register term = varying == 1 || factor == 1
                        ? of(varying * factor)
                        : emit(CpuOp::Mul, DType::I64, {of(varying), of(factor)});
    total = total ? emit(CpuOp::Add, DType::I64, {*total, term}) : term;
  }
  return total ? *total : of(Expr(0));
}

BodyEncoder::Register BodyEncoder::product(Expr expr) {
  Register total = of(expr->operands[0]);
  for (Expr factor : std::span(expr->operands).subspan(1))
    total = emit(CpuOp::Mul, DType::I64, {total, of(factor)});
  return total;
}

BodyEncoder::Register BodyEncoder::function(Expr expr) {
  CpuOp op = opFor(expr);
  DType type = typeOf(expr->operands[0]);
  std::vector<Register> operands;
  for (Expr operand : expr->operands)
    operands.push_back(of(operand));
  bool compares = op == CpuOp::Less || op == CpuOp::Equal;
  return convert(emit(op, compares ? DType::Bool : type, operands), typeOf(expr));
}

} // namespace pumice
