#include "pumice/Ops/Lower.h"

#include "Lower/NodeLowerer.h"
#include "Lower/Verdicts.h"

#include <algorithm>

namespace pumice {
namespace {

Port portFor(const ModelPort &port, const ops::Argument &value) {
  Port lowered{.name = port.name, .kind = PortKind::None, .mutatedInput = port.mutatedInput};
  if (value.tensor) {
    lowered.kind = PortKind::Tensor;
    lowered.tensor = value.tensor->id();
  } else if (value.kind == ops::Argument::Kind::Number) {
    lowered.kind = value.number.value.isReal() ? PortKind::Real : PortKind::Integer;
    if (value.number.isBool)
      lowered.kind = PortKind::Boolean;
    lowered.number = value.number.value;
  } else if (value.kind == ops::Argument::Kind::Text) {
    lowered.kind = PortKind::Text;
    lowered.text = value.text;
  }
  return lowered;
}

void defineInputs(const Model &model, ops::NodeLowerer &lowerer) {
  for (const ModelPort &input : model.inputs) {
    if (const auto *ref = input.value.as<ValueRef>()) {
      const ModelValue &value = model[*ref];
      if (value.kind == PortKind::Tensor)
        lowerer.define(*ref, lowerer.builder().input(input.name, value.dtype, value.shape));
      else
        lowerer.define(*ref, ops::Number{value.number, value.kind == PortKind::Boolean});
    }
    lowerer.builder().graph().inputs.push_back(portFor(input, lowerer.resolve(input.value)));
  }
}

void defineWeights(const Model &model, ops::NodeLowerer &lowerer) {
  Builder &b = lowerer.builder();
  for (const ModelWeight &weight : model.weights) {
    const ModelValue &value = model[weight.value];
    lowerer.define(weight.value,
                   weight.update ? b.state(weight.path, value.dtype, value.shape, weight.data)
                                 : b.weight(weight.path, value.dtype, value.shape, weight.data));
  }
}

ValueId tensorOf(ValueRef ref, const ops::NodeLowerer &lowerer) {
  return ops::Parameter<Tensor>::read(lowerer.resolve(ref)).id();
}

} // namespace

Graph lowerToPrimitives(const Model &model, const LoweringOptions &options) {
  Graph graph{.nodes = model.sources,
              .guards = model.guards,
              .inputStructure = model.inputStructure,
              .outputStructure = model.outputStructure};
  ops::applyCpuRequests(graph.nodes, options);

  ops::NodeLowerer lowerer(model, graph);
  defineInputs(model, lowerer);
  defineWeights(model, lowerer);
  for (const ModelNode &node : model.nodes)
    lowerer.lower(node);
  if (!options.keepGoing)
    refuseUnsupportedNodes(graph);
  // Stand-ins hide what the nodes before an unsupported one are needed for.
  if (std::ranges::count(graph.nodes, Placement::Unsupported, &SourceNode::placement) > 0)
    return graph;

  for (const ModelPort &output : model.outputs)
    graph.outputs.push_back(portFor(output, lowerer.resolve(output.value)));
  for (const ModelWeight &weight : model.weights)
    if (weight.update)
      graph.updates.push_back({tensorOf(weight.value, lowerer), tensorOf(*weight.update, lowerer)});
  ops::settleVerdicts(graph, options);
  return graph;
}

} // namespace pumice
