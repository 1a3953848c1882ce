// Copies and conversions. Values are immutable, so a copy that keeps the dtype is its operand.
#include "Common/Lowering.h"
#include "Common/SmallFloats.h"
#include "Elementwise/Families.h"

namespace pumice::ops {
namespace {

Tensor itself(Builder &, const Tensor &self) { return self; }
const Op kAlias(withCopies({"alias(Tensor self) -> Tensor", "detach(Tensor self) -> Tensor",
                            "lift_fresh(Tensor self) -> Tensor"},
                           {"positive(Tensor self) -> Tensor", "data(Tensor self) -> Tensor",
                            "resolve_conj(Tensor self) -> Tensor",
                            "resolve_neg(Tensor self) -> Tensor"}),
                viewing(ViewKind::Identity), {}, itself);
const Op kClone({"clone(Tensor self, *, MemoryFormat? memory_format=None) -> Tensor",
                 "prims::copy_strided(Tensor a, SymInt[] stride) -> Tensor"},
                kMovesElements, {}, itself);
const Op kContiguous(
    "contiguous(Tensor self, *, MemoryFormat memory_format=contiguous_format) -> Tensor",
    kCopiesIfItMust, {}, itself);

// Complex tensors have their own definitions of these.
const Op kViewOfReals(unarySchemas({"real", "conj"}), {.view = ViewKind::Identity}, {}, itself);
const Op kConjugateOfReals("conj_physical(Tensor self) -> Tensor", {}, itself);

const Op kNegatedView("_neg_view(Tensor self) -> Tensor",
                      {.view = ViewKind::Negated, .parts = PartRule::Linear},
                      {dtypes("self", kNumbers)}, [](Builder &b, const Tensor &self) {
                        return mapElements(b, self, self.dtype(), [](Scalar x) { return -x; });
                      });

const Op kTo(
    {"_to_copy(Tensor self, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, "
     "bool? pin_memory=None, bool non_blocking=False, MemoryFormat? memory_format=None) -> Tensor",
     "to.dtype_layout(Tensor self, *, ScalarType? dtype=None, Layout? layout=None, "
     "Device? device=None, bool? pin_memory=None, bool non_blocking=False, bool copy=False, "
     "MemoryFormat? memory_format=None) -> Tensor",
     "to.dtype(Tensor self, ScalarType dtype, bool non_blocking=False, bool copy=False, "
     "MemoryFormat? memory_format=None) -> Tensor",
     "to.device(Tensor self, Device device, ScalarType dtype, bool non_blocking=False, "
     "bool copy=False, MemoryFormat? memory_format=None) -> Tensor",
     "prims::convert_element_type(Tensor a, ScalarType dtype) -> Tensor"},
    {}, [](Builder &b, const Tensor &self, std::optional<DType> dtype) {
      return convert(b, self, dtype.value_or(self.dtype()));
    });
const Op kTypeAs({"type_as(Tensor self, Tensor other) -> Tensor",
                  "to.other(Tensor self, Tensor other, bool non_blocking=False, bool copy=False, "
                  "MemoryFormat? memory_format=None) -> Tensor"},
                 {}, [](Builder &b, const Tensor &self, const Tensor &other) {
                   return convert(b, self, other.dtype());
                 });

Tensor overwriteAll(Builder &b, const Tensor &self, const Operand &source) {
  return expand(b, toTensor(b, source, self.dtype()), self.shape());
}
const Op kCopy("copy(Tensor self, Tensor src, bool non_blocking=False) -> Tensor", kMovesElements,
               {}, overwriteAll);
const Op kFill({"fill.Tensor(Tensor self, Tensor value) -> Tensor",
                "fill.Scalar(Tensor self, Scalar value) -> Tensor"},
               kIsLinear, {}, overwriteAll);

/// The bits of an element, in the low end of an integer.
Scalar bitsOf(Scalar element, DType dtype) {
  if (!isFloating(dtype))
    return element;
  if (dtype == DType::F16)
    return kHalfFormat.encode(element);
  return dtype == DType::BF16 ? bitcast(element) >> 16 : bitcast(element);
}

Scalar elementFrom(Scalar bits, DType dtype) {
  if (!isFloating(dtype))
    return dtype == DType::Bool ? bits & 0xff : bits;
  Scalar word = cast(bits, dtype == DType::F64 ? DType::I64 : DType::I32);
  if (dtype == DType::F16)
    return kHalfFormat.decode(word);
  return bitcast(dtype == DType::BF16 ? word << 16 : word);
}

/// Elements of other widths split or join along the last axis, with the low bytes first.
Tensor reinterpret(Builder &b, const Tensor &self, DType dtype) {
  if (dtype == self.dtype())
    return self;
  int64_t from = 8 * byteSize(self.dtype());
  int64_t to = 8 * byteSize(dtype);
  DType wide = std::max(from, to) == 64 ? DType::I64 : DType::I32;
  auto bitsAt = [&](const Index &at) { return cast(bitsOf(self(at), self.dtype()), wide); };
  if (from == to)
    return b.map(self.shape(), dtype,
                 [&](const Index &at) { return elementFrom(bitsAt(at), dtype); });

  require(self.rank() > 0, "a tensor of rank 0 cannot change the width of its element");
  size_t last = self.rank() - 1;
  b.guard(isEqual(mod(self.size(last) * from, to), 0), "the last axis must hold whole elements");
  Shape shape = replaced(self.shape(), last, floorDiv(self.size(last) * from, to));
  return b.map(shape, dtype, [&](const Index &at) {
    Expr offset = at[last] * to;
    if (to < from) {
      Scalar word = bitsAt(replaced(at, last, floorDiv(offset, from)));
      return elementFrom(word >> Scalar::of(mod(offset, from), wide), dtype);
    }
    Scalar word = Scalar::integer(0, wide);
    for (int64_t bit = 0; bit < to; bit += from) {
      Scalar part = bitsAt(replaced(at, last, floorDiv(offset + bit, from)));
      word = word | ((part & ((int64_t{1} << from) - 1)) << bit);
    }
    return elementFrom(word, dtype);
  });
}
const Op kViewAsDType(withCopies({"view.dtype(Tensor self, ScalarType dtype) -> Tensor"}),
                      {.view = ViewKind::Bitcast}, {}, reinterpret);

} // namespace
} // namespace pumice::ops
