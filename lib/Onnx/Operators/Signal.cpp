// Fourier transforms. A signal's last axis holds its real part, and its imaginary one if it has
// one.
#include "Reader/Node.h"

namespace pumice::onnx {
namespace {

Values partsOf(const Value &signal) {
  int64_t count = constantOf(signal.size(-1), "the last size of its signal");
  expect(count == 1 || count == 2, "its signal has ", count, " parts");
  Values parts;
  for (int64_t part = 0; part < count; ++part)
    parts.push_back(pick(signal, -1, part));
  return parts;
}

Value fourier(const Values &parts, const Arg &length, int64_t axis, bool isInverse, bool isHalved) {
  Writer &writer = parts[0].writer();
  std::string op = concat("complex::fft_", isInverse ? "i" : "", isHalved ? "rfft" : "fft");
  return stack(writer.call(op, {parts, length, axis}, isInverse && isHalved ? 1 : 2), -1);
}

Value discreteTransform(Node &node) {
  int64_t axis = node.constants(2, "axis").value_or(Ints{node.opset() < 20 ? 1 : -2}).at(0);
  Arg length = node.optional(1) ? Arg(node.writer().read(node[1])) : Arg();
  return fourier(partsOf(node[0]), length, node[0].wrap(axis), node.flag("inverse"),
                 node.flag("onesided"));
}
const Op kDft("DFT", discreteTransform, "`axis` is a constant");

const Op kStft("STFT", [](Node &node) {
  Expr step = node.writer().read(node[1]);
  MaybeValue window = node.optional(2);
  Expr length = window ? window->size(0) : node.writer().read(node[3]);
  Values frames = node[0].rank() == 2 ? Values{node[0]} : partsOf(node[0]);
  for (Value &part : frames) {
    part = call("unfold", {part, 1, length, step});
    part = window ? part * window : part;
  }
  return fourier(frames, {}, 2, false, node.flag("onesided", true));
});

/// Triangles whose corners are whole bins, equally spaced in mels.
Value melWeights(Node &node) {
  Writer &writer = node.writer();
  Expr bands = writer.read(node[0]), length = writer.read(node[1]);
  // A corner is rounded down to a bin, so it needs more than single precision.
  auto wide = [&](size_t position) { return reshape(to(node[position], DType::F64), {}); };
  auto logarithm = [&](size_t position) { return call("log", {wide(position) / 700 + 1}); };
  Value steps =
      arange(writer, bands + 2, DType::F64) * ((logarithm(4) - logarithm(3)) / (bands + 2));
  Value hertz = (call("exp", {steps + logarithm(3)}) - 1) * 700;
  Value corners = to(call("floor", {hertz * (length + 1) / wide(2)}), DType::F32);
  Value low = narrow(corners, 0, 0, bands), centre = narrow(corners, 0, 1, bands);
  Value high = narrow(corners, 0, 2, bands);
  Value bins = unsqueeze(arange(writer, floorDiv(length, 2) + 1, DType::F32), 1);
  Value slope = where(less(bins, centre), (bins - low) / maximum(centre - low, 1),
                      (high - bins) / maximum(high - centre, 1));
  return to(where(equal(bins, centre), 1, maximum(slope, 0)),
            node.dtype("output_datatype", DType::F32));
}
const Op kMelWeightMatrix("MelWeightMatrix", melWeights);

} // namespace
} // namespace pumice::onnx
