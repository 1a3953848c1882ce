// What depends on the call is checked in the call, wherever a finite value is narrowed.
#include "Fit.h"

#include "pumice/Fusion/Strided.h"
#include "pumice/Support/Text.h"

#include <algorithm>

namespace pumice::fusion {
namespace {

constexpr size_t kMostNamedModules = 4;

/// For each Partial, a body that it cannot exceed in magnitude.
std::vector<std::optional<Scalar>> boundsOfPartials(const Kernel &kernel) {
  if (kernel.kind == KernelKind::Attention)
    return {kernel.get<prim::Attention>().value};
  std::vector<std::optional<Scalar>> bounds;
  for (const Reduction &reduction : kernel.reductions) {
    bool selects = reduction.combine == Combine::Max || reduction.combine == Combine::Min;
    bounds.push_back(selects ? std::optional(reduction.term) : std::nullopt);
  }
  return bounds;
}

void findCulprits(const Context &context, Kernel &kernel, std::vector<ValueId> &culprits) {
  auto mayOverflow = [&](Scalar body) {
    return mayOverflowHalf(context.graph, context.precisions, body, boundsOfPartials(kernel));
  };
  for (Store &store : kernel.stores) {
    store.mayOverflow =
        context.precisions.halved.contains(store.tensor) && mayOverflow(store.value);
    if (store.mayOverflow)
      culprits.push_back(store.tensor);
  }
  kernel.largeOperands.clear();
  for (const MatrixOperand &operand : matrixOperandsOf(kernel))
    if (kernel.halfOperands)
      kernel.largeOperands.push_back(operand.body);
  if (kernel.kind == KernelKind::Scatter && context.precisions.halved.contains(kernel.members[0]))
    kernel.largeOperands = {kernel.get<prim::Scatter>().update};
  std::erase_if(kernel.largeOperands, std::not_fn(mayOverflow));
  if (!kernel.largeOperands.empty())
    culprits.push_back(kernel.members[0]);
}

} // namespace

void watchHalves(const Context &context, PlacedKernel &placed) {
  std::vector<ValueId> culprits;
  findCulprits(context, placed.kernel, culprits);
  if (placed.fewRows)
    findCulprits(context, *placed.fewRows, culprits);
  placed.overflowMessage.clear();
  if (culprits.empty())
    return;

  std::vector<std::string> modules;
  bool isInRoot = false;
  for (ValueId id : culprits) {
    const Value &value = context.graph[id];
    std::span<const NodeId> sources = value.sources;
    for (NodeId node :
         value.is<prim::Contraction>() || sources.empty() ? sources : sources.last(1)) {
      const std::string &module = context.nodes[node].module;
      isInRoot = isInRoot || module.empty();
      if (!module.empty() && std::ranges::count(modules, module) == 0 &&
          modules.size() < kMostNamedModules)
        modules.push_back(module);
    }
  }
  std::string place =
      modules.empty() ? "" : concat(", in the module '", join(modules, "' or '"), "',");
  std::string flags =
      modules.empty() || isInRoot
          ? ""
          : concat("--fp32-module ", join(modules, " --fp32-module "), ", or with ");
  placed.overflowMessage = concat(
      "'", context.graph[culprits.back()].name, "'", place,
      " passed 65504, the most that a half holds. Keep it in fp32: lower with ", flags,
      "--calibration CALL.npz for a call like this one, which finds all such values, or with "
      "--precision fp32");
}

} // namespace pumice::fusion
