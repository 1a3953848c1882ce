#include "Lower/NodeLowerer.h"

#include "Common/Pointwise.h"
#include "Lower/Implied.h"
#include "Registry/Binding.h"
#include "pumice/IR/Misfit.h"
#include "pumice/Import/NumberOps.h"

#include <algorithm>

namespace pumice::ops {
namespace {

constexpr std::string_view kIfValid =
    ". Export the model again; if PyTorch runs this call, please report it.";

bool isGivenByCall(Expr size) {
  return std::ranges::all_of(symbolsOf(size),
                             [](Expr symbol) { return symbol->origin == SymbolOrigin::Input; });
}

/// What a definition reads as `Recorded`.
Argument recordOf(const Model &model, const ModelNode &node) {
  Argument record;
  for (ValueRef result : node.results) {
    Argument &sizes = record.items.emplace_back(
        Argument{.kind = Argument::Kind::List, .dtype = model[result].dtype});
    for (Expr size : model[result].shape)
      sizes.items.push_back({.kind = Argument::Kind::Number, .number = {size}});
  }
  if (node.results.empty())
    return record;
  const ModelValue &first = model[node.results[0]];
  record.number = {first.number};
  if (first.isChannelsLast)
    record.text = "channels_last";
  return record;
}

std::string remedyForLacking(const std::string &op) {
  if (decomposes(op))
    return "; pass the exported program to pumice.lower, or call run_decompositions() before "
           "saving: either replaces it";
  if (op.starts_with("higher_order."))
    return "";
  return concat("; give one as a PyTorch function, with pumice.lower(exported, operators={\"", op,
                "\": function}), or as a graph, with --operator ", op, "=FILE");
}

/// Tracing assumed that no dynamic size is 1, so only sizes that can never agree are a mismatch.
void crossCheck(const Tensor &inferred, const ModelValue &recorded) {
  bool agrees = inferred.dtype() == recorded.dtype && inferred.rank() == recorded.shape.size();
  for (size_t axis = 0; agrees && axis < inferred.rank(); ++axis)
    agrees = isEqual(inferred.size(axis), recorded.shape[axis]) != Expr(0);
  require(agrees, "its definition gives ", inferred.dtype(), inferred.shape(), " for '",
          recorded.name, "', but the model records ", recorded.dtype, recorded.shape,
          "; PyTorch traces a few unusual calls wrongly, so try another spelling or release");
}

} // namespace

NodeLowerer::NodeLowerer(const Model &model, Module &module, Graph &graph, OwnOperators own)
    : model_(model), own_(std::move(own)), outermost_(module, graph), values_(model.values.size()),
      used_(model.usedValues()) {}

void NodeLowerer::define(ValueRef ref, const Tensor &tensor) {
  values_[static_cast<size_t>(ref)] = {.kind = Argument::Kind::Tensor, .tensor = tensor};
  const Shape &recorded = model_[ref].shape;
  for (size_t axis = 0; axis < std::min(recorded.size(), tensor.rank()); ++axis)
    standIns_.note(recorded[axis], tensor.size(axis));
}

void NodeLowerer::define(ValueRef ref, Number number) {
  values_[static_cast<size_t>(ref)] = {.kind = Argument::Kind::Number, .number = number};
  standIns_.note(model_[ref].number, number.value);
}

Argument NodeLowerer::resolve(const ModelArgument &argument) const {
  if (const auto *ref = argument.as<ValueRef>())
    return values_[static_cast<size_t>(*ref)];
  if (const auto *number = argument.as<ModelNumber>())
    return {.kind = Argument::Kind::Number,
            .number = {standIns_.resolve(number->value), number->kind == PortKind::Boolean}};
  if (const auto *text = argument.as<std::string>())
    return {.kind = Argument::Kind::Text, .text = *text};
  if (const auto *dtype = argument.as<DType>())
    return {.kind = Argument::Kind::DType, .dtype = *dtype};
  Argument resolved;
  if (const auto *list = argument.as<ModelList>()) {
    resolved.kind = Argument::Kind::List;
    for (const ModelArgument &item : *list)
      resolved.items.push_back(resolve(item));
  }
  return resolved;
}

void NodeLowerer::lower(const ModelNode &node) {
  builder_->setSource(node.source);
  size_t guardCount = graph().guards.size();
  std::string subject = concat("node '", sourceOf(node).name, "' (", sourceOf(node).op, "): ");
  try {
    require(node.obstacle.empty(), node.obstacle);
    if (isHigherOrder(node.op))
      lowerHigherOrder(node);
    else
      defineResults(node, applyOrLeaveEmpty(node));
  } catch (const Misfit &misfit) {
    // A definition that is given what PyTorch would refuse breaks a rule of the IR.
    fail(ErrorKind::BadInput, subject, "its arguments do not fit together: ", misfit.what(),
         kIfValid);
  } catch (const Error &error) {
    std::string_view message = error.what();
    if (error.kind() != ErrorKind::Unsupported)
      fail(error.kind(), message.starts_with("node '") ? "" : subject, message);
    graph().guards.resize(guardCount);
    refuse(node, error.what());
  } catch (const std::out_of_range &) {
    fail(ErrorKind::BadInput, subject, "the ranks and lengths of its arguments do not fit together",
         kIfValid);
  }
}

Results NodeLowerer::applyOrLeaveEmpty(const ModelNode &node) {
  size_t guardCount = graph().guards.size();
  try {
    return apply(node);
  } catch (const Error &error) {
    auto isEmpty = [&](ValueRef ref) {
      const ModelValue &result = model_[ref];
      return result.kind == PortKind::Tensor && product(result.shape) == 0 &&
             std::ranges::all_of(result.shape, isGivenByCall);
    };
    if (error.kind() != ErrorKind::BadInput || node.results.empty() ||
        !std::ranges::all_of(node.results, isEmpty))
      throw;
  }
  graph().guards.resize(guardCount);
  std::vector<Tensor> results;
  for (ValueRef ref : node.results)
    results.push_back(full(*builder_, model_[ref].shape, model_[ref].dtype, {}));
  return results;
}

Results NodeLowerer::apply(const ModelNode &node) {
  std::vector<Argument> passed;
  for (const NamedArgument &argument : node.arguments) {
    passed.push_back(resolve(argument.value));
    passed.back().name = argument.name;
  }
  if (std::optional<Results> results = applyOwnOperator(node, passed))
    return *results;
  if (isNumberOp(node.op))
    return applyToNumbers(*builder_, node.op, passed);
  for (auto *applyImplied : {applyEncoding, applyBatching})
    if (std::optional<Tensor> result = applyImplied(*builder_, node.op, passed))
      return *result;
  Results results = applyDefinition(node, passed);
  guardAgainstOverflow(*builder_, model_, passed, results);
  return results;
}

Results NodeLowerer::applyDefinition(const ModelNode &node, const std::vector<Argument> &passed) {
  const Operator *op = findOperator(node.op);
  if (op == nullptr)
    fail(ErrorKind::Unsupported, "Pumice has no definition of ", node.op,
         remedyForLacking(node.op));

  std::vector<Argument> arguments = bindArguments(*op, passed);
  Argument recorded = recordOf(model_, node);
  // An in-place operator records the dtype of its target, not of what it computes.
  std::vector<DType> resultTypes =
      node.inPlace ? std::vector<DType>() : Parameter<Recorded>::read(recorded).dtypes;
  for (const Constraint &constraint : op->constraints())
    if (std::optional<std::string> breach = findBreach(constraint, arguments, resultTypes))
      fail(ErrorKind::Unsupported, *breach);

  arguments.push_back(std::move(recorded));
  return op->definition->lowering(*builder_, arguments);
}

void NodeLowerer::defineResults(const ModelNode &node, Results results) {
  for (size_t position = 0; position < node.results.size(); ++position) {
    ValueRef ref = node.results[position];
    const ModelValue &recorded = model_[ref];
    if (recorded.kind == PortKind::None)
      continue;
    if (recorded.kind != PortKind::Tensor && results.number) {
      define(ref, *results.number);
      continue;
    }
    // PyTorch gives an empty tensor for an extra result that only training needs.
    bool isEmptyToo =
        position < results.tensors.size() && results.tensors[position].shape() == Shape{0};
    if (position > 0 && recorded.shape == Shape{0} && !isEmptyToo) {
      define(ref, full(*builder_, recorded.shape, recorded.dtype, {}));
      continue;
    }
    require(recorded.kind == PortKind::Tensor && position < results.tensors.size(),
            "its definition gives no value for '", recorded.name, "'");
    Tensor tensor = results.tensors[position];
    if (node.inPlace)
      tensor = convert(*builder_, tensor, recorded.dtype);
    // Some releases record a wrong shape for an LSTM's last state, which most models ignore.
    if (position == 0 || used_[static_cast<size_t>(ref)])
      crossCheck(tensor, recorded);
    define(ref, tensor);
  }
}

void NodeLowerer::refuse(const ModelNode &node, const std::string &reason) {
  SourceNode &source = sourceOf(node);
  if (source.placement != Placement::Unsupported) {
    source.placement = Placement::Unsupported;
    source.reason = reason;
  }
  for (ValueRef ref : node.results) {
    const ModelValue &recorded = model_[ref];
    if (recorded.kind == PortKind::Tensor)
      define(ref, builder_->input(recorded.name, recorded.dtype, recorded.shape));
    else if (recorded.kind != PortKind::None)
      define(ref, Number{recorded.number, recorded.kind == PortKind::Boolean});
  }
}

} // namespace pumice::ops
