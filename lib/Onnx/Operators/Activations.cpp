#include "Operators/Activations.h"

#include "Operators/Patterns.h"
#include "Reader/Node.h"

namespace pumice::onnx {

Value hardSigmoid(const Value &x, double slope, double offset) {
  if (slope == 1.0F / 6 && offset == 0.5)
    return call("hardsigmoid", {x});
  return clamped(x * slope + offset, 0, 1);
}

namespace {

const Op kElu("Elu", [](Node &node) { return call("elu", {node[0], node.real("alpha", 1)}); });
const Op kCelu("Celu", [](Node &node) { return call("celu", {node[0], node.real("alpha", 1)}); });
const Op kSelu("Selu", [](Node &node) {
  bool isOld = node.opset() < 6;
  return call("elu", {node[0], node.real("alpha", isOld ? 1.6732 : 1.6732631921768188),
                      node.real("gamma", isOld ? 1.0507 : 1.0507010221481323)});
});
const Op kLeakyRelu("LeakyRelu", [](Node &node) {
  return call("leaky_relu", {node[0], node.real("alpha", 0.01)});
});
const Op kPRelu("PRelu", [](Node &node) {
  Value x = node[0], slope = node[1];
  if (node.opset() < 7 && slope.rank() == 1 && x.rank() > 1)
    slope = alignedAt(slope, 1, x.rank());
  return where(less(x, 0), x * slope, x);
});
const Op kThresholdedRelu("ThresholdedRelu", [](Node &node) {
  return where(less(node.real("alpha", 1), node[0]), node[0], 0);
});
const Op kHardSigmoid("HardSigmoid", [](Node &node) {
  return hardSigmoid(node[0], node.real("alpha", 0.2), node.real("beta", 0.5));
});
const Op kShrink("Shrink", [](Node &node) {
  Value x = node[0];
  double edge = node.real("lambd", 0.5), bias = node.real("bias", 0);
  return to(where(less(x, -edge), x + bias, where(less(edge, x), x - bias, 0)), x.dtype());
});
const Op kSoftsign("Softsign", [](Node &node) { return node[0] / (call("abs", {node[0]}) + 1); });
const Op kGelu("Gelu com.microsoft.Gelu", [](Node &node) {
  return call("gelu", {node[0], node.text("approximate", "none")});
});
const Op kBiasGelu({{"com.microsoft.BiasGelu", "none"}, {"com.microsoft.FastGelu", "tanh"}},
                   [](Node &node, const char *approximation) {
                     return call("gelu",
                                 {node.optional(1) ? node[0] + node[1] : node[0], approximation});
                   });
const Op kSwish("Swish com.microsoft.QuickGelu", [](Node &node) {
  double alpha = node.real("alpha", node.op() == "Swish" ? 1 : 1.702);
  return alpha == 1 ? call("silu", {node[0]}) : node[0] * call("sigmoid", {node[0] * alpha});
});

Value hardmax(const Value &x, int64_t axis) {
  return to(equal(positionsAlong(x, axis, DType::I64), call("argmax", {x, axis, true})), x.dtype());
}

/// Before opset 13, a row is all of the axes from `axis` on.
Value alongRows(Node &node, const char *op) {
  Value x = node[0], rows = x;
  int64_t axis = x.wrap(node.integer("axis", node.opset() < 13 ? 1 : -1));
  if (node.opset() < 13)
    rows = reshape(x, sizesBetween(x.shape(), 0, axis) +
                          Shape{product(sizesBetween(x.shape(), axis, x.rank()))});
  return reshape(node.op() == "Hardmax" ? hardmax(rows, axis) : recognized(call(op, {rows, axis})),
                 x.shape());
}
const Op kSoftmax({{"Softmax", "softmax.int"}, {"LogSoftmax", "log_softmax.int"}, {"Hardmax", ""}},
                  alongRows);

} // namespace
} // namespace pumice::onnx
