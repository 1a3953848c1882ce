#include "pumice/IR/Primitives.h"

#include <llvm/ADT/STLExtras.h>

#include <array>
#include <cmath>

namespace pumice {
namespace {

/// Calls `visit` on each field of `primitive` that is a body.
template <class Variant, class Visit> void forEachBodyField(Variant &primitive, Visit visit) {
  auto all = [&](auto &...fields) { (visit(fields), ...); };
  auto each = [&](auto &...lists) { (llvm::for_each(lists, visit), ...); };
  if (auto *map = std::get_if<prim::Map>(&primitive)) {
    all(map->element);
  } else if (auto *reduce = std::get_if<prim::Reduce>(&primitive)) {
    all(reduce->term);
    if (reduce->limit)
      all(*reduce->limit);
  } else if (auto *product = std::get_if<prim::Contraction>(&primitive)) {
    all(product->lhs, product->rhs, product->addend);
  } else if (auto *attention = std::get_if<prim::Attention>(&primitive)) {
    all(attention->query, attention->key, attention->value, attention->score);
    if (attention->keyLimit)
      all(*attention->keyLimit);
  } else if (auto *scan = std::get_if<prim::Scan>(&primitive)) {
    all(scan->term);
  } else if (auto *sort = std::get_if<prim::Sort>(&primitive)) {
    all(sort->key);
  } else if (auto *scatter = std::get_if<prim::Scatter>(&primitive)) {
    all(scatter->initial, scatter->update, scatter->mask);
    each(scatter->destination);
  } else if (auto *fourier = std::get_if<prim::Fourier>(&primitive)) {
    all(fourier->real, fourier->imaginary);
  } else if (auto *recurrence = std::get_if<prim::Recurrence>(&primitive)) {
    each(recurrence->weights, recurrence->initial, recurrence->next);
  } else if (auto *read = std::get_if<prim::Read>(&primitive)) {
    all(read->value);
  }
}

} // namespace

std::string_view nameOf(const Primitive &primitive) {
  static constexpr std::array<std::string_view, std::variant_size_v<Primitive>> kNames = {
      "input", "weight",  "state",   "map",   "reduce", "contract", "attention", "scan",
      "sort",  "scatter", "fourier", "recur", "read",   "branch",   "repeat",    "result"};
  const auto *loop = std::get_if<prim::Loop>(&primitive);
  return loop && loop->test ? "while" : kNames[primitive.index()];
}

std::vector<Scalar> bodiesOf(const Primitive &primitive) {
  std::vector<Scalar> bodies;
  forEachBodyField(primitive, [&](Scalar body) { bodies.push_back(body); });
  return bodies;
}

void rewriteBodies(Primitive &primitive, const std::function<Scalar(Scalar)> &rewrite) {
  forEachBodyField(primitive, [&](Scalar &body) { body = rewrite(body); });
}

Index prim::Scatter::destinationIndex() const {
  Index at;
  for (Scalar position : destination)
    at.push_back(position.op() == ScalarOp::Constant ? position->bits : position->index.at(0));
  return at;
}

std::string toString(Combine combine) {
  static constexpr std::array kNames = {"sum", "product", "max", "min", "replace"};
  return kNames[static_cast<size_t>(combine)];
}

Scalar identityOf(Combine combine, DType dtype) {
  DType type = computeType(dtype);
  if (combine != Combine::Max && combine != Combine::Min)
    return Scalar::integer(combine == Combine::Product ? 1 : 0, type);
  bool lowest = combine == Combine::Max;
  if (isFloating(type))
    return Scalar::real(lowest ? -INFINITY : INFINITY, type);
  if (type == DType::Bool)
    return Scalar::boolean(!lowest);
  // Within the range of `dtype`, since a scatter stores it.
  if (dtype == DType::U8)
    return Scalar::integer(lowest ? 0 : UINT8_MAX, type);
  int64_t largest = INT64_MAX >> (64 - 8 * byteSize(dtype));
  return Scalar::integer(lowest ? -largest - 1 : largest, type);
}

Scalar combined(Combine combine, Scalar accumulated, Scalar term) {
  bool logical = term.type() == DType::Bool;
  switch (combine) {
  case Combine::Sum:
    return logical ? accumulated | term : accumulated + term;
  case Combine::Product:
    return logical ? accumulated & term : accumulated * term;
  case Combine::Max:
    return max(accumulated, term);
  case Combine::Min:
    return min(accumulated, term);
  case Combine::Replace:
    break;
  }
  return term;
}

} // namespace pumice
