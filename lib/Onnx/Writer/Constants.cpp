// The tensors of the file, and tensors whose elements a translation needs as numbers.
#include "Writer/Aten.h"
#include "Writer/Elements.h"

#include <cstring>

namespace pumice::onnx {
namespace {

/// No list of sizes or axes is longer.
constexpr int64_t kLongestList = 1 << 16;

std::optional<std::vector<Expr>> knownElements(const Value &x) {
  if (!x->elements && x->stored && provably(isAtMost(x.numel(), kLongestList)))
    return decodeElements(*x->stored);
  return x->elements;
}

/// Exporters fold `arange` into a constant. As a range again, it indexes without a load or a check.
bool countsFromZero(const StoredTensor &stored) {
  size_t count = stored.bytes.size() / sizeof(int64_t);
  if (stored.type.dtype != DType::I64 || isSmall({count}))
    return false;
  for (size_t position = 0; position < count; ++position)
    if (std::memcmp(&stored.bytes[position * sizeof(int64_t)], &position, sizeof(int64_t)) != 0)
      return false;
  return true;
}

} // namespace

std::vector<Expr> readAll(const Value &x, int64_t most) {
  // Each element that is read costs a node.
  require(!provably(isLess(most, x.numel())), "it takes a list of ", x.numel(),
          " numbers, where at most ", most, " can be used");
  std::vector<Expr> numbers;
  if (std::optional<std::vector<Expr>> known = knownElements(x)) {
    for (Expr element : *known)
      numbers.push_back(roundedTo(x.dtype(), element));
    return numbers;
  }
  if (x->op == "reshape" && (*x->arguments[0].tensor)->op != "reshape")
    return readAll(*x->arguments[0].tensor, most);
  // A list may join sizes that are known with some that are not.
  if (x->op == "cat" && x.rank() == 1) {
    for (const Arg &part : x->arguments[0].items)
      numbers = numbers + readAll(to(*part.tensor, x.dtype()), most);
    return numbers;
  }
  int64_t count = constantOf(x.numel(), "the length of a list that it takes");
  if (count == 1)
    return {x.writer().read(x)};
  for (int64_t position = 0; position < count; ++position)
    numbers.push_back(x.writer().read(x.writer().remembered(
        concat("element ", position), x, [&] { return pick(reshape(x, {count}), 0, position); })));
  return numbers;
}

int64_t constantOf(Expr number, std::string_view what) {
  require(number.constant().has_value(), what, " must be the same at every call");
  return *number.constant();
}

Ints constantsOf(const std::vector<Expr> &numbers, std::string_view what) {
  Ints constants;
  for (Expr number : numbers)
    constants.push_back(constantOf(number, what));
  return constants;
}

Ints constantsOf(const Value &x, std::string_view what) {
  std::optional<std::vector<Expr>> known = knownElements(x);
  require(known.has_value(), what, " must be the same at every call; make that input a constant");
  return constantsOf(*known, what);
}

Value unpackBits(const Value &bytes, int64_t bits) {
  if (bits == 8)
    return bytes;
  Shape shape = bytes.shape();
  shape.back() *= 8 / bits;
  Value shifts = arange(bytes.writer(), 8 / bits, DType::U8) * bits;
  Value shifted = pointwise("bitwise_right_shift.Tensor", {unsqueeze(bytes, -1), shifts});
  return reshape(pointwise("bitwise_and.Tensor", {shifted, (1 << bits) - 1}), shape);
}

Value storedValue(Writer &writer, const std::string &name, const StoredTensor &stored) {
  Shape shape(stored.shape.begin(), stored.shape.end());
  if (countsFromZero(stored))
    return reshape(arange(writer, product(shape), DType::I64), shape);
  int bits = stored.type.packedBits;
  if (bits == 0)
    return writer.weight(name, stored);
  StoredTensor packed = stored;
  packed.type = {DType::U8};
  packed.shape = {static_cast<int64_t>(stored.bytes.size())};
  Value levels = unpackBits(writer.weight(name, packed), bits);
  levels = reshape(narrow(levels, 0, 0, product(shape)), shape);
  if (int sign = 1 << (bits - 1); stored.type.dtype == DType::I8)
    levels = to(pointwise("bitwise_xor.Tensor", {levels, sign}), DType::I8) - sign;
  levels->packedBits = bits;
  return levels;
}

} // namespace pumice::onnx
