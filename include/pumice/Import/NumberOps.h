// Python's arithmetic on sizes: the `_operator.*`, `math.*` and `torch.sym_*` nodes.
#pragma once

#include "pumice/Import/Model.h"

namespace pumice {

bool isNumberOp(std::string_view op);

/// Applies such an operator to its arguments, in order. Throws if their count or kinds are wrong.
ModelNumber applyNumberOp(std::string_view op, std::span<const ModelNumber> operands);

/// What Python asks of the operands, where it would otherwise raise an exception.
Guard domainOf(std::string_view op, std::span<const ModelNumber> operands);

/// Whether the nearest float may stand for an integer operand that is past 64 bits.
bool takesWideIntegers(std::string_view op);

} // namespace pumice
