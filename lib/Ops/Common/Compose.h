// Lets a composite operator use the definitions of its parts.
#pragma once

#include "pumice/Ops/Definition.h"

namespace pumice::ops {

/// A positional argument.
struct Passed {
  Passed(const Tensor &tensor) : argument{.kind = Argument::Kind::Tensor, .tensor = tensor} {}
  Passed(Number number) : argument{.kind = Argument::Kind::Number, .number = number} {}
  Passed(std::string text) : argument{.kind = Argument::Kind::Text, .text = std::move(text)} {}
  Passed(const Shape &sizes);

  Argument argument;
};

/// The results of the operator `name`, such as "aten.linear.default". The caller's constraints must
/// imply its own.
Tensors applyOperator(Builder &b, std::string_view name, std::initializer_list<Passed> arguments);

} // namespace pumice::ops
