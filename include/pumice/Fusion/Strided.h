// Operands that are plain matrices in memory, which workgroup-wide cooperative matrices load whole.
#pragma once

#include "pumice/Fusion/FusedGraph.h"

namespace pumice {

inline constexpr int64_t kHalvesPerWord = 8;

/// Halves in a buffer. Each line starts on a multiple of 16 bytes, and its steps are neighbours.
struct Strided {
  ValueId tensor;
  /// In elements: where the first line starts, which may use the batch's variables.
  Expr start;
  Expr pitch;
};

/// An operand of a product or of attention, as lines of steps.
struct MatrixOperand {
  /// "Lhs", "Rhs", "Query", "Key" or "Value".
  std::string name;
  Scalar body;
  LoopGroup lines;
  LoopGroup steps;
  /// Its vectors run along the lines, and not along the steps.
  bool across = false;
};
std::vector<MatrixOperand> matrixOperandsOf(const Kernel &kernel);

std::optional<Strided> asStrided(const Graph &graph, const FusedGraph &fused, const Kernel &kernel,
                                 const MatrixOperand &operand);

} // namespace pumice
