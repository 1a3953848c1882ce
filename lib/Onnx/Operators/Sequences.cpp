// Sequences and optionals, which exist only while a file is read.
#include "Reader/Node.h"

namespace pumice::onnx {
namespace {

constexpr int64_t kLongestSequence = 1 << 12;

Values itemsOf(const Value &sequence) {
  expect(sequence->items.has_value(), "it is given a tensor where it needs a sequence");
  return *sequence->items;
}

/// By default the last of `places`.
ptrdiff_t placeIn(Node &node, size_t input, size_t length, size_t places) {
  auto place = static_cast<int64_t>(places) - 1;
  if (MaybeValue given = node.optional(input)) {
    place = constantsOf(*given, "its position").at(0);
    place += place < 0 ? static_cast<int64_t>(length) : 0;
  }
  expect(place >= 0 && std::cmp_less(place, places), "its position is out of range");
  return place;
}

const Op kSequenceConstruct("SequenceConstruct SequenceEmpty",
                            [](Node &node) { return node.writer().sequence(node.inputsFrom(0)); });
const Op kSequenceLength("SequenceLength", [](Node &node) {
  return node.writer().scalar(DType::I64, itemsOf(node[0]).size());
});

Value insertItem(Node &node) {
  Values items = itemsOf(node[0]);
  require(std::cmp_less(items.size(), kLongestSequence), "a sequence grows past ",
          kLongestSequence);
  items.insert(items.begin() + placeIn(node, 2, items.size(), items.size() + 1), node[1]);
  return node.writer().sequence(items);
}
const Op kSequenceInsert("SequenceInsert", insertItem, "The position is a constant");

Value eraseItem(Node &node) {
  Values items = itemsOf(node[0]);
  items.erase(items.begin() + placeIn(node, 1, items.size(), items.size()));
  return node.writer().sequence(items);
}
const Op kSequenceErase("SequenceErase", eraseItem, "The position is a constant");

Value itemAt(Node &node) {
  Values items = itemsOf(node[0]);
  bool areAlike = std::ranges::all_of(
      items, [&](const Value &item) { return item.shape() == items[0].shape(); });
  if (areAlike && !Arg(node[1]).constant())
    return take(stack(items, 0), 0, reshape(node[1], {}));
  return items[placeIn(node, 1, items.size(), items.size())];
}
const Op kSequenceAt("SequenceAt", itemAt,
                     "The position is a constant, or the items have one shape");

const Op kConcatFromSequence("ConcatFromSequence", [](Node &node) {
  return (node.flag("new_axis") ? stack : cat)(itemsOf(node[0]), node.integer("axis"));
});

Value splitToSequence(Node &node) {
  Value x = node[0];
  int64_t axis = node.integer("axis", 0);
  MaybeValue given = node.optional(1);
  expect(!given || given->rank() <= 1, "its split is neither a number nor a list");
  MaybeValue list = given && given->rank() == 1 ? given : std::nullopt;
  Shape sizes = given ? readAll(*given, kLongestSequence) : Shape{1};
  if (!list) {
    Expr most = std::exchange(sizes, {}).at(0);
    int64_t count = constantOf(ceilDiv(x.size(axis), max(most, 1)), "the number of its parts");
    require(count <= kLongestSequence, "it gives more than ", kLongestSequence, " parts");
    for (int64_t part = 0; part < count; ++part)
      sizes.push_back(min(most, x.size(axis) - most * part));
  }
  Shape starts = startsOfParts(node.writer(), sizes, list, x.size(axis));
  Values parts;
  for (size_t part = 0; part < sizes.size(); ++part)
    parts.push_back(given || node.flag("keepdims", true)
                        ? narrow(x, axis, starts[part], sizes[part])
                        : pick(x, axis, starts[part]));
  return node.writer().sequence(parts);
}
const Op kSplitToSequence("SplitToSequence", splitToSequence, "The number of parts is fixed");

const Op kSequenceMap("SequenceMap", [](Node &node) {
  std::vector<Values> outputs(node.outputCount());
  for (size_t round = 0; round < itemsOf(node[0]).size(); ++round) {
    Values arguments = node.inputsFrom(0);
    for (Value &argument : arguments)
      argument = argument->items ? argument->items->at(round) : argument;
    Values results = node.run(node.graph("body"), arguments);
    for (size_t output = 0; output < outputs.size(); ++output)
      outputs[output].push_back(results.at(output));
  }
  Results sequences;
  for (const Values &items : outputs)
    sequences.emplace_back(node.writer().sequence(items));
  return sequences;
});

// An optional that holds a value is that value.

const Op kOptional("Optional", [](Node &node) {
  if (MaybeValue held = node.optional(0))
    return *held;
  Value nothing = node.writer().sequence({});
  nothing->isAbsent = true;
  return nothing;
});
const Op kOptionalHasElement("OptionalHasElement", [](Node &node) {
  return node.writer().scalar(DType::Bool, node.optional(0) && !node[0]->isAbsent);
});
const Op kOptionalGetElement("OptionalGetElement", [](Node &node) {
  expect(!node[0]->isAbsent, "its optional is empty");
  return node[0];
});

} // namespace
} // namespace pumice::onnx
