// Finds the operators that an exporter wrote in pieces. Attention is found later, by its meaning.
#pragma once

#include "Writer/Aten.h"

namespace pumice::onnx {

/// If `last` completes a linear layer, a norm, a GELU or a masked softmax, the same value from that
/// one operator. Otherwise `last`. Pieces that nothing else reads are left dead.
Value recognized(const Value &last);

/// PyTorch's exporter gives zeros to a wholly masked query by replacing the NaNs of a softmax. If
/// the left `factor` of a product is that, gives the form that attention is recognised in.
Value asAttentionWeights(const Value &factor);

} // namespace pumice::onnx
