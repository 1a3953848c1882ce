// Dtypes and shapes from the registry, for a front end whose files do not record them.
#pragma once

#include "pumice/Ops/Registry.h"

namespace pumice::ops {

/// Lowers one node into a graph that is then thrown away.
class Inference {
public:
  explicit Inference(const SourceNode &node);

  /// Stands for an operand.
  Tensor operand(DType dtype, const Shape &shape);
  /// The results of `op`, or the error that lowering it would give. A size that depends on the data
  /// is in terms of a symbol that means nothing outside this object.
  Tensors resultsOf(const Operator &op, const std::vector<Argument> &passed);

private:
  Module module_;
  Builder builder_{module_, module_.entry()};
};

} // namespace pumice::ops
