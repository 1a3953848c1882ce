#include "Mutation/Functionalize.h"

#include "Mutation/LayoutDependence.h"
#include "Mutation/Observers.h"
#include "Mutation/RunningStatistics.h"
#include "Mutation/StrideUsers.h"
#include "Mutation/WriteOrder.h"
#include "pumice/Support/Error.h"

#include <algorithm>
#include <utility>

namespace pumice {
namespace {

/// Rewrites one block.
class Functionalizer {
public:
  Functionalizer(Model &model, UniqueNames &names)
      : model_(model), names_(names), out_(model, names), aliases_(out_),
        strideUsers_(aliases_, out_), layouts_(model) {}

  void process(ModelNode node) {
    out_.setSource(node.source);
    for (NamedArgument &argument : node.arguments)
      argument.value =
          replaceValues(argument.value, [&](ValueRef ref) { return aliases_.original(ref); });
    if (std::ranges::any_of(node.arguments, isSubgraph))
      return processControlFlow(std::move(node));

    std::optional<ValueRef> destination = takeDestination(node);
    if (destination && (model_[*destination].kind != PortKind::Tensor ||
                        model_[node.results[0]].kind != PortKind::Tensor))
      fail(ErrorKind::BadInput, model_.sources[node.source].name, " writes to a number");
    layouts_.follow(node, destination);
    if (strideUsers_.answerQuery(node) || (!destination && strideUsers_.addressStorage(node)))
      return;
    std::vector<ModelNode> updates = takeStatisticsUpdates(out_, node);
    if (std::optional<ValueRef> written = destination ? destination : formerDestination(node))
      checkWriteOrder(node, *written, aliases_, out_);
    else
      checkWriteToCopy(node, aliases_, out_);
    if (destination)
      aliases_.appendWrite(std::move(node), *destination);
    else
      aliases_.append(std::move(node));
    for (ModelNode &update : updates)
      process(std::move(update));
  }

  /// The present value of what leaves the block.
  ValueRef read(ValueRef ref) {
    strideUsers_.requireAnswered(ref);
    layouts_.noteRead(aliases_.original(ref));
    return aliases_.read(ref);
  }
  ModelArgument read(const ModelArgument &argument) {
    return replaceValues(argument, [&](ValueRef ref) { return read(ref); });
  }

  bool wasWritten(ValueRef root) { return aliases_.wasWritten(root); }
  const LayoutDependence &layouts() const { return layouts_; }
  std::vector<ModelNode> takeNodes() { return std::move(out_.nodes()); }

private:
  static bool isSubgraph(const NamedArgument &argument) { return argument.value.as<Subgraph>(); }

  /// What either branch of a `cond` writes becomes one more result of both, which is then written
  /// to the operand.
  void processControlFlow(ModelNode node) {
    std::vector<std::unique_ptr<Functionalizer>> bodies;
    std::vector<size_t> written;
    for (const NamedArgument &argument : node.arguments) {
      if (!isSubgraph(argument))
        continue;
      const ModelBlock &traced = **argument.value.as<Subgraph>();
      Functionalizer &body = *bodies.emplace_back(std::make_unique<Functionalizer>(model_, names_));
      for (const ModelNode &inner : traced.nodes)
        body.process(inner);
      for (size_t position = 0; position < traced.parameters.size(); ++position)
        if (body.wasWritten(traced.parameters[position]) &&
            std::ranges::count(written, position) == 0)
          written.push_back(position);
    }
    std::vector<ValueRef> targets = writtenOperands(node, written);
    written.resize(targets.size());

    bool dependsOnLayouts = false;
    auto body = bodies.begin();
    for (NamedArgument &argument : node.arguments) {
      if (!isSubgraph(argument))
        continue;
      argument.value = (*body)->finishBlock(**argument.value.as<Subgraph>(), written);
      dependsOnLayouts |= (*body++)->layouts_.isAnyDependent();
    }
    if (dependsOnLayouts)
      for (const NamedArgument &argument : node.arguments)
        forEachValue(argument.value, [&](ValueRef operand) { layouts_.noteDependence(operand); });

    std::vector<ValueRef> newValues;
    for (ValueRef target : targets)
      node.results.push_back(newValues.emplace_back(out_.valueLike(model_[target])));
    layouts_.follow(node, std::nullopt);
    strideUsers_.answerQuery(node);
    aliases_.append(std::move(node));
    for (size_t position = 0; position < targets.size(); ++position)
      process({"aten.copy_.default",
               {{"self", targets[position]}, {"src", newValues[position]}},
               {out_.valueLike(model_[targets[position]])},
               out_.source()});
  }

  /// The operands at these positions of the bodies' parameters. None if the node is refused.
  std::vector<ValueRef> writtenOperands(ModelNode &node, const std::vector<size_t> &positions) {
    const auto *operands = node.arguments.back().value.as<ModelList>();
    std::vector<ValueRef> targets;
    for (size_t position : positions) {
      const auto *target = node.op == "higher_order.cond" && operands && position < operands->size()
                               ? (*operands)[position].as<ValueRef>()
                               : nullptr;
      if (!target) {
        node.obstacle =
            "its body may change an operand in place; write to a clone, and return that";
        return {};
      }
      size_t sharers = 0;
      forEachValue(*operands, [&](ValueRef operand) {
        sharers += aliases_[operand].root == aliases_[*target].root ? 1 : 0;
      });
      if (sharers > 1) {
        node.obstacle =
            concat("a branch writes '", model_[*target].name,
                   "', which shares memory with another operand; pass only one of them");
        return {};
      }
      targets.push_back(*target);
    }
    return targets;
  }

  /// The block gives its traced results, and then its parameters at `written`.
  Subgraph finishBlock(const ModelBlock &traced, const std::vector<size_t> &written) {
    auto block = std::make_shared<ModelBlock>(traced.parameters);
    for (const ModelArgument &result : traced.results)
      block->results.push_back(read(result));
    for (size_t position : written) {
      if (position >= traced.parameters.size())
        fail(ErrorKind::BadInput, "two branches take different operands; export the model again");
      block->results.emplace_back(read(traced.parameters[position]));
    }
    block->nodes = takeNodes();
    return block;
  }

  Model &model_;
  UniqueNames &names_;
  NodeWriter out_;
  Aliases aliases_;
  StrideUsers strideUsers_;
  LayoutDependence layouts_;
};

} // namespace

void functionalize(Model &model) {
  UniqueNames names;
  for (const ModelValue &value : model.values)
    names.claim(value.name);
  spellOutObservers(model, names);
  Functionalizer block(model, names);
  for (ModelNode &node : model.nodes)
    block.process(std::move(node));

  for (ModelPort &output : model.outputs)
    output.value = block.read(output.value);
  for (size_t position = 0; position < model.inputs.size(); ++position) {
    const auto *input = model.inputs[position].value.as<ValueRef>();
    if (!input)
      continue;
    // The caller sees each input after the call, written or not.
    if (ValueRef present = block.read(*input); block.wasWritten(*input))
      model.outputs.push_back({"mutated_" + model.inputs[position].name, present, position});
  }
  for (ModelWeight &weight : model.weights)
    if (weight.update || block.wasWritten(weight.value))
      weight.update = block.read(weight.update.value_or(weight.value));
  block.layouts().requireLayouts(model.inputs);
  model.nodes = block.takeNodes();
  for (ModelValue &value : model.values)
    if (std::optional<TracedLayout> layout = std::exchange(value.layout, std::nullopt))
      value.isChannelsLast =
          layout->strides.size() > 3 && layout->strides[1] == 1 && layout->strides.back() != 1;
}

} // namespace pumice
