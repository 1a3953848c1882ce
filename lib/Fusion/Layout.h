// How loops and memory follow each other, so that neighbours in a kernel are neighbours in memory.
#pragma once

#include "Context.h"

namespace pumice::fusion {

/// Row-major, as the host has it.
std::vector<unsigned> hostOrder(const Shape &shape);

/// The order in which loops over `variables`, outermost first, walk the axes of `at`.
std::vector<unsigned> orderFollowing(const Index &at, const Shape &shape,
                                     const std::vector<Expr> &variables);

/// The axis along which four steps of `variable` from a multiple of four fill exactly one vector.
std::optional<unsigned> axisOfLanes(const Index &at, const Shape &shape, Expr variable);

/// The kernel's variables, from its outermost loop to its innermost.
std::vector<Expr> loopOrder(const Kernel &kernel);

/// The kernel that computes `id`, with its loops chosen, and the store that it would need. Only a
/// recurrence has its stores already.
std::pair<Kernel, Store> anchorKernel(const Context &context, ValueId id);

/// The kernel that applies the updates of the scatter `id` to its initial value.
Kernel scatterKernel(const Graph &graph, ValueId id);

/// The physical order in which `kernel` can make the store, one whole vector at a time.
std::optional<std::vector<unsigned>> orderIn(const Context &context, const Kernel &kernel,
                                             const Store &store);

/// The order in which the first product that reads `id` as its lhs would like it.
std::optional<std::vector<unsigned>> orderWantedOf(const Context &context, ValueId id);

} // namespace pumice::fusion
