#include "Context.h"

#include "pumice/IR/Edit.h"
#include "pumice/IR/Rewrite.h"
#include "pumice/IR/Roles.h"

#include <algorithm>

namespace pumice {

void fusion::Context::adoptNewValues(std::optional<ValueId> changed) {
  auto noteLoads = [&](ValueId id) {
    for (Scalar load : loadsOf(graph[id].bodies()))
      if (std::ranges::count(users[load->tensor], id) == 0)
        users[load->tensor].push_back(id);
  };
  users.resize(graph.values.size());
  exported.resize(graph.values.size());
  for (ValueId id = constant.size(); id < graph.values.size(); ++id) {
    constant.push_back(graph.isFixed(id) &&
                       std::ranges::all_of(graph.operandsOf(id), [&](ValueId operand) -> bool {
                         return constant[operand];
                       }));
    noteLoads(id);
  }
  if (changed)
    noteLoads(*changed);
}

FusedGraph fuseGraph(Graph &graph, FusionInputs inputs) {
  fusion::Context context{std::move(inputs),      graph,          {},
                          graph.constantValues(), usersOf(graph), valuesForHost(graph)};
  context.fused.algorithms = std::move(context.algorithms);
  context.fused.keptInFp32 = context.precisions.kept;
  context.status = graph.add({.name = "status", .dtype = DType::I32});
  context.adoptNewValues();
  context.exported[context.status] = true;
  placeStateUpdates(context);
  formKernels(context);
  absorbAtFewRows(context);
  splitKeysAtFewRows(context);
  formWaves(context);
  assignStorage(context);
  planMemory(context);
  assignBindings(context);
  placeBarriers(context);
  return std::move(context.fused);
}

std::vector<Scalar> PlacedKernel::scalars() const {
  std::vector<Scalar> all = kernel.scalars();
  if (fewRows)
    std::ranges::copy(fewRows->scalars(), std::back_inserter(all));
  return all;
}

bool PlacedKernel::isConversion() const {
  return kernel.kind == KernelKind::Rows && kernel.stores.size() == 1 &&
         kernel.stores[0].value.op() == ScalarOp::Load && operands.size() == 2;
}

int64_t Image::bytes() const {
  return extent[0] * extent[1] * std::max<int64_t>(extent[2], 1) * kLanes * byteSize(element);
}

std::optional<int64_t> FusedGraph::activationBytes() const {
  Expr total;
  for (const Buffer &buffer : buffers)
    if (buffer.home == Home::Scratch)
      total += buffer.size;
  for (const Image &image : images)
    if (tensors.at(image.tensors[0]).home == Home::Scratch)
      total += image.bytes();
  return total.constant();
}

} // namespace pumice
