#include "Common/Compose.h"

#include "Registry/Binding.h"

namespace pumice::ops {

Passed::Passed(const Shape &sizes) : argument{.kind = Argument::Kind::List} {
  for (Expr size : sizes)
    argument.items.push_back(Passed(Number{size}).argument);
}

Tensors applyOperator(Builder &b, std::string_view name, std::initializer_list<Passed> arguments) {
  std::vector<Argument> passed;
  for (const Passed &each : arguments)
    passed.push_back(each.argument);
  const Operator &op = operators().at(std::string(name));
  std::vector<Argument> bound = bindArguments(op, passed);
  // Nothing is Recorded of a part.
  bound.emplace_back();
  return op.definition->lowering(b, bound).tensors;
}

} // namespace pumice::ops
