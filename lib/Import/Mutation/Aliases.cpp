#include "Mutation/Aliases.h"

#include "Mutation/Layouts.h"

#include <algorithm>

namespace pumice {
namespace {

constexpr std::string_view kWithinVmap =
    "it writes to a tensor that a vmap maps over; write to a clone, and return that";

std::optional<Expr> numberIn(const Model &model, const ModelArgument *argument) {
  if (const auto *number = argument ? argument->as<ModelNumber>() : nullptr)
    return number->value;
  const auto *ref = argument ? argument->as<ValueRef>() : nullptr;
  if (ref && model[*ref].kind == PortKind::Integer)
    return model[*ref].number;
  return std::nullopt;
}

/// Bytes from the first element of what is viewed to that of the view. For a start that depends on
/// data, tracing records only a new symbol, so that distance is worked out again.
Expr distanceInto(const Model &model, const View &view) {
  const ModelValue &base = model[view.of.base];
  const ModelValue &result = model[view.node->results[view.position]];
  Expr recorded =
      layoutOf(result).offset * elementBytes(result) - layoutOf(base).offset * elementBytes(base);
  const ModelNode &node = *view.node;
  std::optional<Expr> start =
      numberIn(model, node.find(view.of.kind == ViewKind::Select ? "index" : "start"));
  if (!recorded->hasDataSymbol || !start || start->isReal() || base.shape.empty())
    return recorded;
  Expr dim = numberIn(model, node.find("dim")).value_or(0);
  size_t axis = mod(dim, base.shape.size()).constant().value_or(0);
  Expr size = base.shape[axis];
  Expr first = select(isLess(*start, 0), max(*start + size, 0), min(*start, size));
  return first * layoutOf(base).strides[axis] * elementBytes(base);
}

} // namespace

ValueRef Aliases::original(ValueRef ref) const {
  auto found = destinations_.find(ref);
  return found == destinations_.end() ? ref : found->second;
}

bool Aliases::isStale(ValueRef ref) {
  return (*this)[ref].version != (*this)[(*this)[ref].root].version;
}

void Aliases::refresh(ValueRef ref, ValueRef present) {
  (*this)[ref].present = present;
  (*this)[ref].version = (*this)[(*this)[ref].root].version;
}

ValueRef Aliases::read(ValueRef ref) {
  // The stale views between it and its root are taken again, innermost first.
  std::vector<ValueRef> stale;
  ref = original(ref);
  for (ValueRef step = ref; isStale(step); step = (*this)[step].view->of.base)
    stale.push_back(step);
  for (; !stale.empty(); stale.pop_back())
    retake(stale.back());
  return (*this)[ref].present;
}

void Aliases::requireTracedSharing(const View &view) {
  out_.require(view.of.isKnown,
               concat("at these sizes it is not known whether '",
                      model_.sources[view.node->source].name,
                      "' is a view or a copy, and the model writes to one side; use view() or "
                      "clone() there"));
}

/// One node gives all the pieces of a split, so they are renewed together.
void Aliases::retake(ValueRef ref) {
  const View &view = *(*this)[ref].view;
  ValueRef base = (*this)[view.of.base].present;
  requireTracedSharing(view);
  if (view.of.isConditional())
    return refresh(ref, followIfShared(out_, view, (*this)[ref].present, base));
  if (view.of.kind == ViewKind::Identity)
    return refresh(ref, base);
  std::vector<ValueRef> retaken = retakeView(out_, view, base);
  for (size_t position = 0; position < retaken.size(); ++position) {
    ValueRef piece = view.node->results[position];
    if (isStale(piece) && (*this)[piece].view->of.base == view.of.base)
      refresh(piece, retaken[position]);
  }
}

void Aliases::track(const View &view) {
  const Alias &base = (*this)[view.of.base];
  std::string_view name = atenName(view.node->op);
  if ((name == "resolve_conj" && base.isConjugated) || (name == "resolve_neg" && base.isNegated))
    return;
  // PyTorch does not count the unsafe splits as views, so it resolves their operand first.
  if (name.starts_with("unsafe_") && (base.isConjugated || base.isNegated))
    return;
  // What a vmap computed has no other name outside it, so only one of its operands is shared.
  if (name == "_remove_batch_dim" && base.readOnly != kWithinVmap)
    return;
  Alias &alias = (*this)[view.node->results[view.position]];
  alias.root = base.root;
  alias.version = (*this)[base.root].version;
  alias.view = view;
  if (view.of.dependsOnStrides)
    alias.view->of.isKnown = both(view.of.isKnown, base.hasTracedStrides);
  alias.hasTracedStrides = both(base.hasTracedStrides, view.of.hasTracedStrides);
  bool isPart = view.of.kind == ViewKind::Part;
  alias.isConjugated = !isPart && base.isConjugated != (view.of.kind == ViewKind::Conjugate);
  alias.isNegated = base.isNegated !=
                    (view.of.kind == ViewKind::Negated || (name == "imag" && base.isConjugated));
  if (view.of.isConditional())
    return;
  alias.owner = base.owner;
  alias.offset = base.offset + distanceInto(model_, view);
  alias.mayRepeat = base.mayRepeat || view.of.kind == ViewKind::Repeating;
  alias.readOnly = base.readOnly;
  if (name == "_add_batch_dim")
    alias.readOnly = kWithinVmap;
  if (base.mayRepeat && changesElements(view.of.kind))
    alias.readOnly = "it writes through both a change of dtype and a strided view; clone the view";
}

void Aliases::append(ModelNode node) {
  std::shared_ptr<const ModelNode> traced;
  std::vector<View> views;
  for (size_t position = 0; position < node.results.size(); ++position) {
    if (std::optional<ViewOf> of = findViewed(model_, node, position)) {
      traced = traced ? traced : std::make_shared<const ModelNode>(node);
      views.push_back({traced, position, *of});
    }
  }
  for (NamedArgument &argument : node.arguments)
    argument.value = replaceValues(argument.value, [&](ValueRef ref) { return read(ref); });
  for (const View &view : views)
    track(view);
  out_.nodes().push_back(std::move(node));
}

void Aliases::appendWrite(ModelNode node, ValueRef destination) {
  for (NamedArgument &argument : node.arguments)
    argument.value = replaceValues(argument.value, [&](ValueRef ref) { return read(ref); });
  node.inPlace = true;
  if (!(*this)[destination].readOnly.empty())
    node.obstacle = (*this)[destination].readOnly;
  ValueRef result = node.results[0];
  out_.nodes().push_back(std::move(node));
  destinations_[result] = destination;
  write(destination, result);
}

/// Appends the new value of each tensor from `destination` up to its owner that gets one.
void Aliases::carryToOwner(ValueRef destination, ValueRef value, Updates &updates) {
  std::vector<View> chain;
  for (ValueRef step = destination; step != (*this)[step].owner; step = chain.back().of.base)
    chain.push_back(*(*this)[step].view);
  std::ranges::reverse(chain);
  for (const View &view : chain)
    requireTracedSharing(view);

  for (ValueRef written = destination; !chain.empty();) {
    // From a view with no inverse onwards, those that only move elements are undone together.
    auto run = chain.end();
    for (auto view = chain.end(); view != chain.begin() && !changesElements((--view)->of.kind);)
      if (!hasInverse(view->of.kind))
        run = view;
    bool isDirect = run == chain.end();
    if (isDirect) {
      updates.emplace_back(written, value);
      --run;
    }
    written = run->of.base;
    value = isDirect ? undoView(out_, *run, read(written), value)
                     : undoViews(out_, std::span(run, chain.end()), read(written), value);
    chain.erase(run, chain.end());
  }
  updates.emplace_back((*this)[destination].owner, value);
}

void Aliases::write(ValueRef destination, ValueRef value) {
  ValueRef root = (*this)[destination].root;
  Updates updates;
  carryToOwner(destination, value, updates);
  while (updates.back().first != root) {
    auto [owner, present] = updates.back();
    const View &view = *(*this)[owner].view;
    requireTracedSharing(view);
    carryToOwner(view.of.base, followIfShared(out_, view, read(view.of.base), present), updates);
  }
  ++(*this)[root].version;
  for (auto [ref, present] : updates)
    refresh(ref, present);
}

} // namespace pumice
