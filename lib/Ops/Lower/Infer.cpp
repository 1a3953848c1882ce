#include "pumice/Ops/Infer.h"

#include "Registry/Binding.h"

namespace pumice::ops {

Inference::Inference(const SourceNode &node) {
  module_.nodes.push_back(node);
  builder_.setSource(0);
}

Tensor Inference::operand(DType dtype, const Shape &shape) {
  return builder_.input("operand", dtype, shape);
}

Tensors Inference::resultsOf(const Operator &op, const std::vector<Argument> &passed) {
  std::vector<Argument> arguments = bindArguments(op, passed);
  for (const Constraint &constraint : op.constraints())
    if (std::optional<std::string> breach = findBreach(constraint, arguments, {}))
      fail(ErrorKind::Unsupported, "for ", op.schema.name, ", ", *breach);
  arguments.emplace_back(); // Nothing is Recorded.
  return op.definition->lowering(builder_, arguments).tensors;
}

} // namespace pumice::ops
