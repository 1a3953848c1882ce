// Diagonals and triangles of matrices.
#include "Common/Lowering.h"

namespace pumice::ops {
namespace {

/// One diagonal of the matrices that two axes of a shape span. Along it runs a new, last axis.
class Diagonal {
public:
  Diagonal(size_t rank, Expr offset, int64_t rowDim, int64_t columnDim)
      : row_(wrapAxis(rowDim, rank)), column_(wrapAxis(columnDim, rank)), offset_(offset) {
    require(row_ != column_, "dim1 and dim2 both name dimension ", row_);
  }

  Shape shapeIn(const Shape &matrices) const {
    return gathered(matrices,
                    max(min(matrices[row_] - firstRow(), matrices[column_] - firstColumn()), 0));
  }
  /// The least square matrices that hold a diagonal of this shape.
  Shape matricesAround(const Shape &diagonal) const {
    Expr side = diagonal.back() + firstRow() + firstColumn();
    return spread(diagonal, side, side);
  }
  Index inMatrices(const Index &at) const {
    return spread(at, at.back() + firstRow(), at.back() + firstColumn());
  }
  /// The element of `diagonal` that lies at `at` in the matrices, or else `elsewhere`.
  Scalar loadOr(const Tensor &diagonal, const Index &at, Scalar elsewhere) const {
    return select(holds(isEqual(at[column_] - at[row_], offset_)),
                  diagonal(gathered(at, at[row_] - firstRow())), elsewhere);
  }

private:
  Expr firstRow() const { return max(-offset_, 0); }
  Expr firstColumn() const { return max(offset_, 0); }
  Index gathered(const Index &index, Expr along) const {
    return joined(erased(erased(index, std::max(row_, column_)), std::min(row_, column_)), {along});
  }
  Index spread(const Index &index, Expr row, Expr column) const {
    Index others = erased(index, index.size() - 1);
    return row_ < column_ ? inserted(inserted(others, row_, row), column_, column)
                          : inserted(inserted(others, column_, column), row_, row);
  }

  size_t row_;
  size_t column_;
  Expr offset_;
};

Tensor takeDiagonal(Builder &b, const Tensor &self, Expr offset, int64_t dim1, int64_t dim2) {
  Diagonal diagonal(self.rank(), offset, dim1, dim2);
  return view(b, self, diagonal.shapeIn(self.shape()),
              [&](const Index &at) { return diagonal.inMatrices(at); });
}
const Op
    kDiagonal(withCopies({"diagonal(Tensor self, int offset=0, int dim1=0, int dim2=1) -> Tensor"}),
              viewing(ViewKind::Diagonal), {ranks("self", 2)}, takeDiagonal);
const Op
    kLastDiagonal("linalg_diagonal(Tensor A, *, int offset=0, int dim1=-2, int dim2=-1) -> Tensor",
                  viewing(ViewKind::Other), {ranks("A", 2)}, takeDiagonal);

Tensor embedDiagonal(Builder &b, const Tensor &self, Expr offset, int64_t dim1, int64_t dim2) {
  Diagonal diagonal(self.rank() + 1, offset, dim1, dim2);
  return b.map(diagonal.matricesAround(self.shape()), self.dtype(), [&](const Index &at) {
    return diagonal.loadOr(self, at, Scalar::integer(0, self.dtype()));
  });
}
const Op kDiagEmbed("diag_embed(Tensor self, int offset=0, int dim1=-2, int dim2=-1) -> Tensor",
                    kMovesElements, {ranks("self", 1)}, embedDiagonal);
const Op kDiag("diag(Tensor self, int diagonal=0) -> Tensor", kMovesElements, {ranks("self", 1, 2)},
               [](Builder &b, const Tensor &self, Expr offset) {
                 return (self.rank() == 1 ? embedDiagonal : takeDiagonal)(b, self, offset, 0, 1);
               });
const Op kDiagFlat("diagflat(Tensor self, int offset=0) -> Tensor", {},
                   [](Builder &b, const Tensor &self, Expr offset) {
                     return embedDiagonal(b, flatten(b, self), offset, 0, 1);
                   });

const Op kDiagonalScatter(
    "diagonal_scatter(Tensor self, Tensor src, int offset=0, int dim1=0, int dim2=1) -> Tensor",
    kMovesElements, {ranks("self", 2)},
    [](Builder &b, const Tensor &self, const Tensor &source, Expr offset, int64_t dim1,
       int64_t dim2) {
      Diagonal diagonal(self.rank(), offset, dim1, dim2);
      Tensor part = expand(b, convert(b, source, self.dtype()), diagonal.shapeIn(self.shape()));
      return b.map(self.shape(), self.dtype(),
                   [&](const Index &at) { return diagonal.loadOr(part, at, self(at)); });
    });

const Op kTrace("trace(Tensor self) -> Tensor", kIsLinear, {ranks("self", 2, 2)},
                [](Builder &b, const Tensor &self) {
                  return sumOver(b, takeDiagonal(b, self, 0, 0, 1), {}, false, {});
                });

/// `side` is 1 for the part above the diagonal, and -1 for that below it.
Op triangle(std::string_view name, int64_t side) {
  return {concat(name, "(Tensor self, SymInt diagonal=0) -> Tensor"),
          kMovesElements,
          {ranks("self", 2)},
          [=](Builder &b, const Tensor &self, Expr offset) {
            return b.map(self.shape(), self.dtype(), [&](const Index &at) {
              Expr above = at.back() - at[at.size() - 2] - offset;
              return select(holds(isAtMost(0, side * above)), self(at), 0);
            });
          }};
}
const Op kTriu = triangle("triu", 1);
const Op kTril = triangle("tril", -1);

Tensor blockDiagonal(Builder &b, const Tensors &tensors) {
  Tensors blocks = atLeast(b, tensors, 2);
  DType dtype = resultType({blocks.begin(), blocks.end()});
  Shape shape{0, 0};
  for (const Tensor &block : blocks)
    shape = {shape[0] + block.size(0), shape[1] + block.size(1)};
  return b.map(shape, dtype, [&](Index at) {
    Scalar element = Scalar::integer(0, dtype);
    for (const Tensor &block : blocks) {
      element = select(holds(isInside(at, block.shape())), cast(block(at), dtype), element);
      at = {at[0] - block.size(0), at[1] - block.size(1)};
    }
    return element;
  });
}
const Op kBlockDiag("block_diag(Tensor[] tensors) -> Tensor", {ranks("tensors", 0, 2)},
                    blockDiagonal);

} // namespace
} // namespace pumice::ops
