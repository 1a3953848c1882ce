// What the text form says of a value after its type, and the primitive that this makes.
#pragma once

#include "pumice/IR/Graph.h"

#include <set>

namespace pumice {

struct TextDefinition {
  std::string kind;
  /// The words of the attributes that were given.
  std::set<std::string> given;
  Combine combine = Combine::Sum;
  /// After `over`: the inner extents, or for control flow its condition or count and the symbols
  /// that it awaits.
  std::vector<Expr> over;
  std::optional<Expr> among;
  unsigned axis = 0;
  unsigned carried = 0;
  unsigned sliced = 0;
  Expr symbol;
  std::vector<ValueId> operands;
  TensorData data;
  std::vector<Scalar> bodies;
  std::vector<FunctionId> blocks;

  bool isControlFlow() const { return kind == "branch" || kind == "while" || kind == "repeat"; }
  bool isStored() const { return kind == "weight" || kind == "state"; }
  bool hasBodies() const { return !isStored() && !isControlFlow() && kind != "result"; }
  /// Those of the variables that the bodies may use.
  Shape extents(const Shape &shape) const;
  /// Throws if the attributes, bodies or blocks are not those that the kind takes.
  Primitive primitive(const Shape &shape) const;
};

bool isPrimitiveKind(std::string_view word);

} // namespace pumice
