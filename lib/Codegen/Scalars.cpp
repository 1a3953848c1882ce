// Scalar operations as GLSL.
#include "Block.h"

#include "pumice/Symbolic/Analysis.h"

#include <bit>
#include <charconv>
#include <cmath>

namespace pumice::codegen {
namespace {

/// How an operation is spelled for each compute type; `A`, `B` and `C` are its operands.
struct Spelling {
  ScalarOp op;
  std::string_view real, int32, int64, logical;
};

// clang-format off
constexpr std::array<Spelling, 38> kSpellings = {{
  {ScalarOp::Add,        "A + B",                 "A + B",              "add64(A, B)",            "A || B"},
  {ScalarOp::Sub,        "A - B",                 "A - B",              "subtract64(A, B)",       "A != B"},
  {ScalarOp::Mul,        "A * B",                 "A * B",              "multiply64(A, B)",       "A && B"},
  {ScalarOp::Div,        "divideExactly(A, B)",   "divide32(A, B)",     "divide64(A, B)"},
  {ScalarOp::Rem,        "floatRemainder(A, B)",  "remainder32(A, B)",  "remainder64(A, B)"},
  {ScalarOp::Neg,        "-A",                    "-A",                 "negate64(A)"},
  {ScalarOp::Abs,        "magnitudeOf(A)",        "abs(A)",             "abs64(A)",               "A"},
  {ScalarOp::Min,        "minimum(A, B)",         "min(A, B)",          "less64(B, A) ? B : A",   "A && B"},
  {ScalarOp::Max,        "maximum(A, B)",         "max(A, B)",          "less64(A, B) ? B : A",   "A || B"},
  {ScalarOp::Equal,      "isEqual(A, B)",         "A == B",             "A == B",                 "A == B"},
  {ScalarOp::Less,       "isLess(A, B)",          "A < B",              "less64(A, B)",           "!A && B"},
  {ScalarOp::AtMost,     "isAtMost(A, B)",        "A <= B",             "!less64(B, A)",          "!A || B"},
  {ScalarOp::And,        "",                      "A & B",              "A & B",                  "A && B"},
  {ScalarOp::Or,         "",                      "A | B",              "A | B",                  "A || B"},
  {ScalarOp::Xor,        "",                      "A ^ B",              "A ^ B",                  "A != B"},
  {ScalarOp::Not,        "",                      "~A",                 "~A",                     "!A"},
  {ScalarOp::ShiftLeft,  "",                      "shiftLeft32(A, B)",  "shiftLeft64(A, B)"},
  {ScalarOp::ShiftRight, "",                      "shiftRight32(A, B)", "shiftRight64(A, B)"},
  {ScalarOp::Select,     "A ? B : C",             "A ? B : C",          "A ? B : C",              "A ? B : C"},
  {ScalarOp::Floor,      "ifFinite(A, floor(A))"},
  {ScalarOp::Ceil,       "ifFinite(A, ceil(A))"},
  {ScalarOp::Trunc,      "ifFinite(A, trunc(A))"},
  {ScalarOp::Round,      "ifFinite(A, roundEven(A))"},
  {ScalarOp::CopySign,   "copySign(A, B)"},
  {ScalarOp::Sqrt,       "squareRoot(A)"},
  {ScalarOp::Rsqrt,      "reciprocalRoot(A)"},
  {ScalarOp::Pow,        "power(A, B)"},
  {ScalarOp::Exp,        "exponential(A)"},
  {ScalarOp::Expm1,      "expMinusOne(A)"},
  {ScalarOp::Log,        "logarithm(A)"},
  {ScalarOp::Log1p,      "logOfOnePlus(A)"},
  {ScalarOp::Sin,        "sine(A)"},
  {ScalarOp::Cos,        "cosine(A)"},
  {ScalarOp::Tan,        "tangent(A)"},
  {ScalarOp::Atan2,      "arcTangent(A, B)"},
  {ScalarOp::Tanh,       "hyperbolicTangent(A)"},
  {ScalarOp::Erf,        "errorFunction(A)"},
  {ScalarOp::Erfc,       "errorComplement(A)"},
}};

/// From the row's type to the column's.
constexpr std::array<Spelling, 4> kConversions = {{
  {ScalarOp::Convert,    "A",                     "truncateTo32(A)",    "truncateTo64(A)",        "(floatBitsToUint(A) << 1) != 0u"},
  {ScalarOp::Convert,    "float(A)",              "A",                  "widen(A)",               "A != 0"},
  {ScalarOp::Convert,    "toFloat64(A)",          "int(A.x)",           "A",                      "A != uvec2(0)"},
  {ScalarOp::Convert,    "float(A)",              "int(A)",             "uvec2(A, 0)",            "A"},
}};
// clang-format on

size_t columnOf(DType type) {
  invariant(type != DType::F64, "float64 reached a kernel");
  return type == DType::F32 ? 0 : type == DType::I32 ? 1 : type == DType::I64 ? 2 : 3;
}

std::string_view spell(const Spelling &spelling, DType type) {
  return std::array{spelling.real, spelling.int32, spelling.int64,
                    spelling.logical}[columnOf(type)];
}

std::string_view narrowing(DType stored) {
  switch (stored) {
  case DType::F16:
    return "roundToF16(A)";
  case DType::BF16:
    return "roundToBf16(A)";
  case DType::U8:
    return "A & 255";
  default:
    return stored == DType::I8 ? "bitfieldExtract(A, 0, 8)" : "bitfieldExtract(A, 0, 16)";
  }
}

/// Float operations that a driver would get wrong, or that can be cheaper, for these operands.
std::string_view specialSpelling(Scalar scalar, const ShaderWriter &writer) {
  Scalar a = scalar->operands.front(), b = scalar->operands.back();
  int exponent = 0;
  if (scalar.op() == ScalarOp::Equal && a == b)
    return "!isNan(A)";
  if (scalar.op() == ScalarOp::Sub && a == b)
    return "abs(zeroOrNan(A))";
  if (scalar.op() == ScalarOp::Mul && (a.constant() == 0 || b.constant() == 0))
    return b.constant() == 0 ? "zeroOrNan(A)" : "zeroOrNan(B)";
  if (scalar.op() == ScalarOp::Div && a == b)
    return "isFinite(A) && A != 0.0 ? 1.0 : notANumber()";
  if (scalar.op() == ScalarOp::Div &&
      (!writer.dividesExactly() || a.constant() == 0 || b.constant() == 0 ||
       std::frexp(b.constant().value_or(0), &exponent) == 0.5))
    return "A / B";
  if (scalar.op() == ScalarOp::Add && writer.avoidsPrecise())
    return "plus(A, B)";
  if (scalar.op() == ScalarOp::Sub && writer.avoidsPrecise())
    return "minus(A, B)";
  if (scalar.op() == ScalarOp::Mul && writer.avoidsPrecise())
    return "times(A, B)";
  return {};
}

std::string_view spellingOf(Scalar scalar, const ShaderWriter &writer) {
  DType type = scalar->operands.back().type();
  if (scalar.op() == ScalarOp::Convert)
    return spell(kConversions[columnOf(type)], scalar.type());
  if (scalar.op() == ScalarOp::Narrow)
    return narrowing(scalar->stored);
  if (double by = scalar->operands.back().constant().value_or(-1);
      scalar.op() == ScalarOp::ShiftRight && type == DType::I32 && by >= 0 && by < 32)
    return "A >> B";
  if (scalar.op() == ScalarOp::Bitcast)
    return columnOf(type) == 0 ? "floatBitsToInt(A)" : "intBitsToFloat(A)";
  if (std::string_view special = type == DType::F32 ? specialSpelling(scalar, writer) : "";
      !special.empty())
    return special;
  const Spelling &spelling =
      kSpellings.at(static_cast<size_t>(scalar.op()) - static_cast<size_t>(ScalarOp::Add));
  invariant(spelling.op == scalar.op() && !spell(spelling, type).empty(), "no kernel has ",
            scalar.op(), " of ", type);
  return spell(spelling, type);
}

std::string literal(Scalar constant) {
  auto low = static_cast<uint32_t>(constant->bits);
  switch (columnOf(constant.type())) {
  case 0: {
    auto value = static_cast<float>(constant.constant().value_or(0));
    if (!std::isnormal(value) && std::bit_cast<uint32_t>(value) != 0)
      return concat(std::isfinite(value) ? "uintBitsToFloat(" : "hidden(",
                    std::bit_cast<uint32_t>(value), "u)");
    std::string digits = toString(static_cast<double>(value));
    digits += digits.find_first_of(".e") == std::string::npos ? ".0" : "";
    return value < 0 ? concat("(", digits, ")") : digits;
  }
  case 1:
    return constant->bits < 0 ? concat("int(", low, "u)") : toString(constant->bits);
  case 2:
    return concat("uvec2(", low, "u, ", static_cast<uint32_t>(constant->bits >> 32), "u)");
  default:
    return constant->bits != 0 ? "true" : "false";
  }
}

} // namespace

std::string glslType(DType type) {
  return std::array{"float", "int", "uvec2", "bool"}[columnOf(type)];
}

std::string Block::symbolic(Expr expr, DType type) {
  if (type == DType::Bool)
    return condition(expr);
  if (expr.isUniform() && type == DType::F32)
    return let("float",
               concat("intBitsToFloat(", writer_.uniform(toReal(expr), WordKind::Float32), ")"));
  if (expr.isUniform()) {
    std::string low = writer_.uniform(expr, WordKind::Low32);
    if (type == DType::I32)
      return low;
    return let("uvec2",
               expr.range().fitsInt32()
                   ? concat("widen(", low, ")")
                   : concat("uvec2(", low, ", ", writer_.uniform(expr, WordKind::High32), ")"));
  }
  // A position fits 32 bits, but its product with a size or an integer input need not.
  if (type != DType::I32 && !expr.range().fitsInt32() && expr.kind() != ExprKind::Variable)
    return type == DType::I64 ? wideIndex(expr)
                              : let("float", concat("toFloat64(", wideIndex(expr), ")"));
  std::string position = index(expr);
  return type == DType::I32
             ? position
             : let(glslType(type), concat(type == DType::I64 ? "widen(" : "float(", position, ")"));
}

std::string Block::operation(Scalar scalar) {
  for (size_t side = 0; side < 2 && scalar.op() == ScalarOp::Add; ++side)
    if (Scalar term = scalar.operand(side);
        term.op() == ScalarOp::Erf && scalar.operand(1 - side).constant() == 1)
      return let("float", concat("onePlusErrorFunction(", value(term.operand(0)), ")"));
  std::vector<std::string> operands;
  for (Scalar operand : scalar->operands)
    operands.push_back(operandOf(scalar.op(), operand));
  if (scalar.op() == ScalarOp::Check) {
    line(concat("if (!", operands[1], ") { ", writer_.failure(scalar->message), " }"));
    return operands[0];
  }
  std::string text;
  std::string_view spelling = spellingOf(scalar, writer_);
  for (size_t at = 0; at < spelling.size(); ++at) {
    bool standsAlone = at + 1 == spelling.size() || std::isalpha(spelling[at + 1]) == 0;
    if (spelling[at] >= 'A' && spelling[at] <= 'C' && standsAlone)
      text += operands[spelling[at] - 'A'];
    else
      text += spelling[at];
  }
  // Or a driver would cancel (x + 1e9) - 1e9.
  return let(scalar.type() == DType::F32 ? "precise float" : glslType(scalar.type()), text);
}

std::string Block::value(Scalar scalar) {
  if (scalar.op() == ScalarOp::Constant)
    return literal(scalar);
  if (scalar.op() == ScalarOp::Partial)
    return partials_.at(scalar->bits);
  return once(&Scope::values, scalar, [&] {
    if (scalar.op() == ScalarOp::Symbolic)
      return symbolic(scalar->index[0], scalar.type());
    return scalar.op() == ScalarOp::Load ? load(scalar) : operation(scalar);
  });
}

} // namespace pumice::codegen
