#include "Archive/Survivors.h"

#include <algorithm>
#include <ranges>

namespace pumice {
namespace {

/// The node that gives the first argument of `node`, if it calls `op`.
const ModelNode *firstOperandFrom(std::string_view op, const ModelNode *node,
                                  std::span<const ModelNode> earlier) {
  const ValueRef *operand =
      node && !node->arguments.empty() ? node->arguments[0].value.as<ValueRef>() : nullptr;
  if (!operand)
    return nullptr;
  for (const ModelNode &candidate : std::views::reverse(earlier))
    if (std::ranges::count(candidate.results, *operand) != 0)
      return candidate.op == op ? &candidate : nullptr;
  return nullptr;
}

} // namespace

bool assertsTwoSurvivors(const ModelNode &node, std::span<const ModelNode> earlier) {
  if (node.op != "aten._assert_scalar.default")
    return false;
  const ModelNode *comparison = firstOperandFrom("_operator.ge", &node, earlier);
  const ModelNode *size = firstOperandFrom("aten.sym_size.int", comparison, earlier);
  if (!firstOperandFrom("torchvision.nms.default", size, earlier))
    return false;
  const auto *least = comparison->arguments.back().value.as<ModelNumber>();
  return least && least->value == 2;
}

} // namespace pumice
