// Matrix products and convolutions.
#include "Operators/Products.h"

#include "Operators/Activations.h"
#include "Operators/Patterns.h"
#include "Operators/Windows.h"

namespace pumice::onnx {
namespace {

Windows windowsOfWeight(Node &node, const Value &x, const Value &weight) {
  expect(x.rank() == weight.rank(), "its input has rank ", x.rank(), " and its weight rank ",
         weight.rank());
  node.ignore("kernel_shape");
  return {node, sizesBetween(weight.shape(), 2, weight.rank())};
}

/// ATen pads both ends alike. Takes that much from the padding of `windows`, and gives it.
Shape takeEvenPadding(Windows &windows) {
  Shape even;
  for (size_t axis = 0; axis < windows.count(); ++axis) {
    even.push_back(
        std::max<int64_t>(min(windows.before[axis], windows.after[axis]).range().lower, 0));
    windows.before[axis] += -even.back();
    windows.after[axis] += -even.back();
  }
  return even;
}

} // namespace

Value convolve(Node &node, const Value &x, const Value &weight, const MaybeValue &bias) {
  Windows windows = windowsOfWeight(node, x, weight);
  windows.padAutomatically(node, x);
  Shape even = takeEvenPadding(windows);
  return call("convolution",
              {pad(x, windows.before, windows.after), weight, bias, windows.strides, even,
               windows.dilations, false, Shape(windows.count(), 0), node.integer("group", 1)});
}

namespace {

const Op kConv(
    "Conv", [](Node &node) { return convolve(node, node[0], node[1], node.optional(2)); },
    "1 to 3 spatial axes");

/// Its padding crops the result. An output that is larger than the whole result grows at the end.
Value convolveTransposed(Node &node) {
  Value x = node[0];
  Windows windows = windowsOfWeight(node, x, node[1]);
  Ints given = node.integers("output_padding", Ints(windows.count(), 0));
  Shape added(given.begin(), given.end());
  Ints wanted = node.integers("output_shape");
  std::string mode = node.text("auto_pad", "NOTSET");
  for (size_t axis = 0; axis < windows.count(); ++axis) {
    Expr size = x.size(windows.axisOf(axis)), stride = windows.strides[axis];
    Expr whole = (size - 1) * stride + windows.reach(axis) + added.at(axis);
    if (!wanted.empty()) {
      Expr excess = whole - wanted.at(wanted.size() - windows.count() + axis);
      windows.sharePadding(axis, max(excess, 0), mode);
      added[axis] += max(-excess, 0);
    } else if (mode != "NOTSET" && !mode.empty()) {
      windows.sharePadding(axis, mode == "VALID" ? 0 : max(whole - size * stride, 0), mode);
    }
  }
  Shape even = takeEvenPadding(windows);
  Value result = call("convolution", {x, node[1], node.optional(2), windows.strides, even,
                                      windows.dilations, true, added, node.integer("group", 1)});
  for (Shape *end : {&windows.before, &windows.after})
    for (Expr &amount : *end)
      amount = -amount;
  return pad(result, windows.before, windows.after);
}
const Op kConvTranspose("ConvTranspose", convolveTransposed, "1 to 3 spatial axes");

const Op kMatMul("MatMul", [](Node &node) { return matmul(asAttentionWeights(node[0]), node[1]); });

Value gemm(Node &node) {
  Value a = node.flag("transA") ? transpose(node[0], 0, 1) : node[0];
  Value b = node.flag("transB") ? transpose(node[1], 0, 1) : node[1];
  double alpha = node.real("alpha", 1), beta = node.real("beta", 1);
  MaybeValue addend = beta == 0 ? std::nullopt : node.optional(2);
  if (!isFloating(a.dtype())) {
    require(alpha == 1 && beta == 1, "it scales integers by ", alpha, " and ", beta);
    return addend ? matmul(a, b) + addend : matmul(a, b);
  }
  if (!addend)
    return alpha == 1 ? matmul(a, b) : matmul(a, b) * alpha;
  return call("addmm", {addend, a, b, beta == 1 ? Arg() : beta, alpha == 1 ? Arg() : alpha});
}
const Op kGemm("Gemm", gemm, "For integers, `alpha` and `beta` are 1");

const Op kDet("Det", [](Node &node) { return call("linalg_det", {node[0]}); });

const Op kEinsum("Einsum", [](Node &node) {
  std::string equation = node.text("equation");
  std::erase(equation, ' ');
  return to(call("einsum", {equation, node.inputsFrom(0)}), node[0].dtype());
});

const Op kFusedMatMul("com.microsoft.FusedMatMul", [](Node &node) {
  auto operand = [&](size_t position, const char *batch, const char *matrix) {
    Value x = node.flag(batch) ? moveAxis(node[position], 0, -2) : node[position];
    return node.flag(matrix) && x.rank() > 1 ? transpose(x, -1, -2) : x;
  };
  return matmul(operand(0, "transBatchA", "transA"), operand(1, "transBatchB", "transB")) *
         node.real("alpha", 1);
});

Value fusedActivation(const Value &x, const std::string &name, const std::vector<double> &numbers) {
  if (name == "Relu" || name == "Tanh" || name == "Sigmoid")
    return call(name == "Relu" ? "relu" : (name == "Tanh" ? "tanh" : "sigmoid"), {x});
  if (name == "LeakyRelu")
    return call("leaky_relu", {x, numbers.at(0)});
  if (name == "Clip")
    return clamped(x, numbers.at(0), numbers.at(1));
  require(name == "HardSigmoid", "its activation is '", name, "'");
  return hardSigmoid(x, numbers.at(0), numbers.at(1));
}
const Op kFusedConv("com.microsoft.FusedConv", [](Node &node) {
  Value x = convolve(node, node[0], node[1], node.optional(2));
  return fusedActivation(node.optional(3) ? x + node[3] : x, node.text("activation"),
                         node.reals("activation_params"));
});
const Op kFusedGemm("com.microsoft.FusedGemm", [](Node &node) {
  return fusedActivation(gemm(node), node.text("activation"),
                         {node.real("activation_alpha", 0), node.real("activation_beta", 0)});
});

} // namespace
} // namespace pumice::onnx
