#include "Strided.h"

#include <algorithm>

#include "pumice/IR/Rewrite.h"
#include "pumice/Symbolic/Analysis.h"

#include <ranges>

namespace pumice::codegen {
namespace {

constexpr int64_t kHalvesPerWord = 8;

/// If `address` walks `group` evenly: takes its terms out, and returns the stride.
std::optional<Expr> takeStride(Expr &address, const LoopGroup &group) {
  std::vector<IndexTerm> terms = splitByVariables(address);
  std::optional<Expr> stride;
  Expr positions = 1;
  for (Expr variable : std::views::reverse(group.variables)) {
    auto term = std::ranges::find(terms, variable, &IndexTerm::varying);
    if (term == terms.end() || (stride && term->factor != *stride * positions))
      return std::nullopt;
    stride = stride.value_or(term->factor);
    positions *= variable->operands[0];
    address = address - variable * term->factor;
    if (address.uses(variable->number))
      return std::nullopt;
  }
  return positions == group.count() ? stride : std::nullopt;
}

} // namespace

std::optional<Strided> asStrided(const ShaderWriter &writer, const Kernel &kernel, Scalar body,
                                 const LoopGroup &lines, const LoopGroup &steps) {
  if (body.op() != ScalarOp::Load || body->zeroOutside || writer.isWindowed())
    return std::nullopt;
  const Storage &storage = writer.storageOf(body->tensor);
  if (storage.texture || storage.element != DType::F16 || storage.order.empty())
    return std::nullopt;
  Shape shape = vectorShape(storage, writer.graph()[body->tensor].shape);
  shape.back() *= kLanes;
  Index at;
  for (unsigned axis : storage.order)
    at.push_back(body->index[axis]);

  Expr start = recombine(linearize(at, shape));
  std::optional<Expr> step = takeStride(start, steps), pitch = takeStride(start, lines);
  if (step != 1 || !pitch || start->hasIndirect || !provablyDivisible(start, kHalvesPerWord) ||
      !provablyDivisible(*pitch, kHalvesPerWord) || !provablyNonNegative(*pitch - steps.count()) ||
      std::ranges::any_of(kernel.inner.variables,
                          [&](Expr variable) { return start.uses(variable->number); }))
    return std::nullopt;
  return Strided{body->tensor, start, *pitch};
}

void addStridedOperand(ShaderWriter &writer, const Kernel &kernel, const std::string &name,
                       const Strided &operand) {
  auto [words, displacement] = writer.words(operand.tensor, 2 * kHalvesPerWord);
  writer.define(name + "_WORDS", words);
  // Spelled as a multiple, so that the driver sees the alignment.
  writer.define(name + "_PITCH", concat("(", writer.size(floorDiv(operand.pitch, kHalvesPerWord)),
                                        " * ", kHalvesPerWord, ")"));
  Block block(writer);
  Point batch = Point(kernel).moved(kernel.batch, block.variable("batch", kernel.batch.count()));
  Expr start = floorDiv(Rewriter::substituting(batch.values)(operand.start), kHalvesPerWord);
  block.line(concat("return ", displacement, block.index(start), ";"));
  block.finish(concat("int ", name, "_START(int batch)"));
}

} // namespace pumice::codegen
