#include "Mutation/LayoutDependence.h"

#include "Mutation/Layouts.h"
#include "Mutation/StrideUsers.h"
#include "pumice/Support/Error.h"

namespace pumice {

LayoutDependence::Kinship LayoutDependence::kinshipOf(ValueRef tensor) const {
  auto found = kinships_.find(tensor);
  return found == kinships_.end() ? Kinship{tensor, tensor} : found->second;
}

void LayoutDependence::noteRead(ValueRef tensor) {
  Kinship kinship = kinshipOf(tensor);
  if (auto written = writes_.find(kinship.family); written != writes_.end())
    for (auto [region, time] : written->second)
      if (region != kinship.region && time > kinship.since)
        return noteDependence(kinship.family);
}

void LayoutDependence::follow(const ModelNode &node, std::optional<ValueRef> destination) {
  ++time_;
  for (const NamedArgument &argument : node.arguments) {
    forEachValue(argument.value, [&](ValueRef operand) {
      if (!node.results.empty() && model_[node.results[0]].kind == PortKind::Tensor)
        noteRead(operand);
      for (ValueRef result : node.results)
        if (model_[result].shape.size() <= model_[operand].shape.size() &&
            model_[result].shape.size() > 1)
          patterns_.emplace(result, operand);
    });
  }
  if (destination) {
    Kinship kinship = kinshipOf(*destination);
    writes_[kinship.family][kinship.region] = time_;
    return;
  }
  for (size_t position = 0; position < node.results.size(); ++position) {
    ValueRef result = node.results[position];
    std::optional<ValueRef> base = operandBehind(node, position);
    if (!base)
      continue;
    if (addressesMemory(node)) {
      noteDependence(*base);
      if (const ModelArgument *offset = node.find("storage_offset"); offset && !offset->isNone())
        addressedFromStart_.insert(kinshipOf(*base).family);
    }
    if (copiesIfItMust(node) && haveSameType(model_[*base], model_[result]))
      kinships_[result] = {result, kinshipOf(*base).family, time_};
    else if (findViewed(model_, node, position))
      kinships_[result] = kinshipOf(*base);
  }
}

void LayoutDependence::requireLayouts(std::vector<ModelPort> &inputs) const {
  std::unordered_set<ValueRef> reached;
  for (std::vector<ValueRef> pending = dependent_; !pending.empty();) {
    ValueRef tensor = pending.back();
    pending.pop_back();
    if (!reached.insert(tensor).second)
      continue;
    pending.push_back(kinshipOf(tensor).family);
    for (auto [pattern, end] = patterns_.equal_range(tensor); pattern != end; ++pattern)
      pending.push_back(pattern->second);
  }
  for (ModelPort &input : inputs) {
    const auto *ref = input.value.as<ValueRef>();
    if (!ref || !reached.contains(*ref) || model_[*ref].kind != PortKind::Tensor)
      continue;
    std::optional<std::vector<size_t>> order = denseOrder(model_[*ref]);
    if (!order)
      fail(ErrorKind::Unsupported, "the result depends on how the input ", input.name,
           " lies in memory, and its example has gaps or repeats; export with a contiguous one");
    input.layout = {*order, addressedFromStart_.contains(*ref)
                                ? layoutOf(model_[*ref]).offset.constant()
                                : std::nullopt};
  }
}

} // namespace pumice
