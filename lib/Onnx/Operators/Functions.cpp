// Operators that the standard defines as functions of others, and that gain nothing from more.
#include "Reader/Node.h"

namespace pumice::onnx {
namespace {

const Op kByFunction("BlackmanWindow CausalConvWithState CenterCropPad HammingWindow HannWindow "
                     "LinearAttention MeanVarianceNormalization SoftmaxCrossEntropyLoss "
                     "ai.onnx.preview.FlexAttention",
                     [](Node &node) { return node.expandFunction(); });

} // namespace
} // namespace pumice::onnx
