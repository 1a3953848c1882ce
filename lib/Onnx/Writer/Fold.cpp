#include "Writer/Fold.h"

#include "Writer/Elements.h"

namespace pumice::onnx {
namespace {

using MaybeExpr = std::optional<Expr>;

bool isKnown(const Arg &argument) {
  if (argument.tensor)
    return (*argument.tensor)->elements.has_value();
  return std::ranges::all_of(argument.items, isKnown);
}

MaybeExpr elementAt(const Value &value, const Index &at) {
  std::optional<int64_t> position = linearize(at, value.shape()).constant();
  if (!position || !provably(isWithin(*position, value->elements->size())))
    return std::nullopt;
  return (*value->elements)[*position];
}

MaybeExpr broadcastElement(const Arg &argument, const Index &at) {
  if (argument.number)
    return argument.number->value;
  const Value &value = *argument.tensor;
  Index from(at.end() - static_cast<ptrdiff_t>(value.rank()), at.end());
  for (size_t axis = 0; axis < from.size(); ++axis)
    from[axis] = mod(from[axis], value.shape()[axis]);
  return elementAt(value, from);
}

Expr numberIn(const Arg &argument) { return argument.number.value().value; }
int64_t axisIn(const Arg &argument, const Value &of) {
  return of.wrap(numberIn(argument).constant().value());
}
Expr fromFront(Expr position, Expr size) {
  return select(isLess(position, 0), position + size, position);
}

MaybeExpr joinedElement(const Args &x, Index at) {
  for (const Arg &part : x[0].items) {
    if (part.tensor->numel() == 0)
      continue;
    int64_t axis = axisIn(x[1], *part.tensor);
    if (provably(isLess(at[axis], part.tensor->size(axis))))
      return elementAt(*part.tensor, at);
    at[axis] += -part.tensor->size(axis);
  }
  return std::nullopt;
}

/// For indexing along one axis.
MaybeExpr indexedElement(const Args &x, const Index &at) {
  const Args &indices = x[1].items;
  if (!std::all_of(indices.begin(), indices.end() - 1, std::mem_fn(&Arg::isNone)))
    return std::nullopt;
  const Value &self = *x[0].tensor, &index = *indices.back().tensor;
  auto axis = static_cast<ptrdiff_t>(indices.size() - 1);
  auto first = at.begin() + axis, last = first + static_cast<ptrdiff_t>(index.rank());
  Expr position = fromFront(elementAt(index, {first, last}).value(), self.size(axis));
  if (!provably(isWithin(position, self.size(axis))))
    return std::nullopt;
  Index from(at.begin(), first);
  from.push_back(position);
  from.insert(from.end(), last, at.end());
  return elementAt(self, from);
}

/// For the operators that only move elements.
MaybeExpr movedElement(std::string_view op, const Args &x, Index at, const Shape &shape) {
  if (op == "cat")
    return joinedElement(x, at);
  if (op == "index.Tensor")
    return indexedElement(x, at);
  if (op == "expand" || op == "repeat")
    return broadcastElement(x[0], at);
  const Value &self = *x[0].tensor;
  if (op == "reshape")
    return self->elements->at(linearize(at, shape).constant().value());
  if (op == "permute") {
    Index from(at.size());
    for (size_t axis = 0; axis < at.size(); ++axis)
      from[axisIn(x[1].items[axis], self)] = at[axis];
    return elementAt(self, from);
  }
  if (op == "select.int") {
    int64_t axis = axisIn(x[1], self);
    at.insert(at.begin() + axis, fromFront(numberIn(x[2]), self.size(axis)));
  } else if (op == "slice.Tensor") {
    int64_t axis = axisIn(x[1], self);
    at[axis] = max(fromFront(numberIn(x[2]), self.size(axis)), 0) + at[axis] * numberIn(x[4]);
  } else if (op == "flip") {
    for (const Arg &axis : x[1].items)
      at[axisIn(axis, self)] = self.size(axisIn(axis, self)) - 1 - at[axisIn(axis, self)];
  } else {
    return std::nullopt;
  }
  return elementAt(self, at);
}

/// The pointwise operator that a reduction to one element repeats.
std::optional<std::string_view> stepOfReduction(std::string_view op) {
  static const std::map<std::string_view, std::string_view> kSteps = {
      {"sum.dim_IntList", "add.Tensor"},
      {"prod.dim_int", "mul.Tensor"},
      {"amax", "maximum"},
      {"amin", "minimum"}};
  return kSteps.contains(op) ? std::optional(kSteps.at(op)) : std::nullopt;
}

MaybeExpr foldElement(std::string_view op, const Args &x, const Index &at, const Type &result) {
  if (op == "_shape_as_tensor")
    return x[0].tensor->size(at[0].constant().value());
  if (op == "full")
    return numberIn(x[1]);
  if (op == "arange.start_step")
    return numberIn(x[0]) + at[0] * numberIn(x[2]);
  if (!std::ranges::all_of(x, isKnown))
    return std::nullopt;
  if (std::optional<std::string_view> step = stepOfReduction(op)) {
    const std::vector<Expr> &terms = *(*x[0].tensor)->elements;
    if (terms.empty() || product(result.shape) != 1 || isFloating(result.dtype))
      return std::nullopt;
    MaybeExpr total = terms[0];
    for (size_t term = 1; total && term < terms.size(); ++term)
      total = foldPointwise(*step, {*total, terms[term]}, result.dtype, result.dtype);
    return total;
  }
  if (op == "cat" || x[0].tensor)
    if (MaybeExpr moved = movedElement(op, x, at, result.shape))
      return moved;

  std::vector<Expr> operands;
  std::optional<DType> operandType;
  for (const Arg &argument : x) {
    if (argument.isList || (argument.tensor && argument.tensor->rank() > at.size()) ||
        (argument.tensor && argument.tensor->numel() == 0))
      return std::nullopt;
    if (!argument.tensor && !argument.number)
      continue;
    Expr operand = broadcastElement(argument, at).value();
    operands.push_back(operand);
    if (argument.tensor && (!operandType || operandType == DType::Bool))
      operandType = argument.tensor->dtype();
  }
  return operandType ? foldPointwise(op, operands, *operandType, result.dtype) : std::nullopt;
}

} // namespace

std::optional<std::vector<Expr>> fold(std::string_view op, const Args &arguments,
                                      const Type &result) {
  if (!isSmall(result.shape) || product(result.shape) == 0)
    return std::nullopt;
  std::vector<Expr> elements;
  for (int64_t position = 0; provably(isLess(position, product(result.shape))); ++position) {
    Index at = result.shape.empty() ? Index() : delinearize(position, result.shape);
    MaybeExpr element = foldElement(op, arguments, at, result);
    if (!element)
      return std::nullopt;
    elements.push_back(asElement(*element, result.dtype));
  }
  return elements;
}

} // namespace pumice::onnx
