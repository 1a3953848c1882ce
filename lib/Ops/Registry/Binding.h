// Fits the arguments of a node to an operator's definition.
#pragma once

#include "pumice/Ops/Registry.h"

namespace pumice::ops {

/// One argument for each parameter of the definition, from those passed by name or by position.
std::vector<Argument> bindArguments(const Operator &op, std::vector<Argument> passed);

/// How a node with these arguments and result dtypes breaks `constraint`, if it does.
std::optional<std::string> findBreach(const Constraint &constraint,
                                      std::span<const Argument> arguments,
                                      std::span<const DType> results);

} // namespace pumice::ops
