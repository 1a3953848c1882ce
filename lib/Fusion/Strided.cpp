#include "pumice/Fusion/Strided.h"

#include "pumice/Symbolic/Analysis.h"

#include <algorithm>
#include <ranges>

namespace pumice {
namespace {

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

std::vector<MatrixOperand> matrixOperandsOf(const Kernel &kernel) {
  if (const auto *sum = std::get_if<prim::Contraction>(&kernel.anchor))
    return {{"Lhs", sum->lhs, kernel.rows, kernel.inner, kernel.rows.vectorized},
            {"Rhs", sum->rhs, kernel.columns, kernel.inner, kernel.rhsAlongColumns}};
  const auto *attention = std::get_if<prim::Attention>(&kernel.anchor);
  if (!attention)
    return {};
  LoopGroup keys{{kernel.inner.variables[0]}}, depths{{kernel.inner.variables[1]}, true};
  return {{"Query", attention->query, kernel.rows, depths},
          {"Key", attention->key, keys, depths},
          {"Value", attention->value, keys, kernel.columns}};
}

std::optional<Strided> asStrided(const Graph &graph, const FusedGraph &fused, const Kernel &kernel,
                                 const MatrixOperand &operand) {
  const auto &[name, body, lines, steps, across] = operand;
  if (body.op() != ScalarOp::Load || body->zeroOutside)
    return std::nullopt;
  const Storage &storage = fused.tensors.at(body->tensor);
  if (storage.texture || storage.element != DType::F16 || storage.order.empty())
    return std::nullopt;
  Shape shape = vectorShape(storage, graph[body->tensor].shape);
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

} // namespace pumice
