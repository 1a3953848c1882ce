#include "Definition.h"

#include "pumice/Support/Error.h"

#include <algorithm>
#include <map>

namespace pumice {
namespace {

struct KindSyntax {
  std::set<std::string> attributes;
  size_t bodies = 0;
  /// It may have more bodies than that, by its shape or as an option.
  bool takesMore = false;
  size_t blocks = 0;
};

const std::map<std::string, KindSyntax, std::less<>> &kindSyntaxes() {
  static const std::map<std::string, KindSyntax, std::less<>> kinds = {
      {"weight", {}},
      {"state", {}},
      {"map", {{}, 1}},
      {"reduce", {{"combine", "over"}, 1, true}},
      {"contract", {{"over"}, 3}},
      {"attention", {{"over", "zero_masked_rows"}, 4, true}},
      {"scan", {{"combine", "along"}, 1}},
      {"sort", {{"along", "among", "descending"}, 1}},
      {"scatter", {{"combine", "over", "distinct"}, 3, true}},
      {"fourier", {{"along", "among", "inverse"}, 2}},
      {"recur", {{"over"}, 3, true}},
      {"read", {{"into"}, 1}},
      {"branch", {.attributes = {"over", "of"}, .blocks = 2}},
      {"while", {.attributes = {"over", "of", "into", "carrying"}, .blocks = 2}},
      {"repeat", {.attributes = {"over", "of", "into", "carrying", "slicing"}, .blocks = 1}},
      {"result", {{"of", "number"}}}};
  return kinds;
}

template <class... Parts> void requireOf(const TextDefinition &text, bool holds, Parts... parts) {
  if (!holds)
    fail(ErrorKind::BadInput, text.kind, " takes ", parts...);
}

/// The body after the `usual` ones, if there is one.
std::optional<Scalar> optionalBody(const TextDefinition &text, size_t usual) {
  requireOf(text, text.bodies.size() <= usual + 1, "at most ", usual + 1, " bodies");
  return text.bodies.size() > usual ? std::optional(text.bodies[usual]) : std::nullopt;
}

Primitive controlFlowOf(const TextDefinition &text) {
  requireOf(text, !text.over.empty(), "a condition or count after 'over'");
  prim::ControlFlow calls{text.operands, {text.over.begin() + 1, text.over.end()}};
  if (text.kind == "branch")
    return prim::Branch{calls, text.over[0], text.blocks[0], text.blocks[1]};
  std::optional<FunctionId> test;
  if (text.kind == "while")
    test = text.blocks[0];
  return prim::Loop{calls,        test,        text.over[0], text.blocks.back(),
                    text.carried, text.sliced, text.symbol};
}

Primitive recurrenceOf(const TextDefinition &text, const Shape &shape) {
  int64_t parts = shape.size() == 4 ? shape[1].constant().value_or(0) : 0;
  requireOf(text, text.over.size() == 1 && parts > 0 && parts <= std::ssize(text.bodies) / 2,
            "one inner axis, the gates' weights, and a first and a next value for each part");
  auto end = text.bodies.end();
  return prim::Recurrence{text.over[0],
                          {text.bodies.begin(), end - 2 * parts},
                          {end - 2 * parts, end - parts},
                          {end - parts, end}};
}

} // namespace

bool isPrimitiveKind(std::string_view word) { return kindSyntaxes().contains(word); }

Shape TextDefinition::extents(const Shape &shape) const {
  Shape all = shape;
  if (among && axis < all.size())
    all[axis] = *among;
  all.insert(all.end(), over.begin(), over.end());
  return all;
}

Primitive TextDefinition::primitive(const Shape &shape) const {
  const KindSyntax &syntax = kindSyntaxes().at(kind);
  for (const std::string &word : given)
    requireOf(*this, syntax.attributes.contains(word), "no '", word, "'");
  requireOf(*this,
            syntax.takesMore ? bodies.size() >= syntax.bodies : bodies.size() == syntax.bodies,
            syntax.bodies, syntax.bodies == 1 ? " body" : " bodies");
  requireOf(*this, blocks.size() == syntax.blocks, syntax.blocks, " blocks");
  Expr length = among.value_or(axis < shape.size() ? shape[axis] : 0);

  if (isControlFlow())
    return controlFlowOf(*this);
  if (isStored())
    return kind == "weight" ? Primitive(prim::Weight{data}) : prim::State{data};
  if (kind == "map")
    return prim::Map{bodies[0]};
  if (kind == "reduce")
    return prim::Reduce{combine, over, bodies[0], optionalBody(*this, 1)};
  if (kind == "contract")
    return prim::Contraction{over, bodies[0], bodies[1], bodies[2]};
  if (kind == "attention") {
    requireOf(*this, over.size() == 2, "two inner axes");
    return prim::Attention{over[0],
                           over[1],
                           bodies[0],
                           bodies[1],
                           bodies[2],
                           bodies[3],
                           optionalBody(*this, 4),
                           given.contains("zero_masked_rows")};
  }
  if (kind == "scan")
    return prim::Scan{combine, axis, bodies[0]};
  if (kind == "sort")
    return prim::Sort{axis, length, given.contains("descending"), bodies[0]};
  if (kind == "scatter")
    return prim::Scatter{combine,
                         over,
                         bodies[0],
                         bodies[1],
                         bodies[2],
                         {bodies.begin() + 3, bodies.end()},
                         given.contains("distinct")};
  if (kind == "fourier")
    return prim::Fourier{axis, length, given.contains("inverse"), bodies[0], bodies[1]};
  if (kind == "recur")
    return recurrenceOf(*this, shape);
  if (kind == "read")
    return prim::Read{bodies[0], symbol};
  requireOf(*this, operands.size() == 1, "one operand");
  return prim::Result{operands[0], axis};
}

} // namespace pumice
