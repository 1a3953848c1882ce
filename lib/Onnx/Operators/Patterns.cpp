#include "Operators/Patterns.h"

#include <cmath>
#include <numbers>

namespace pumice::onnx {
namespace {

/// The tensor at `position` of the call that made `x`, if that was `op`.
MaybeValue operandOf(const MaybeValue &x, std::string_view op, size_t position = 0) {
  return x && (*x)->op == op ? (*x)->arguments[position].tensor : std::nullopt;
}

/// Files hold constants as floats or halves.
bool isAbout(double value, double expected, DType dtype) {
  double slack = dtype == computeType(dtype) ? 1e-6 : 0x1p-10;
  return dtype != DType::F64 && std::abs(value - expected) <= slack * expected;
}

/// `x` as a constant times a product of tensors.
struct Product {
  double coefficient = 1;
  Values factors;

  Product(const Value &x) { add(x, 0); }

  void add(const Arg &term, int depth) {
    constexpr int kDeepest = 4;
    if (!term.tensor) {
      coefficient *= term.constant().value_or(NAN);
      return;
    }
    const Value &x = *term.tensor;
    const Args &operands = x->arguments;
    double exponent = x->op == "pow.Tensor_Tensor" ? operands[1].constant().value_or(0) : 0;
    if (depth < kDeepest && x->op == "mul.Tensor") {
      add(operands[0], depth + 1);
      add(operands[1], depth + 1);
    } else if (depth < kDeepest && x->op == "div.Tensor" && operands[1].number) {
      add(operands[0], depth + 1);
      coefficient /= operands[1].constant().value_or(NAN);
    } else if (depth < kDeepest && (exponent == 2 || exponent == 3)) {
      for (int count = 0; count < exponent; ++count)
        add(operands[0], depth + 1);
    } else {
      factors.push_back(x);
    }
  }

  /// Whether it is `expected` times `base` to the power `count`.
  bool isPowerOf(const Value &base, int count, double expected) const {
    Product single(base);
    Values repeated;
    for (int copy = 0; copy < count; ++copy)
      repeated.insert(repeated.end(), single.factors.begin(), single.factors.end());
    return std::ranges::is_permutation(factors, repeated) &&
           isAbout(coefficient / std::pow(single.coefficient, count), expected, base.dtype());
  }
};

/// The tensor and the constant whose sum `x` is.
std::optional<std::pair<Value, double>> asShifted(const MaybeValue &x) {
  for (size_t side : {0, 1})
    if (MaybeValue term = operandOf(x, "add.Tensor", side))
      if (const Arg &other = (*x)->arguments[1 - side]; other.number && other.constant())
        return std::pair(*term, *other.constant());
  return std::nullopt;
}

/// The x of sqrt(2 / pi) * (x + 0.044715 * x^3).
MaybeValue argumentOfTanhGelu(const Value &inner) {
  Product scaled(inner);
  if (scaled.factors.size() != 1 ||
      !isAbout(scaled.coefficient, std::sqrt(2 / std::numbers::pi), inner.dtype()))
    return std::nullopt;
  for (size_t side : {0, 1}) {
    MaybeValue x = operandOf(scaled.factors[0], "add.Tensor", side);
    MaybeValue cube = operandOf(scaled.factors[0], "add.Tensor", 1 - side);
    if (x && cube && Product(*cube).isPowerOf(*x, 3, 0.044715))
      return x;
  }
  return std::nullopt;
}

MaybeValue asGelu(const Value &last) {
  Product whole(last);
  for (size_t position = 0; position < whole.factors.size(); ++position) {
    auto shifted = asShifted(whole.factors[position]);
    if (!shifted || shifted->second != 1)
      continue;
    Product rest = whole;
    rest.factors.erase(rest.factors.begin() + static_cast<ptrdiff_t>(position));
    if (MaybeValue inner = operandOf(shifted->first, "erf"); inner && rest.factors.size() == 1) {
      const Value &x = rest.factors[0];
      if (rest.isPowerOf(x, 1, 0.5) && Product(*inner).isPowerOf(x, 1, std::sqrt(0.5)))
        return call("gelu", {x});
    } else if (MaybeValue argument = operandOf(shifted->first, "tanh")) {
      if (MaybeValue x = argumentOfTanhGelu(*argument); x && rest.isPowerOf(*x, 1, 0.5))
        return call("gelu", {x, "tanh"});
    }
  }
  return std::nullopt;
}

/// The first axis, if `mean` is over the last axes of `x` and keeps them.
std::optional<size_t> firstAveragedAxis(const Value &mean) {
  MaybeValue x = operandOf(mean, "mean.dim");
  if (!x || mean.rank() != x->rank())
    return std::nullopt;
  const Args &axes = mean->arguments[1].items;
  size_t first = x->rank() - axes.size();
  bool areLast =
      std::ranges::all_of(axes, [&](const Arg &axis) { return axis.constant() >= first; });
  return areLast ? std::optional(first) : std::nullopt;
}

/// `x` divided by `root`, where that is the root of the mean square of `x`, plus a constant.
MaybeValue asNormalized(const MaybeValue &x, const MaybeValue &root) {
  auto shifted = asShifted(operandOf(root, "sqrt"));
  std::optional<size_t> first = shifted ? firstAveragedAxis(shifted->first) : std::nullopt;
  if (!x || !first || !Product(*operandOf(shifted->first, "mean.dim")).isPowerOf(*x, 2, 1))
    return std::nullopt;
  Shape shape = sizesBetween(x->shape(), *first, x->rank());
  MaybeValue uncentred = operandOf(x, "sub.Tensor"), mean = operandOf(x, "sub.Tensor", 1);
  if (uncentred && operandOf(mean, "mean.dim") == uncentred && firstAveragedAxis(*mean) == first)
    return call("layer_norm", {uncentred, shape, {}, {}, shifted->second});
  return call("rms_norm", {x, shape, {}, shifted->second});
}

MaybeValue asNorm(const Value &last) {
  if (last->op == "div.Tensor")
    return asNormalized(last->arguments[0].tensor, last->arguments[1].tensor);
  for (size_t side : {0, 1}) {
    MaybeValue factor = operandOf(last, "mul.Tensor", side), root = operandOf(factor, "reciprocal");
    if (factor && (*factor)->op == "div.Tensor" && (*factor)->arguments[0].constant() == 1)
      root = operandOf(factor, "div.Tensor", 1);
    if (MaybeValue norm = asNormalized(operandOf(last, "mul.Tensor", 1 - side), root))
      return norm;
  }
  return std::nullopt;
}

MaybeValue asLinear(const Value &last) {
  for (size_t side : {0, 1}) {
    MaybeValue product = operandOf(last, "add.Tensor", side);
    MaybeValue bias = operandOf(last, "add.Tensor", 1 - side);
    MaybeValue weight = operandOf(product, "matmul", 1);
    if (weight && bias && (*product)->readers <= 1 && weight->rank() == 2 &&
        bias->shape() == Shape{weight->size(1)} && bias->dtype() == weight->dtype())
      return call("linear", {operandOf(product, "matmul"), transpose(*weight, 0, 1), bias});
  }
  return std::nullopt;
}

/// A product of integers, as floats, times the product of its operands' scales.
MaybeValue asQuantizedProduct(const Value &last) {
  for (size_t side : {0, 1}) {
    MaybeValue sums = operandOf(operandOf(last, "mul.Tensor", side), "_to_copy");
    MaybeValue scales = operandOf(last, "mul.Tensor", 1 - side);
    if (!sums || !(*sums)->withScales || !scales || (*scales)->op != "mul.Tensor" ||
        last.dtype() != DType::F32)
      continue;
    Values factors;
    for (const Arg &factor : (*scales)->arguments)
      factors.push_back(factor.tensor ? *factor.tensor
                                      : last.writer().scalar(DType::F32, factor.number->value));
    for (size_t first : {0, 1})
      if (MaybeValue product = (*sums)->withScales(factors[first], factors[1 - first]))
        return product;
  }
  return std::nullopt;
}

/// PyTorch's exporter turns a mask of booleans into one of floats, and adds that to the scores.
MaybeValue asMaskedSoftmax(const Value &last) {
  MaybeValue scores = operandOf(last, "softmax.int");
  MaybeValue bias = operandOf(scores, "add.Tensor", 1), mask = operandOf(bias, "where.self");
  if (!mask || (*bias)->arguments[1].constant() != 0 ||
      (*bias)->arguments[2].constant() != -INFINITY)
    return std::nullopt;
  return call("softmax.int",
              {where(*mask, (*scores)->arguments[0], lowestOf(last.dtype())), last->arguments[1]});
}

} // namespace

Value asAttentionWeights(const Value &factor) {
  MaybeValue weights = operandOf(factor, "where.self", 2);
  if (!operandOf(weights, "softmax.int") || factor->arguments[1].constant() != 0 ||
      operandOf(factor->arguments[0].tensor, "isnan") != weights ||
      weights->shape() != factor.shape())
    return factor;
  return call("_safe_softmax", (*weights)->arguments);
}

Value recognized(const Value &last) {
  if (!isFloating(last.dtype()))
    return last;
  for (auto *match : {asLinear, asNorm, asGelu, asQuantizedProduct, asMaskedSoftmax})
    if (MaybeValue whole = match(last);
        whole && whole->shape() == last.shape() && whole->dtype() == last.dtype())
      return *whole;
  return last;
}

} // namespace pumice::onnx
