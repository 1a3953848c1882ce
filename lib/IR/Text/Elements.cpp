// The elements of weights, as text.
#include "Elements.h"

#include "pumice/IR/Syntax.h"

#include "llvm/ADT/APFloat.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstring>

namespace pumice {
namespace {

constexpr int64_t kMostElementsShown = 64;

const llvm::fltSemantics &semanticsOf(DType dtype) {
  return dtype == DType::F16    ? llvm::APFloat::IEEEhalf()
         : dtype == DType::BF16 ? llvm::APFloat::BFloat()
         : dtype == DType::F32  ? llvm::APFloat::IEEEsingle()
                                : llvm::APFloat::IEEEdouble();
}

bool isSigned(DType dtype) { return isInteger(dtype) && dtype != DType::U8; }

std::string elementText(const std::byte *element, DType dtype) {
  uint64_t word = 0;
  std::memcpy(&word, element, byteSize(dtype));
  llvm::APInt bits(8 * byteSize(dtype), word);
  if (!isFloating(dtype))
    return isSigned(dtype) ? toString(bits.getSExtValue()) : toString(word);
  llvm::APFloat value(semanticsOf(dtype), bits);
  return dtype == DType::F64 ? toString(Expr::real(value.convertToDouble()))
                             : floatText(value.convertToFloat());
}

uint64_t readElement(Scanner &in, DType dtype) {
  size_t start = in.position();
  if (!isFloating(dtype)) {
    int64_t value = in.integer();
    unsigned width = dtype == DType::Bool ? 1 : 8 * byteSize(dtype);
    if (!(isSigned(dtype) ? llvm::isIntN(width, value) : llvm::isUIntN(width, value)))
      in.errorAt(start, concat("this does not fit in ", dtype));
    return value;
  }
  llvm::APFloat value(
      std::visit([](auto number) { return static_cast<double>(number); }, in.number()));
  bool inexact = false;
  value.convert(semanticsOf(dtype), llvm::APFloat::rmNearestTiesToEven, &inexact);
  return value.bitcastToAPInt().getZExtValue();
}

} // namespace

std::string floatText(float value) {
  std::array<char, 32> digits{};
  std::string text(digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

std::string elementsText(const TensorData &data, DType dtype, const Shape &shape,
                         const PrintOptions &options) {
  int64_t count = product(shape).constant().value_or(0);
  if (count != 0 && std::ranges::all_of(data.strides, [](int64_t stride) { return stride == 0; }))
    return elementText(data.bytes.data(), dtype);
  if (count > kMostElementsShown && !options.allWeights)
    return "omitted";
  std::vector<std::string> elements;
  for (int64_t position = 0; position < count; ++position) {
    int64_t offset = 0;
    int64_t rest = position;
    for (size_t axis = shape.size(); axis-- > 0; rest /= shape[axis]->number)
      offset += rest % shape[axis]->number * data.strides[axis];
    elements.push_back(elementText(&data.bytes[offset * byteSize(dtype)], dtype));
  }
  return concat("[", join(elements), "]");
}

TensorData SyntaxReader::elements(DType dtype, const Shape &shape) {
  size_t start = position();
  Interval count{1, 1};
  for (Expr size : shape) {
    if (!size.constant())
      error("a weight must have a fixed shape");
    count = count * size.range();
  }
  if (!(count * Interval{8, 8}).hasUpper())
    error("the weight has too many elements");
  if (isAt("omitted"))
    error("these elements were left out; print the text with --all-weights");

  auto bytes = std::make_shared<std::vector<std::byte>>();
  auto append = [&] {
    auto element = std::bit_cast<std::array<std::byte, 8>>(readElement(*this, dtype));
    bytes->insert(bytes->end(), element.begin(), element.begin() + byteSize(dtype));
  };
  std::vector<int64_t> strides(shape.size());
  if (!accept("[")) {
    append();
    return {bytes, *bytes, strides};
  }
  list("]", append);
  if (std::ssize(*bytes) != count.upper * byteSize(dtype))
    errorAt(start, concat("expected ", count.upper, " elements"));
  int64_t stride = 1;
  for (size_t axis = shape.size(); count.upper != 0 && axis-- > 0; stride *= shape[axis]->number)
    strides[axis] = stride;
  return {bytes, *bytes, strides};
}

} // namespace pumice
