// How loops and memory follow each other, so that neighbours in a kernel are neighbours in memory.
#pragma once

#include "Stages.h"

namespace pumice::planning {

/// Row-major, as the host has it.
std::vector<unsigned> hostOrder(const Shape &shape);

/// The order in which loops over `variables`, outermost first, walk the axes of `at`.
std::vector<unsigned> orderFollowing(const Index &at, const Shape &shape,
                                     const std::vector<Expr> &variables);

/// The axis along which four steps of `variable` from a multiple of four fill exactly one vector.
std::optional<unsigned> axisOfLanes(const Index &at, const Shape &shape, Expr variable);

/// The kernel's variables, from its outermost loop to its innermost.
std::vector<Expr> loopOrder(const Kernel &kernel);

/// The kernel that computes `id`, with its loops chosen but no stores yet.
Kernel anchorKernel(Planner &planner, ValueId id);

/// The kernel that applies the updates of the scatter `id` to its initial value.
Kernel scatterKernel(const Graph &graph, ValueId id);

/// The order in which the first product that reads `id` as its lhs would like it.
std::optional<std::vector<unsigned>> orderWantedOf(const Planner &planner, ValueId id);

} // namespace pumice::planning
