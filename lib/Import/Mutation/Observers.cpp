#include "Mutation/Observers.h"

#include "Mutation/NodeWriter.h"
#include "pumice/Support/Error.h"

#include <algorithm>
#include <array>
#include <unordered_map>

namespace pumice {
namespace {

constexpr std::string_view kFunctionalObserver =
    "aten._fused_moving_avg_obs_fq_helper_functional.default";
/// Their new values are its results after the output and the mask.
constexpr std::array kObserverBuffers = {"running_min", "running_max", "scale", "zero_point"};

bool isWritingObserver(const ModelNode &node) {
  return (node.op == "aten.fused_moving_avg_obs_fake_quant.default" ||
          node.op == "aten._fused_moving_avg_obs_fq_helper.default") &&
         !node.results.empty();
}

ValueRef tensorArgument(const ModelNode &node, std::string_view name) {
  const ModelArgument *argument = node.find(name);
  if (!argument || !argument->as<ValueRef>())
    fail(ErrorKind::BadInput, "the argument '", name, "' of ", node.op, " must be a tensor");
  return *argument->as<ValueRef>();
}

bool isAlwaysZero(const ModelWeight *weight) {
  return weight && !weight->update && std::ranges::all_of(weight->data.bytes, [](std::byte byte) {
           return byte == std::byte();
         });
}

} // namespace

void spellOutObservers(Model &model, UniqueNames &names) {
  if (std::ranges::none_of(model.nodes, isWritingObserver))
    return;
  NodeWriter out(model, names);
  for (ModelNode &node : model.nodes) {
    if (!isWritingObserver(node)) {
      out.nodes().push_back(std::move(node));
      continue;
    }
    node.op = kFunctionalObserver;
    if (node.results.size() == 1) {
      ModelValue mask = model[node.results[0]];
      mask.dtype = DType::Bool;
      node.results.push_back(out.valueLike(mask));
    }
    std::vector<std::pair<ValueRef, ValueRef>> writes;
    for (const char *name : kObserverBuffers) {
      ValueRef buffer = tensorArgument(node, name);
      writes.emplace_back(buffer, node.results.emplace_back(out.valueLike(model[buffer])));
    }
    out.setSource(node.source);
    out.nodes().push_back(std::move(node));
    for (auto [buffer, value] : writes)
      out.append("aten.copy_.default", {{"self", buffer}, {"src", value}}, model[buffer]);
  }
  model.nodes = std::move(out.nodes());
}

void freezeIdleObservers(Model &model) {
  if (std::ranges::count(model.nodes, kFunctionalObserver, &ModelNode::op) == 0)
    return;
  std::unordered_map<ValueRef, ModelWeight *> weights;
  for (ModelWeight &weight : model.weights)
    weights[weight.value] = &weight;
  std::unordered_map<ValueRef, ValueRef> copiedFrom;
  std::unordered_map<ValueRef, int> reads;
  auto countRead = [&](ValueRef value) { ++reads[value]; };
  for (const ModelNode &node : model.nodes)
    for (const NamedArgument &argument : node.arguments) {
      bool copies = node.op == "aten.copy.default" && node.results.size() == 1;
      if (copies && argument.name == "src" && argument.value.as<ValueRef>())
        copiedFrom[node.results[0]] = *argument.value.as<ValueRef>();
      if (!copies || argument.name != "self")
        forEachValue(argument.value, countRead);
    }
  for (const ModelPort &output : model.outputs)
    forEachValue(output.value, countRead);

  for (const ModelNode &node : model.nodes) {
    if (node.op != kFunctionalObserver || node.results.size() != 2 + kObserverBuffers.size() ||
        !isAlwaysZero(weights[tensorArgument(node, "observer_on")]))
      continue;
    // Its range stays as it is, and nothing else reads the scale and zero point that it stores.
    for (size_t position = 0; position < kObserverBuffers.size(); ++position) {
      ModelWeight *buffer = weights[tensorArgument(node, kObserverBuffers[position])];
      if (!buffer || !buffer->update || reads[buffer->value] != 1)
        continue;
      ValueRef stored = *buffer->update;
      if ((copiedFrom.contains(stored) ? copiedFrom[stored] : stored) == node.results[2 + position])
        buffer->update.reset();
    }
  }
}

} // namespace pumice
