#include "pumice/Report/Cautions.h"

#include "pumice/Support/Text.h"

namespace pumice {
namespace {

/// Nothing if the node has no such number.
std::optional<bool> isNonzero(const ModelNode &node, std::string_view name) {
  const ModelArgument *argument = node.find(name);
  const ModelNumber *number = argument != nullptr ? argument->as<ModelNumber>() : nullptr;
  if (number == nullptr)
    return std::nullopt;
  return number->value != 0 && number->value.realConstant() != 0.0;
}

bool trains(const Model &model, const ModelNode &node) {
  auto has = [&](std::string_view name) { return isNonzero(node, name).value_or(false); };
  const ModelArgument *statistics = node.find("running_mean");
  // A norm that keeps no statistics takes the batch's in eval mode too. The importer may have
  // moved the update of those that it keeps into a node of its own.
  if (model.sources[node.source].op.find("_norm") != std::string::npos)
    return node.op.starts_with("aten.lerp") || (statistics != nullptr && !statistics->isNone() &&
                                                (has("training") || has("use_input_stats")));
  if (has("dropout_p"))
    return true;
  return (has("train") || has("training")) && isNonzero(node, "p").value_or(true) &&
         isNonzero(node, "dropout").value_or(true);
}

const ModelNode *firstThatTrains(const Model &model, std::span<const ModelNode> nodes) {
  for (const ModelNode &node : nodes) {
    if (trains(model, node))
      return &node;
    for (const NamedArgument &argument : node.arguments)
      if (const auto *block = argument.value.as<Subgraph>())
        if (const ModelNode *inner = firstThatTrains(model, (*block)->nodes))
          return inner;
  }
  return nullptr;
}

} // namespace

std::optional<std::string> trainingAdviceFor(const Model &model) {
  const ModelNode *node = firstThatTrains(model, model.nodes);
  if (node == nullptr)
    return std::nullopt;
  const SourceNode &source = model.sources[node->source];
  return concat("Call model.eval() before exporting: '", source.name, "' (", source.op,
                source.module.empty() ? "" : concat(", in module ", source.module),
                ") is in training mode, so its results are not those of inference.");
}

} // namespace pumice
