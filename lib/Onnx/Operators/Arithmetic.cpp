// Arithmetic, comparisons, logic and conversions.
#include "Operators/Patterns.h"
#include "Reader/Node.h"

#include <cfloat>

namespace pumice::onnx {
namespace {

Value applyToInput(Node &node, const char *op) { return call(op, {node[0]}); }
const Op kUnary({{"Abs", "abs"},         {"Acos", "acos"},
                 {"Acosh", "acosh"},     {"Asin", "asin"},
                 {"Asinh", "asinh"},     {"Atan", "atan"},
                 {"Atanh", "atanh"},     {"BitwiseNot", "bitwise_not"},
                 {"Ceil", "ceil"},       {"Cos", "cos"},
                 {"Cosh", "cosh"},       {"Exp", "exp"},
                 {"Floor", "floor"},     {"HardSwish", "hardswish"},
                 {"IsNaN", "isnan"},     {"Log", "log"},
                 {"Mish", "mish"},       {"Neg", "neg"},
                 {"Not", "logical_not"}, {"Reciprocal", "reciprocal"},
                 {"Relu", "relu"},       {"Round", "round"},
                 {"Sigmoid", "sigmoid"}, {"Sin", "sin"},
                 {"Sinh", "sinh"},       {"Softplus", "softplus"},
                 {"Sqrt", "sqrt"},       {"Tan", "tan"},
                 {"Tanh", "tanh"}},
                applyToInput);
const Op kErf("Erf", [](Node &node) { return to(call("erf", {node[0]}), node[0].dtype()); });
const Op kSign("Sign", [](Node &node) {
  Value sign = call("sign", {node[0]});
  return isFloating(sign.dtype()) ? where(call("isnan", {node[0]}), node[0], sign) : sign;
});
const Op kIsInf("IsInf", [](Node &node) {
  bool negative = node.flag("detect_negative", true), positive = node.flag("detect_positive", true);
  if (!negative && !positive)
    return full(node.writer(), node[0].shape(), DType::Bool, 0);
  return call(negative == positive ? "isinf" : (negative ? "isneginf" : "isposinf"), {node[0]});
});

/// Before opset 7, the second operand may be aligned at an axis of the first.
Value secondOperand(Node &node) {
  if (!node.flag("broadcast") || !node.has("axis") || node[1].rank() == 0)
    return node[1];
  return alignedAt(node[1], node[0].wrap(node.integer("axis")), node[0].rank());
}

const Op kBinary({{"Add", "add.Tensor"},
                  {"And", "logical_and"},
                  {"BitwiseAnd", "bitwise_and.Tensor"},
                  {"BitwiseOr", "bitwise_or.Tensor"},
                  {"BitwiseXor", "bitwise_xor.Tensor"},
                  {"Equal", "eq.Tensor"},
                  {"Less", "lt.Tensor"},
                  {"LessOrEqual", "le.Tensor"},
                  {"Mul", "mul.Tensor"},
                  {"Or", "logical_or"},
                  {"Sub", "sub.Tensor"},
                  {"Xor", "logical_xor"}},
                 [](Node &node, const char *op) {
                   return recognized(pointwise(op, {node[0], secondOperand(node)}));
                 });
const Op kGreater({{"Greater", "lt.Tensor"}, {"GreaterOrEqual", "le.Tensor"}},
                  [](Node &node, const char *op) {
                    return pointwise(op, {secondOperand(node), node[0]});
                  });
const Op kDiv("Div", [](Node &node) { return recognized(quotient(node[0], secondOperand(node))); });
const Op kMod("Mod", [](Node &node) {
  return pointwise(node.flag("fmod") ? "fmod.Tensor" : "remainder.Tensor", {node[0], node[1]});
});
const Op kBitShift("BitShift", [](Node &node) {
  bool isLeft = node.text("direction") == "LEFT";
  return pointwise(isLeft ? "bitwise_left_shift.Tensor" : "bitwise_right_shift.Tensor",
                   {node[0], node[1]});
});

/// The result has the dtype of the base, whatever that of the exponent.
Value raise(Node &node) {
  Value base = node[0], exponent = secondOperand(node);
  DType work = base.dtype();
  if (std::optional<Expr> known = exponent.only(); known && !known->isReal() && isInteger(work))
    work = DType::I64;
  else if (work != exponent.dtype() && isFloating(work))
    work = computeType(work);
  else if (work != exponent.dtype()) // A power in floats may fall just short of its integer.
    work = isFloating(exponent.dtype()) ? DType::F64 : DType::I64;
  return to(pointwise("pow.Tensor_Tensor", {to(base, work), to(exponent, work)}), base.dtype());
}
const Op kPow("Pow", raise);

Value combineInputs(Node &node, const char *op) {
  Value total = node[0];
  for (const Value &term : node.inputsFrom(1))
    total = pointwise(op, {total, term});
  return total;
}
const Op kVariadic({{"Max", "maximum"}, {"Min", "minimum"}, {"Sum", "add.Tensor"}}, combineInputs);
const Op kMean("Mean",
               [](Node &node) { return combineInputs(node, "add.Tensor") / node.inputCount(); });

const Op kWhere("Where", [](Node &node) { return where(node[0], node[1], node[2]); });

/// A bound that is left out is the largest finite number.
Value clip(Node &node) {
  Value x = node[0];
  auto bound = [&](size_t position, const char *name, double sign) -> Arg {
    if (MaybeValue given = node.optional(position))
      return reshape(*given, {});
    if (node.has(name))
      return node.real(name);
    if (!isFloating(x.dtype()))
      return {};
    if (x.dtype() == DType::F16 || x.dtype() == DType::BF16)
      return sign * (x.dtype() == DType::F16 ? 0x1.ffcp15 : 0x1.fep127);
    return sign * (x.dtype() == DType::F32 ? FLT_MAX : DBL_MAX);
  };
  if (Arg lowest = bound(1, "min", -1); !lowest.isNone())
    x = maximum(x, lowest);
  Arg highest = bound(2, "max", 1);
  return highest.isNone() ? x : minimum(x, highest);
}
const Op kClip("Clip", clip);

const Op kIdentity("Identity", [](Node &node) { return node[0]; });
const Op kCast(
    "Cast",
    [](Node &node) {
      require(node.opset() >= 6, "before opset 6 it names its type in words");
      return to(node[0], node.dtype("to"));
    },
    "From opset 6");
const Op kCastLike("CastLike", [](Node &node) { return to(node[0], node[1].dtype()); });
const Op kBitCast(
    "BitCast",
    [](Node &node) {
      expect(byteSize(node.dtype("to")) == byteSize(node[0].dtype()), "the widths differ");
      return call("view.dtype", {node[0], node.dtype("to")});
    },
    "Not to or from f16");

} // namespace
} // namespace pumice::onnx
