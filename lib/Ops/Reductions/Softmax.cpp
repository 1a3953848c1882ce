// Softmax and its logarithm.
#include "Common/Lowering.h"

namespace pumice::ops {
namespace {

std::vector<std::string> softmaxSchemas(std::initializer_list<std::string_view> names) {
  return spell(names, {"(Tensor self, int dim, ScalarType? dtype=None) -> Tensor"});
}

/// The operand as softmax sees it. Widening needs no map of its own.
Tensor logitsOf(Builder &b, const Tensor &self, DType dtype) {
  return computeType(self.dtype()) == dtype ? self : convert(b, self, dtype);
}

Op softmaxOp(std::initializer_list<std::string_view> names, bool zeroMaskedRows) {
  return {softmaxSchemas(names),
          {outputDTypes(0, kFloats)},
          [=](Builder &b, const Tensor &self, int64_t dim, std::optional<DType> requested) {
            DType dtype = requested.value_or(self.dtype());
            return softmax(b, logitsOf(b, self, dtype), dim, dtype, zeroMaskedRows);
          }};
}
const Op kSoftmax = softmaxOp({"softmax.int", "special_softmax"}, false);
const Op kSafeSoftmax = softmaxOp({"_safe_softmax"}, true);
const Op
    kLogSoftmax({"log_softmax.int(Tensor self, int dim, ScalarType? dtype=None) -> Tensor",
                 "special_log_softmax(Tensor self, int dim, *, ScalarType? dtype=None) -> Tensor"},
                {outputDTypes(0, kFloats)},
                [](Builder &b, const Tensor &self, int64_t dim, std::optional<DType> requested) {
                  DType dtype = requested.value_or(self.dtype());
                  return logSoftmax(b, logitsOf(b, self, dtype), dim, dtype);
                });

const Op kCoreSoftmax("_softmax(Tensor self, int dim, bool half_to_float) -> Tensor",
                      {dtypes("self", kFloats)},
                      [](Builder &b, const Tensor &self, int64_t dim, bool widens) {
                        return softmax(b, self, dim, widens ? DType::F32 : self.dtype(), false);
                      });
const Op kCoreLogSoftmax("_log_softmax(Tensor self, int dim, bool half_to_float) -> Tensor",
                         {dtypes("self", kFloats)},
                         [](Builder &b, const Tensor &self, int64_t dim, bool widens) {
                           return logSoftmax(b, self, dim, widens ? DType::F32 : self.dtype());
                         });

} // namespace
} // namespace pumice::ops
