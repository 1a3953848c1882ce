// uint16, uint32 and float8, whose bits lie in an integer of the same width.
#include "Common/Lowering.h"
#include "Common/SmallFloats.h"
#include "Lower/Implied.h"
#include "pumice/IR/Encoding.h"

namespace pumice::ops {

static SmallFloat formatOf(Encoding encoding) {
  using enum SmallFloat::Specials;
  // clang-format off
  switch (encoding) {
  case Encoding::F8E4M3FN:   return {4, 3, 7, LargestIsNan};
  case Encoding::F8E5M2:     return {5, 2, 15, AsInIeee};
  case Encoding::F8E4M3FNUZ: return {4, 3, 8, NegativeZeroIsNan};
  case Encoding::F8E5M2FNUZ: return {5, 2, 16, NegativeZeroIsNan};
  default: fail(ErrorKind::BadInput, "there is no encoding ", static_cast<int>(encoding));
  }
  // clang-format on
}

std::optional<Tensor> applyEncoding(Builder &b, std::string_view op,
                                    const std::vector<Argument> &passed) {
  bool decodes = op == "pumice.decode";
  if (!decodes && op != "pumice.encode")
    return std::nullopt;
  Tensor self = Parameter<Tensor>::read(passed.at(0));
  auto encoding = static_cast<Encoding>(Parameter<int64_t>::read(passed.at(1)));
  if (encoding == Encoding::U16 || encoding == Encoding::U32) {
    bool isShort = encoding == Encoding::U16;
    if (!decodes)
      return convert(b, self, isShort ? DType::I16 : DType::I32);
    return mapElements(b, self, isShort ? DType::I32 : DType::I64,
                       [&](Scalar bits) { return bits & (isShort ? UINT16_MAX : UINT32_MAX); });
  }
  SmallFloat format = formatOf(encoding);
  return b.map(self.shape(), decodes ? DType::F32 : DType::U8, [&](const Index &at) {
    return decodes ? format.decode(self(at)) : format.encode(self(at));
  });
}

} // namespace pumice::ops
