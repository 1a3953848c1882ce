// cond, while_loop, map and scan.
#include "Common/ControlFlow.h"
#include "Common/Lowering.h"
#include "Lower/NodeLowerer.h"

#include <llvm/Support/SaveAndRestore.h>

namespace pumice::ops {
namespace {

/// A loop is unrolled if that makes no more nodes than this.
constexpr size_t kMostUnrolledNodes = 512;

/// Control flow hands over only tensors, so a number travels as one with no axes.
Tensor asTensor(Builder &b, const Argument &value) {
  if (value.tensor)
    return *value.tensor;
  require(value.kind == Argument::Kind::Number && !value.number.value.isReal(),
          "it passes on something that is neither a tensor nor an integer");
  DType dtype = value.number.isBool ? DType::Bool : DType::I64;
  return b.map({}, dtype, [&](const Index &) { return Scalar::of(value.number.value, dtype); });
}

Tensors asTensors(Builder &b, const std::vector<Argument> &values) {
  Tensors tensors;
  for (const Argument &value : values)
    tensors.push_back(asTensor(b, value));
  return tensors;
}

Expr truthOf(Builder &b, const Argument &predicate) {
  if (!predicate.tensor)
    return negation(isEqual(Parameter<Number>::read(predicate).value, 0));
  const Tensor &tensor = *predicate.tensor;
  b.guard(isEqual(tensor.numel(), 1), "its condition must have one element");
  return b.read(cast(tensor(Index(tensor.rank())), DType::Bool));
}

} // namespace

bool isHigherOrder(std::string_view op) {
  return op == "higher_order.cond" || op == "higher_order.while_loop" ||
         op == "higher_order.map_impl" || op == "higher_order.scan";
}

void NodeLowerer::defineHandedOver(ValueRef ref, const Tensor &tensor) {
  const ModelValue &recorded = model_[ref];
  if (recorded.kind == PortKind::Tensor)
    return define(ref, tensor);
  require(tensor.rank() == 0 && !isFloating(tensor.dtype()), "'", recorded.name,
          "' should be an integer");
  define(ref, Number{builder_->read(tensor({})), recorded.kind == PortKind::Boolean});
}

std::vector<Argument> NodeLowerer::lowerBlock(const ModelBlock &body, Block &block,
                                              const Tensors &parameters,
                                              const std::vector<Argument> &others) {
  require(body.parameters.size() == parameters.size() + others.size(), "its body takes ",
          body.parameters.size(), " operands, not ", parameters.size() + others.size());
  NodeId owner = builder_->source().value();
  llvm::SaveAndRestore inside(builder_, &block.builder());
  llvm::SaveAndRestore knownOutside(standIns_);
  for (size_t position = 0; position < parameters.size(); ++position)
    defineHandedOver(body.parameters[position], parameters[position]);
  for (size_t position = 0; position < others.size(); ++position) {
    Argument &value = values_[static_cast<size_t>(body.parameters[parameters.size() + position])];
    value = others[position];
    if (value.tensor)
      value.tensor = block.capture(*value.tensor);
  }
  for (const ModelNode &node : body.nodes)
    lower(node);
  builder_->setSource(owner);
  return resolve(body.results).items;
}

void NodeLowerer::lowerHigherOrder(const ModelNode &node) {
  auto subgraph = [&](size_t position) -> const ModelBlock & {
    const auto *block = node.arguments.at(position).value.as<Subgraph>();
    require(block != nullptr, "argument ", position, " should be a subgraph");
    return **block;
  };
  auto list = [&](size_t position) {
    return position < node.arguments.size() ? resolve(node.arguments[position].value).items
                                            : std::vector<Argument>();
  };
  auto bodyOf = [&](size_t position, size_t others) -> BlockBody {
    return [=, this](Block &block, const Tensors &parameters) {
      return asTensors(block.builder(),
                       lowerBlock(subgraph(position), block, parameters, list(others)));
    };
  };
  auto mostUnrolled = [&] {
    return static_cast<int64_t>(kMostUnrolledNodes / (subgraph(0).nodes.size() + 1));
  };

  Builder &b = *builder_;
  Tensors results;
  if (node.op == "higher_order.cond") {
    results =
        buildBranch(b, truthOf(b, resolve(node.arguments.at(0).value)), bodyOf(1, 3), bodyOf(2, 3));
  } else if (node.op == "higher_order.while_loop") {
    auto test = [&](Block &block, const Tensors &carried) {
      return truthOf(block.builder(), lowerBlock(subgraph(0), block, carried, list(3)).at(0));
    };
    results = buildWhile(b, asTensors(b, list(2)), test, bodyOf(1, 3));
  } else if (node.op == "higher_order.scan") {
    Tensors carried = asTensors(b, list(1));
    results = buildRepeat(b, carried, asTensors(b, list(2)), mostUnrolled(), bodyOf(0, 3));
  } else {
    results = buildRepeat(b, {}, asTensors(b, list(1)), mostUnrolled(), bodyOf(0, 2));
  }
  require(results.size() == node.results.size(), "it gives ", results.size(),
          " results, but the model records ", node.results.size());
  for (size_t position = 0; position < results.size(); ++position)
    defineHandedOver(node.results[position], results[position]);
}

} // namespace pumice::ops
