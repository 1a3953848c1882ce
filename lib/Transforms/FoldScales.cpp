#include "pumice/IR/Edit.h"
#include "pumice/IR/Rewrite.h"
#include "pumice/Transforms/Passes.h"

#include <algorithm>

namespace pumice {

void foldScales(Graph &graph) {
  std::vector<bool> constant = graph.constantValues(), results = resultValues(graph);
  std::vector<std::vector<ValueId>> users = usersOf(graph);
  auto loadsConstant = [&](Scalar scalar) {
    return scalar.op() == ScalarOp::Load && !scalar->zeroOutside &&
           scalar->tensor < constant.size() && constant[scalar->tensor] &&
           std::ranges::all_of(
               scalar->index,
               [](Expr position) {
                 return (position.kind() == ExprKind::Variable ? position->operands[0] : position)
                     .constant()
                     .has_value();
               });
  };

  for (ValueId id : graph.liveValues()) {
    const Value &map = graph[id];
    if (!map.is<prim::Map>() || elementOf(map).op() != ScalarOp::Add ||
        elementOf(map).operand(0).op() != ScalarOp::Mul)
      continue;
    Scalar scaled = elementOf(map).operand(0);
    Scalar load = scaled.operand(0), scale = scaled.operand(1), shift = elementOf(map).operand(1);
    if (load.op() != ScalarOp::Load || load->index != map.outerVariables() ||
        !loadsConstant(scale) || !loadsConstant(shift))
      continue;
    Value product = graph[load->tensor];
    if (!product.is<prim::Contraction>() || product.shape != map.shape ||
        product.dtype != map.dtype || product.onCpu != map.onCpu || results[load->tensor] ||
        users[load->tensor].size() != 1)
      continue;
    Scalar weight = product.get<prim::Contraction>().rhs,
           bias = product.get<prim::Contraction>().addend;
    if (!loadsConstant(weight) || !(loadsConstant(bias) || bias.constant()) ||
        (scale->variables & ~weight->variables) != 0)
      continue;

    Value folded = mapLike(map, map.dtype, map.shape, load);
    absorbSources(folded, product);
    product.name = folded.name;
    product.sources = folded.sources;
    product.keepsPrecision |= folded.keepsPrecision;
    graph[id] = std::move(product);
    Scalar newWeight = materialize(graph, id, weight * scale);
    Scalar newBias = materialize(graph, id, bias.constant() == 0 ? shift : bias * scale + shift);
    graph[newWeight->tensor].name = graph[weight->tensor].name;
    graph[id].get<prim::Contraction>().rhs = newWeight;
    graph[id].get<prim::Contraction>().addend = newBias;
  }
}

} // namespace pumice
