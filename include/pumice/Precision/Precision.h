// Says what may be narrowed to halves, so that `--precision fp16` costs rounding and nothing else.
#pragma once

#include "pumice/IR/Graph.h"

#include <map>
#include <set>

namespace pumice {

inline constexpr double kLargestHalf = 65504;
/// Below this a half has fewer than its eleven bits.
inline constexpr double kSmallestNormalHalf = 0x1p-14;

struct Precisions {
  /// Values of float32 that are stored as halves, if they are stored.
  std::set<ValueId> halved;
  /// Products and attention whose operands a schedule may round to halves.
  std::set<ValueId> narrowsOperands;
  /// Why a value that would have been a half, or computed from halves, is not.
  std::map<ValueId, std::string> kept;
  /// The largest finite magnitude in each constant of float32 that kernels read.
  std::map<ValueId, double> largest;
  /// Blocks of control flow through which state reaches its next value.
  std::set<FunctionId> exactCallees;

  DType elementOf(const Graph &graph, ValueId id) const {
    return halved.contains(id) ? DType::F16 : graph[id].dtype;
  }
};

/// Runs after `prepareForFusion`. It rewrites the uses of weights that must be scaled to fit.
Precisions choosePrecision(Graph &graph, std::span<const SourceNode> nodes);

/// Whether rounding `body` to a half could turn a finite number into an infinity. `partials` are
/// the bodies that bound the kernel's partial results, where any does.
bool mayOverflowHalf(const Graph &graph, const Precisions &precisions, Scalar body,
                     std::span<const std::optional<Scalar>> partials = {});

} // namespace pumice
