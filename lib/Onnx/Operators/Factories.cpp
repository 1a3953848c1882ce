// Operators that make a tensor from numbers, from sizes, or at random.
#include "Reader/Node.h"

namespace pumice::onnx {
namespace {

Value constant(Node &node) {
  if (node.has("value"))
    return node.tensor("value");
  bool isReal = node.has("value_float") || node.has("value_floats");
  bool isList = node.has("value_floats") || node.has("value_ints");
  require(isReal || isList || node.has("value_int"), "its value is sparse, or is text");
  std::vector<Expr> elements;
  for (double real : node.reals(isList ? "value_floats" : "value_float"))
    elements.push_back(Expr::real(real));
  for (int64_t integer : node.integers(isList ? "value_ints" : "value_int"))
    elements.emplace_back(integer);
  expect(isList || elements.size() == 1, "its value has the wrong type");
  return node.writer().literal(
      {isReal ? DType::F32 : DType::I64, isList ? Shape{elements.size()} : Shape()}, elements);
}
const Op kConstant("Constant", constant, "Not sparse");

const Op kConstantOfShape("ConstantOfShape", [](Node &node) {
  Value value = node.has("value") ? node.tensor("value") : node.writer().scalar(DType::F32, 0);
  expect(value.only().has_value(), "its value must have one element");
  return full(node.writer(), node.numbers(0, "sizes").value_or(Shape()), value.dtype(),
              *value.only());
});

const Op kShape("Shape", [](Node &node) {
  Value sizes = call("_shape_as_tensor", {node[0]});
  if (!node.has("start") && !node.has("end"))
    return sizes;
  return slice(sizes, 0, node.integer("start", 0), node.integer("end", INT64_MAX));
});
const Op kSize("Size",
               [](Node &node) { return node.writer().scalar(DType::I64, node[0].numel()); });

Value range(Node &node) {
  Writer &writer = node.writer();
  DType dtype = node[0].dtype();
  Expr step = writer.read(node[2]);
  writer.guard(negation(isEqual(step, 0)), "its delta must not be 0");
  if (std::optional<Expr> start = node[0].only(); start && !start->isReal() && step.constant()) {
    Expr span = writer.read(node[1]) - *start;
    Expr count = max(span.isReal() ? Expr::apply(ExprKind::Ceil, {trueDiv(span, step)})
                                   : ceilDiv(span, step),
                     0);
    return writer.call("arange.start_step", {*start, *start + count * step, step, dtype});
  }
  Value start = reshape(widened(node[0]), {});
  Expr span = writer.read(widened(node[1]) - start);
  Expr count =
      isFloating(dtype) ? Expr::apply(ExprKind::Ceil, {trueDiv(span, step)}) : ceilDiv(span, step);
  return to(arange(writer, max(count, 0), start.dtype()) * step + start, dtype);
}
const Op kRange("Range", range);

const Op kEyeLike("EyeLike", [](Node &node) {
  Value x = node[0];
  return to(equal(positionsAlong(x, 0, DType::I64) + node.integer("k", 0),
                  positionsAlong(x, 1, DType::I64)),
            node.dtype("dtype", x.dtype()));
});

// A `seed` names a generator that the standard does not describe, so the program's seed holds.

Value drawn(Node &node, const char *op) {
  MaybeValue like = node.optional(0);
  Ints sizes = node.integers("shape");
  DType dtype = node.dtype("dtype", like ? like->dtype() : DType::F32);
  Value unit = node.writer().call(
      op, {like ? like->shape() : Shape(sizes.begin(), sizes.end()), computeType(dtype)});
  if (op == std::string_view("randn"))
    return to(unit * node.real("scale", 1) + node.real("mean", 0), dtype);
  return to(unit * (node.real("high", 1) - node.real("low", 0)) + node.real("low", 0), dtype);
}
const Op kRandom({{"RandomNormal", "randn"},
                  {"RandomNormalLike", "randn"},
                  {"RandomUniform", "rand"},
                  {"RandomUniformLike", "rand"}},
                 drawn);

Value uniformLike(const Value &x) { return x.writer().call("rand", {x.shape(), DType::F32}); }

const Op kBernoulli("Bernoulli", [](Node &node) {
  return to(less(uniformLike(node[0]), to(node[0], DType::F32)),
            node.dtype("dtype", node[0].dtype()));
});
const Op kMultinomial("Multinomial", [](Node &node) {
  Value chances = call("softmax.int", {widened(node[0]), 1});
  return to(call("multinomial", {chances, node.integer("sample_size", 1), true}),
            node.dtype("dtype", DType::I32));
});

Results dropout(Node &node) {
  Value x = node[0];
  if (!node.optional(2) || constantsOf(node[2], "training_mode").at(0) == 0)
    return {x, full(node.writer(), x.shape(), node.opset() < 10 ? x.dtype() : DType::Bool, 1)};
  Value ratio = node.optional(1) ? reshape(to(node[1], DType::F32), {})
                                 : node.writer().scalar(DType::F32, Expr::real(0.5));
  Value keeps = atMost(ratio, uniformLike(x));
  return {to(where(keeps, x / (1 - ratio), 0), x.dtype()), keeps};
}
const Op kDropout("Dropout", dropout, "`training_mode` is a constant");

} // namespace
} // namespace pumice::onnx
