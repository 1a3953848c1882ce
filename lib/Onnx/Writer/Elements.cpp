#include "Writer/Elements.h"

#include "Limits.h"

#include <cmath>
#include <cstring>
#include <llvm/ADT/APFloat.h>

namespace pumice::onnx {
namespace {

const llvm::fltSemantics &semanticsOf(DType dtype) {
  if (dtype == DType::F16 || dtype == DType::BF16)
    return dtype == DType::F16 ? llvm::APFloat::IEEEhalf() : llvm::APFloat::BFloat();
  return dtype == DType::F32 ? llvm::APFloat::IEEEsingle() : llvm::APFloat::IEEEdouble();
}

llvm::APFloat narrowedFloat(double value, DType dtype) {
  llvm::APFloat number(value);
  bool losesBits = false;
  number.convert(semanticsOf(dtype), llvm::APFloat::rmNearestTiesToEven, &losesBits);
  return number;
}

bool scalesByPowerOfTwo(Expr real) {
  if (real.kind() != ExprKind::RealMul && real.kind() != ExprKind::RealDiv)
    return false;
  int exponent = 0;
  return std::frexp(real->operands[1].realConstant().value_or(0), &exponent) == 0.5;
}

} // namespace

bool isSmall(const Shape &shape) {
  return std::ranges::all_of(shape, [](Expr size) { return size.constant().has_value(); }) &&
         std::cmp_less_equal(product(shape).range().upper, 2 * kMaxModelRank);
}

Interval rangeOf(DType dtype) {
  if (dtype == DType::Bool || dtype == DType::I64)
    return dtype == DType::Bool ? Interval{0, 1} : Interval();
  int64_t count = int64_t{1} << (8 * byteSize(dtype));
  return dtype == DType::U8 ? Interval{0, count - 1} : Interval{-count / 2, count / 2 - 1};
}

Expr asElement(Expr value, DType dtype) {
  std::optional<double> constant = isFloating(dtype) ? toReal(value).realConstant() : std::nullopt;
  if (!constant)
    return value;
  double held = narrowedFloat(*constant, dtype).convertToDouble();
  bool isWhole = held == std::trunc(held) && std::abs(held) <= 0x1p24;
  return isWhole && (held != 0 || !std::signbit(held)) ? Expr(static_cast<int64_t>(held))
                                                       : Expr::real(held);
}

Expr roundedTo(DType dtype, Expr element) {
  if (dtype != DType::F32 || !element.isReal() || element->operands.empty() ||
      scalesByPowerOfTwo(element))
    return element;
  // Veltkamp's splitting leaves the leading 24 bits of a double, rounded to nearest.
  Expr spread = element * Expr::real(0x1p29 + 1);
  return spread - (spread - element);
}

std::vector<Expr> decodeElements(const StoredTensor &stored) {
  DType dtype = stored.type.dtype;
  auto width = static_cast<unsigned>(byteSize(dtype));
  std::vector<Expr> elements;
  for (size_t offset = 0; offset < stored.bytes.size(); offset += width) {
    uint64_t word = 0;
    std::memcpy(&word, &stored.bytes[offset], width);
    llvm::APInt bits(8 * width, word);
    if (isFloating(dtype))
      elements.push_back(
          asElement(Expr::real(llvm::APFloat(semanticsOf(dtype), bits).convertToDouble()), dtype));
    else if (dtype == DType::Bool)
      elements.emplace_back(word != 0);
    else
      elements.emplace_back(rangeOf(dtype).lower < 0 ? bits.getSExtValue() : word);
  }
  return elements;
}

StoredTensor encodeElements(const Value &value) {
  auto bytes = std::make_shared<std::vector<std::byte>>();
  for (Expr element : value->elements.value()) {
    uint64_t word = isFloating(value.dtype())
                        ? narrowedFloat(toReal(element).realConstant().value(), value.dtype())
                              .bitcastToAPInt()
                              .getZExtValue()
                        : element.constant().value();
    std::span<const std::byte> whole = std::as_bytes(std::span(&word, 1));
    bytes->insert(bytes->end(), whole.begin(), whole.begin() + byteSize(value.dtype()));
  }
  StoredTensor stored{.type = {value.dtype()}, .owner = bytes, .bytes = *bytes};
  for (Expr size : value.shape())
    stored.shape.push_back(size.constant().value());
  return stored;
}

} // namespace pumice::onnx
