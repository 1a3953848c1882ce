// Operators that reorder axes.
#include "Common/Lowering.h"

#include <algorithm>

namespace pumice::ops {
namespace {

const Op kPermute(withCopies({"permute(Tensor self, int[] dims) -> Tensor"}),
                  viewing(ViewKind::Permute), {}, permute);
const Op kTranspose(withCopies({"transpose.int(Tensor self, int dim0, int dim1) -> Tensor"},
                               {"swapdims(Tensor self, int dim0, int dim1) -> Tensor",
                                "swapaxes(Tensor self, int axis0, int axis1) -> Tensor"}),
                    viewing(ViewKind::SwapsAxes), {}, transpose);

Tensor reverseAxes(Builder &b, const Tensor &self) {
  Ints dims = firstAxes(self.rank());
  std::ranges::reverse(dims);
  return permute(b, self, dims);
}
const Op kReverseAxes("numpy_T(Tensor self) -> Tensor", viewing(ViewKind::SwapsAxes), {},
                      reverseAxes);
const Op kTransposeMatrix(withCopies({"t(Tensor self) -> Tensor"}), viewing(ViewKind::SwapsAxes),
                          {ranks("self", 0, 2)}, reverseAxes);

Tensor swapLastAxes(Builder &b, const Tensor &self) { return transpose(b, self, -2, -1); }
const Op kTransposeMatrices("mT(Tensor self) -> Tensor", viewing(ViewKind::SwapsAxes), {},
                            swapLastAxes);

constexpr OperatorTraits kIsAdjoint{.view = ViewKind::SwapsAxes, .parts = PartRule::Conjugates};
const Op kAdjointOfMatrix("matrix_H(Tensor self) -> Tensor", kIsAdjoint, {ranks("self", 0, 2)},
                          reverseAxes);
const Op kAdjoint(spell({"mH", "adjoint"}, {"(Tensor self) -> Tensor"}), kIsAdjoint, {},
                  swapLastAxes);

Tensor moveAxes(Builder &b, const Tensor &self, const Ints &sources, const Ints &destinations) {
  require(sources.size() == destinations.size(), "source and destination differ in length");
  if (self.rank() == 0)
    return self;
  Ints dims(self.rank(), -1);
  Ints others = firstAxes(self.rank());
  for (size_t i = 0; i < sources.size(); ++i) {
    auto source = static_cast<int64_t>(wrapAxis(sources[i], self.rank()));
    dims[wrapAxis(destinations[i], self.rank())] = source;
    std::erase(others, source);
  }
  size_t next = 0;
  for (int64_t &dim : dims)
    if (dim < 0)
      dim = others.at(next++);
  return permute(b, self, dims);
}
const Op kMoveDim(spell({"movedim", "moveaxis"},
                        {".intlist(Tensor self, int[] source, int[] destination) -> Tensor",
                         ".int(Tensor self, int source, int destination) -> Tensor"}),
                  viewing(ViewKind::Other), {}, moveAxes);

} // namespace
} // namespace pumice::ops
