// Operators that join tensors, or split one.
#include "Common/Lowering.h"

namespace pumice::ops {
namespace {

const Op kCat(spell({"cat", "concat", "concatenate"}, {"(Tensor[] tensors, int dim=0) -> Tensor"}),
              kMovesElements, {ranks("tensors", 1)}, cat);
const Op kStack("stack(Tensor[] tensors, int dim=0) -> Tensor", kMovesElements, {}, stack);
const Op kHStack("hstack(Tensor[] tensors) -> Tensor", kMovesElements, {},
                 [](Builder &b, const Tensors &parts) {
                   return cat(b, atLeast(b, parts, 1), parts.at(0).rank() < 2 ? 0 : 1);
                 });
const Op kVStack(spell({"vstack", "row_stack"}, {"(Tensor[] tensors) -> Tensor"}), kMovesElements,
                 {},
                 [](Builder &b, const Tensors &parts) { return cat(b, atLeast(b, parts, 2), 0); });
const Op kDStack("dstack(Tensor[] tensors) -> Tensor", kMovesElements, {},
                 [](Builder &b, const Tensors &parts) { return cat(b, atLeast(b, parts, 3), 2); });
const Op kColumnStack("column_stack(Tensor[] tensors) -> Tensor", {},
                      [](Builder &b, Tensors parts) {
                        for (Tensor &part : parts)
                          if (part.rank() < 2)
                            part = reshape(b, part, {part.numel(), 1});
                        return cat(b, parts, 1);
                      });

/// Pads each tensor to whole chunks along `dim`, and joins the chunks that have the same number.
Tensor joinChunks(Builder &b, Tensors parts, int64_t dim, int64_t chunks) {
  require(chunks > 0, "num_chunks is ", chunks);
  size_t axis = wrapAxis(dim, parts.at(0).rank());
  for (Tensor &part : parts) {
    Tensor padded = b.map(replaced(part.shape(), axis, roundUp(part.size(axis), chunks)),
                          part.dtype(), [&](const Index &at) { return part.loadOrZero(at); });
    part = reshape(b, padded, joined(axesOf(part.shape(), 0, axis), {chunks, -1}));
  }
  return cat(b, parts, -1);
}
const Op kChunkCat("_chunk_cat(Tensor[] tensors, int dim, int num_chunks) -> Tensor",
                   {ranks("tensors", 1)}, joinChunks);

Expr extentOf(const Tensor &self, int64_t dim) { return self.size(wrapAxis(dim, self.rank())); }

Tensors splitBySizes(Builder &b, const Tensor &self, const Shape &sizes, int64_t dim) {
  Tensors parts;
  Expr start = 0;
  for (Expr size : sizes) {
    parts.push_back(narrow(b, self, dim, start, size));
    start += size;
  }
  sameSize(b, start, extentOf(self, dim));
  return parts;
}
const Op kSplitWithSizes(
    withCopies({"split_with_sizes(Tensor self, SymInt[] split_sizes, int dim=0) -> Tensor[]"},
               {"unsafe_split_with_sizes(Tensor self, SymInt[] split_sizes, int dim=0) -> Tensor[]",
                "split.sizes(Tensor self, SymInt[] split_size, int dim=0) -> Tensor[]"}),
    viewing(ViewKind::Split), {ranks("self", 1)}, splitBySizes);

/// The graph fixes the number of parts, so calls that would give another number are refused.
Tensors splitEvenly(Builder &b, const Tensor &self, Expr size, int64_t dim, const Recorded &parts) {
  require(parts.count() > 0, "it has no results");
  Expr rest = extentOf(self, dim) - size * (parts.count() - 1);
  b.guard(either(isEqual(extentOf(self, dim), 0), both(isLess(0, rest), isAtMost(rest, size))),
          concat("the size ", extentOf(self, dim), " must split into ", parts.count(), " parts"));
  return splitBySizes(b, self, joined(Shape(parts.count() - 1, size), {rest}), dim);
}
const Op kSplit(
    withCopies({"split.Tensor(Tensor self, SymInt split_size, int dim=0) -> Tensor[]"},
               {"unsafe_split.Tensor(Tensor self, SymInt split_size, int dim=0) -> Tensor[]"}),
    viewing(ViewKind::Split), {ranks("self", 1)}, splitEvenly);
const Op
    kChunk(spell({"chunk", "unsafe_chunk"}, {"(Tensor self, int chunks, int dim=0) -> Tensor[]"}),
           viewing(ViewKind::Split), {ranks("self", 1)},
           [](Builder &b, const Tensor &self, int64_t chunks, int64_t dim, const Recorded &parts) {
             require(chunks > 0, "chunks is ", chunks);
             return splitEvenly(b, self, ceilDiv(extentOf(self, dim), chunks), dim, parts);
           });

const Op kUnbind(withCopies({"unbind.int(Tensor self, int dim=0) -> Tensor[]"}),
                 viewing(ViewKind::Unbind), {ranks("self", 1)},
                 [](Builder &b, const Tensor &self, int64_t dim, const Recorded &parts) {
                   sameSize(b, extentOf(self, dim), parts.count());
                   Tensors slices;
                   for (size_t position = 0; position < parts.count(); ++position)
                     slices.push_back(selectAt(b, self, dim, position));
                   return slices;
                 });

/// Where `cuts` is a number, that many parts of nearly equal size. Where it is a list, the parts
/// between its positions.
Tensors splitAt(Builder &b, const Tensor &self, const Argument &cuts, int64_t dim,
                const Recorded &parts) {
  Shape ends;
  Expr extent = extentOf(self, dim);
  const Tensor *given = cuts.tensor ? &*cuts.tensor : nullptr;
  if (cuts.kind == Argument::Kind::List) {
    ends = Parameter<Shape>::read(cuts);
  } else if (given != nullptr && given->rank() == 1) {
    for (size_t part = 1; part < parts.count(); ++part)
      ends.push_back(b.read((*given)({part - 1})));
  } else {
    sameSize(b, given != nullptr ? b.read((*given)({})) : Parameter<Expr>::read(cuts),
             parts.count());
    for (size_t part = 1; part < parts.count(); ++part)
      ends.push_back(floorDiv(extent, parts.count()) * part +
                     min(mod(extent, parts.count()), part));
  }
  Tensors slices;
  Expr start = 0;
  for (Expr end : joined(ends, {extent}))
    slices.push_back(slice(b, self, dim, std::exchange(start, end), end));
  return slices;
}
const Op kTensorSplit(
    spell({"tensor_split.tensor_indices_or_sections(Tensor self, Tensor tensor_indices_or_sections",
           "tensor_split.indices(Tensor self, SymInt[] indices",
           "tensor_split.sections(Tensor self, SymInt sections"},
          {", int dim=0) -> Tensor[]"}),
    viewing(ViewKind::Other),
    {ranks("self", 1), ranks("tensor_indices_or_sections", 0, 1),
     dtypes("tensor_indices_or_sections", {DType::I64})},
    splitAt);

Op splitAlong(std::string_view name, int64_t dim, size_t lowestRank) {
  return {spell({name}, {".array(Tensor self, int[] indices) -> Tensor[]",
                         ".int(Tensor self, int sections) -> Tensor[]"}),
          viewing(ViewKind::Other),
          {ranks("self", lowestRank)},
          [=](Builder &b, const Tensor &self, const Argument &cuts, const Recorded &parts) {
            return splitAt(b, self, cuts, self.rank() == 1 ? 0 : dim, parts);
          }};
}
const Op kHSplit = splitAlong("hsplit", 1, 1);
const Op kVSplit = splitAlong("vsplit", 0, 2);
const Op kDSplit = splitAlong("dsplit", 2, 3);

} // namespace
} // namespace pumice::ops
