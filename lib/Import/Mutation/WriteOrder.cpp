#include "Mutation/WriteOrder.h"

#include "Mutation/Layouts.h"
#include "Mutation/Overlap.h"

#include <algorithm>

namespace pumice {
namespace {

/// A tensor's place within one of the tensors that may own its memory.
struct Place {
  ValueRef owner;
  Footprint footprint;
  /// The condition under which it lies there at all.
  Expr when = 1;
};

/// From the traced owner up to the root, through each conditional view.
std::vector<Place> placesOf(ValueRef tensor, Aliases &aliases, const Model &model) {
  const ModelValue &value = model[tensor];
  Footprint footprint{aliases[tensor].offset, value.shape, layoutOf(value).strides,
                      elementBytes(value)};
  for (Expr &stride : footprint.strides)
    stride *= footprint.elementBytes;
  std::vector<Place> places = {{aliases[tensor].owner, footprint}};
  while (places.back().owner != aliases[tensor].root) {
    const ViewOf &of = aliases[places.back().owner].view->of;
    footprint.offset += aliases[of.base].offset;
    places.push_back({aliases[of.base].owner, footprint, both(places.back().when, of.when)});
  }
  return places;
}

/// An elementwise operator goes through its target in the order of memory.
Expr overwritesOperand(ValueRef target, ValueRef operand, bool isElementwise, Aliases &aliases,
                       const Model &model) {
  std::vector<Place> read = placesOf(operand, aliases, model);
  for (const Place &written : placesOf(target, aliases, model)) {
    auto place = std::ranges::find(read, written.owner, &Place::owner);
    if (place == read.end())
      continue;
    Expr overwrites = isElementwise ? readsBehind(written.footprint, place->footprint) : 1;
    if (overwrites != 0)
      overwrites = both(overwrites, mayShareAnElement(written.footprint, place->footprint));
    if (aliases[target].owner != aliases[operand].owner)
      overwrites = either(overwrites, negation(both(aliases[target].hasTracedStrides,
                                                    aliases[operand].hasTracedStrides)));
    return both(both(written.when, place->when), overwrites);
  }
  return 0;
}

Expr overlapsItself(ValueRef tensor, Aliases &aliases, const Model &model) {
  if (!aliases[tensor].mayRepeat && denseOrder(model[aliases[tensor].owner]))
    return 0;
  return mayOverlapItself(placesOf(tensor, aliases, model).front().footprint);
}

/// A position that an integer input or the data gives has no large value that surely fits.
bool followsFromShape(Expr condition, const ModelValue &owner) {
  return std::ranges::all_of(symbolsOf(condition), [&](Expr symbol) {
    return std::ranges::any_of(
        owner.shape, [&](Expr size) { return std::ranges::count(symbolsOf(size), symbol) != 0; });
  });
}

void refuseWhere(Expr matters, const std::string &reason, ModelNode &node, const ModelValue &owner,
                 NodeWriter &out) {
  if (followsFromShape(matters, owner) && atLargeSizes(matters) == 1)
    node.obstacle = reason;
  else
    out.require(negation(matters), "at this call " + reason);
}

constexpr const char *kSharedElements =
    "it writes to a view whose elements share memory, so the result depends on the order of the "
    "writes; clone the view first";

} // namespace

void checkWriteOrder(ModelNode &node, ValueRef destination, Aliases &aliases, NodeWriter &out) {
  const Model &model = out.model();
  ValueRef owner = aliases[destination].owner;
  std::string_view name = atenName(node.op);
  if (name != "fill" && name != "zero")
    refuseWhere(overlapsItself(destination, aliases, model), kSharedElements, node, model[owner],
                out);
  for (const NamedArgument &argument : node.arguments) {
    ReadTime time = readTimeOf(node.op, argument.name);
    forEachValue(argument.value, [&](ValueRef operand) {
      bool isElementwise = time == ReadTime::AtSamePosition;
      if (time == ReadTime::BeforeWriting || aliases[operand].root != aliases[destination].root ||
          (isElementwise && operand == destination))
        return;
      refuseWhere(overwritesOperand(destination, operand, isElementwise, aliases, model),
                  concat("it overwrites elements of '", argument.name,
                         "' that it has yet to read, so the result depends on the order of the "
                         "writes; clone that operand first"),
                  node, model[owner], out);
    });
  }
}

void checkWriteToCopy(ModelNode &node, Aliases &aliases, NodeWriter &out) {
  const Model &model = out.model();
  std::string_view name = atenName(node.op);
  if (name != "copy" && name != "slice_scatter" && name != "select_scatter" &&
      name != "diagonal_scatter")
    return;
  const auto *self = node.arguments.empty() ? nullptr : node.arguments[0].value.as<ValueRef>();
  if (!self || model[*self].kind != PortKind::Tensor)
    return;
  std::vector<Expr> strides = layoutOf(model[*self]).strides;
  for (size_t axis = 0; axis < strides.size(); ++axis)
    if (strides[axis] == Expr(0) && atLargeSizes(model[*self].shape[axis]) > 1)
      return;
  refuseWhere(overlapsItself(*self, aliases, model), kSharedElements, node,
              model[aliases[*self].owner], out);
}

} // namespace pumice
