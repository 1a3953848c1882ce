// Walks and rewrites of scalar bodies. All of them enter the sources of indirect indices.
#pragma once

#include "pumice/IR/Scalar.h"

#include <unordered_map>

namespace pumice {

/// Calls `visit` once on each distinct part, operands first.
void forEachPart(std::span<const Scalar> roots, const std::function<void(Scalar)> &visit);
inline void forEachPart(Scalar root, const std::function<void(Scalar)> &visit) {
  forEachPart(std::span(&root, 1), visit);
}

/// The distinct loads, in the order of first use.
std::vector<Scalar> loadsOf(std::span<const Scalar> roots);
inline std::vector<Scalar> loadsOf(Scalar root) { return loadsOf(std::span(&root, 1)); }

/// Rebuilds bodies from the leaves up, and remembers what it has done.
class Rewriter {
public:
  /// Sees each part after its operands were rebuilt, and returns it or a replacement.
  using ScalarRule = std::function<Scalar(Scalar)>;
  /// Sees each part of an index first; an answer is final.
  using ExprRule = std::function<std::optional<Expr>(Expr)>;

  explicit Rewriter(ScalarRule scalarRule, ExprRule exprRule = {})
      : scalarRule_(std::move(scalarRule)), exprRule_(std::move(exprRule)) {}
  /// Replaces every variable at once: the one with id `i` by `values[i]`.
  static Rewriter substituting(Index values);

  Scalar operator()(Scalar scalar);
  Expr operator()(Expr expr);
  Index operator()(const Index &index);

private:
  ScalarRule scalarRule_;
  ExprRule exprRule_;
  std::unordered_map<Scalar, Scalar> scalars_;
  std::unordered_map<Expr, Expr> exprs_;
};

inline Scalar substitute(Scalar body, Index values) {
  return Rewriter::substituting(std::move(values))(body);
}

/// Partial `n` becomes partial `n * stride + offset`.
Scalar renumberPartials(Scalar body, size_t stride, size_t offset);

} // namespace pumice
