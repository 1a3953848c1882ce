// Stacks sequences of different lengths.
#include "Common/Lowering.h"

namespace pumice::ops {
namespace {

Tensor padSequences(Builder &b, const Tensors &sequences, bool batchFirst, Number padding,
                    const std::string &side) {
  require(side == "left" || side == "right", "padding_side is \"", side, "\"");
  Shape shape = sequences.at(0).shape();
  DType dtype = sequences[0].dtype();
  for (const Tensor &sequence : sequences)
    shape[0] = max(shape[0], sequence.size(0));
  Tensors padded;
  for (const Tensor &sequence : sequences) {
    Expr length = sequence.size(0);
    Tensor whole = expand(b, sequence, replaced(shape, 0, length));
    padded.push_back(b.map(shape, dtype, [&](Index at) {
      if (side == "left")
        at[0] += length - shape[0];
      return select(holds(isWithin(at[0], length)), cast(whole(at), dtype),
                    cast(padding.as(dtype), dtype));
    }));
  }
  return stack(b, padded, batchFirst ? 0 : 1);
}
const Op kPadSequences("pad_sequence(Tensor[] sequences, bool batch_first=False, "
                       "float padding_value=0., str padding_side=\"right\") -> Tensor",
                       {ranks("sequences", 1)}, padSequences);

} // namespace
} // namespace pumice::ops
