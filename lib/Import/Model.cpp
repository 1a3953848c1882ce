#include "pumice/Import/Model.h"

namespace pumice {

const ModelArgument *ModelNode::find(std::string_view name) const {
  for (const NamedArgument &argument : arguments)
    if (argument.name == name)
      return &argument.value;
  return nullptr;
}

ValueRef Model::add(ModelValue value) {
  values.push_back(std::move(value));
  return static_cast<ValueRef>(values.size() - 1);
}

static void markOperands(const std::vector<ModelNode> &nodes,
                         const std::function<void(ValueRef)> &mark) {
  for (const ModelNode &node : nodes) {
    for (const NamedArgument &argument : node.arguments) {
      forEachValue(argument.value, mark);
      if (const auto *block = argument.value.as<Subgraph>()) {
        markOperands((*block)->nodes, mark);
        forEachValue((*block)->results, mark);
      }
    }
  }
}

std::vector<bool> Model::usedValues() const {
  std::vector<bool> used(values.size());
  auto mark = [&](ValueRef value) { used[static_cast<size_t>(value)] = true; };
  markOperands(nodes, mark);
  for (const ModelPort &output : outputs)
    forEachValue(output.value, mark);
  for (const ModelWeight &weight : weights)
    if (weight.update) {
      mark(weight.value);
      mark(*weight.update);
    }
  return used;
}

void forEachValue(const ModelArgument &argument, const std::function<void(ValueRef)> &visit) {
  if (const auto *value = argument.as<ValueRef>())
    visit(*value);
  if (const auto *list = argument.as<ModelList>())
    for (const ModelArgument &item : *list)
      forEachValue(item, visit);
}

ModelArgument replaceValues(const ModelArgument &argument,
                            const std::function<ModelArgument(ValueRef)> &replace) {
  if (const auto *value = argument.as<ValueRef>())
    return replace(*value);
  const auto *list = argument.as<ModelList>();
  if (!list)
    return argument;
  ModelList replaced;
  replaced.reserve(list->size());
  for (const ModelArgument &item : *list)
    replaced.push_back(replaceValues(item, replace));
  return replaced;
}

} // namespace pumice
