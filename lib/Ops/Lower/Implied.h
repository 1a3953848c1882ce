// Nodes that the importer makes, and that no model calls as operators. So the registry lacks them.
#pragma once

#include "pumice/Ops/Definition.h"

namespace pumice::ops {

/// "pumice.decode" and "pumice.encode". Nothing for any other operator.
std::optional<Tensor> applyEncoding(Builder &b, std::string_view op,
                                    const std::vector<Argument> &passed);

/// The nodes by which tensors enter and leave a `vmap`. Nothing for any other operator.
std::optional<Tensor> applyBatching(Builder &b, std::string_view op,
                                    const std::vector<Argument> &passed);

} // namespace pumice::ops
