// Hides operands from a driver that would fold a product or quotient with a zero, whatever the
// other operand is. Mesa turns x * float(mask) into mask ? x : 0, which loses an infinity or a NaN.
#include "Block.h"

#include <algorithm>

namespace pumice::codegen {

bool Block::isForeseeable(Scalar scalar) {
  if (auto known = foreseeable_.find(scalar); known != foreseeable_.end())
    return known->second;
  auto decide = [&] {
    if (scalar.type() == DType::Bool)
      return true;
    if (scalar.op() == ScalarOp::Load)
      return scalar->zeroOutside;
    // A position is known once its loop is unrolled.
    if (scalar.op() == ScalarOp::Symbolic)
      return !scalar->index[0].isUniform();
    // Integers cancel in more ways than can be listed.
    if (scalar.type() != DType::F32)
      return true;
    if (scalar.op() == ScalarOp::Select)
      return isForeseeable(scalar.operand(1)) || isForeseeable(scalar.operand(2));
    return scalar.op() != ScalarOp::Partial &&
           std::ranges::all_of(scalar->operands, [&](Scalar part) { return isForeseeable(part); });
  };
  bool answer = decide();
  foreseeable_.emplace(scalar, answer);
  return answer;
}

std::string Block::unforeseen(Scalar scalar) {
  if (scalar.type() != DType::F32 || scalar.constant().value_or(0) != 0 || !isForeseeable(scalar))
    return value(scalar);
  return let("float", concat("hidden(floatBitsToUint(", value(scalar), "))"));
}

std::string Block::factor(Scalar scalar) {
  return writer_.keepsInfinities() ? value(scalar) : unforeseen(scalar);
}

std::string Block::operandOf(ScalarOp op, Scalar operand) {
  // Mesa folds a quotient even in a shader that asks to keep infinities.
  if (op == ScalarOp::Div)
    return unforeseen(operand);
  return op == ScalarOp::Mul ? factor(operand) : value(operand);
}

} // namespace pumice::codegen
