#include "pumice/Ops/Lower.h"

#include "Common/Views.h"
#include "Lower/NodeLowerer.h"
#include "Lower/Verdicts.h"
#include "pumice/IR/Verify.h"
#include "pumice/Support/Pattern.h"

#include <algorithm>

namespace pumice {
namespace {

Port portFor(const ModelPort &port, const ops::Argument &value) {
  Port lowered{.name = port.name,
               .kind = PortKind::None,
               .mutatedInput = port.mutatedInput,
               .key = port.key};
  if (value.tensor) {
    lowered.kind = PortKind::Tensor;
    lowered.layout = port.layout;
    lowered.encoding = port.encoding;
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

bool isNamedBy(const ModelWeight &weight, const std::vector<std::string> &patterns) {
  return std::ranges::any_of(
      patterns, [&](const std::string &pattern) { return liesWithin(weight.path, pattern); });
}

/// To every later stage it is state, whose values they never look at.
Tensor replaceableWeight(Builder &b, const ModelValue &value, const ModelWeight &weight,
                         const LoweringOptions &options) {
  Tensor tensor = b.state(weight.path, value.dtype, value.shape, weight.data);
  b.graph()[tensor.id()].get<prim::State>().isReplaceable = true;
  b.graph()[tensor.id()].keepsPrecision = isNamedBy(weight, options.fp32Modules);
  return tensor;
}

void defineWeights(const Model &model, const LoweringOptions &options, ops::NodeLowerer &lowerer) {
  for (const std::string &pattern : options.replaceable) {
    auto isNamed = [&](const ModelWeight &weight) {
      return !weight.update && liesWithin(weight.path, pattern);
    };
    options.flagUses.note(concat("--replaceable ", pattern),
                          std::ranges::any_of(model.weights, isNamed),
                          ": the model reads no such weight; give a name as state_dict() prints "
                          "it, or a pattern such as '*.lora_*'");
  }
  Builder &b = lowerer.builder();
  for (const ModelWeight &weight : model.weights) {
    const ModelValue &value = model[weight.value];
    bool isShared = options.sharedState.contains(weight.path);
    if (!weight.update && !isShared && isNamedBy(weight, options.replaceable)) {
      lowerer.define(weight.value, replaceableWeight(b, value, weight, options));
      continue;
    }
    Tensor tensor = weight.update || isShared
                        ? b.state(weight.path, value.dtype, value.shape, weight.data)
                        : b.weight(weight.path, value.dtype, value.shape, weight.data);
    lowerer.define(weight.value, tensor);
    if (isShared) {
      Value &state = b.graph()[tensor.id()];
      state.get<prim::State>().isShared = state.keepsPrecision = true;
      state.onCpu = options.cpuOnly || state.dtype == DType::F64;
    }
  }
}

Tensor tensorOf(const ModelArgument &argument, const ops::NodeLowerer &lowerer) {
  return ops::Parameter<Tensor>::read(lowerer.resolve(argument));
}

/// Tracing took the two to have one shape. Where a size of 1 makes them differ, it broadcasts.
ValueId newValueOf(const ModelArgument &target, const ModelArgument &value,
                   ops::NodeLowerer &lowerer) {
  Tensor old = tensorOf(target, lowerer), updated = tensorOf(value, lowerer);
  if (old.dtype() != updated.dtype() || old.rank() != updated.rank())
    fail(ErrorKind::BadInput, "a tensor of ", old.dtype(), old.shape(), " is to become one of ",
         updated.dtype(), updated.shape(), "; export the model again");
  if (old.shape() == updated.shape())
    return updated.id();
  if (const std::vector<NodeId> &sources = lowerer.builder().graph()[updated.id()].sources;
      !sources.empty())
    lowerer.builder().setSource(sources.back());
  return ops::expand(lowerer.builder(), updated, old.shape()).id();
}

} // namespace

Module lowerToPrimitives(const Model &model, const LoweringOptions &options) {
  if (auto absent = std::ranges::find_if(
          model.weights, [](const ModelWeight &weight) { return weight.data.isAbsent; });
      absent != model.weights.end() && !options.keepGoing)
    fail(ErrorKind::BadInput, absent->path, " has no values, so the model can only be explained; ",
         "export it again, with real weights and not fake or meta tensors");
  Module module{.nodes = model.sources};
  Graph &graph = module.entry();
  graph = {.guards = model.guards,
           .inputStructure = model.inputStructure,
           .outputStructure = model.outputStructure};
  ops::applyCpuRequests(module.nodes, options);

  ops::checkOwnOperatorsAreUsed(model, options.ownOperators, options.flagUses);
  ops::NodeLowerer lowerer(model, module, graph, options.ownOperators);
  defineInputs(model, lowerer);
  defineWeights(model, options, lowerer);
  for (const ModelNode &node : model.nodes)
    lowerer.lower(node);
  if (!options.keepGoing)
    refuseUnsupportedNodes(module);
  // Stand-ins hide what the nodes before an unsupported one are needed for.
  if (std::ranges::count(module.nodes, Placement::Unsupported, &SourceNode::placement) > 0)
    return module;

  for (const ModelPort &output : model.outputs) {
    Port &port = graph.outputs.emplace_back(portFor(output, lowerer.resolve(output.value)));
    if (output.mutatedInput)
      port.tensor = newValueOf(model.inputs[*output.mutatedInput].value, output.value, lowerer);
  }
  for (const ModelWeight &weight : model.weights)
    if (weight.update)
      graph.updates.push_back({tensorOf(weight.value, lowerer).id(),
                               newValueOf(weight.value, *weight.update, lowerer)});
  ops::settleVerdicts(module, options);
  if (std::optional<std::string> defect = findDefect(module))
    fail(ErrorKind::Internal, *defect);
  return module;
}

} // namespace pumice
