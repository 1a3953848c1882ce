// A user's own operator is a small model, lowered in the place of each node that calls it.
#include "Common/Lowering.h"
#include "Lower/NodeLowerer.h"
#include "pumice/Import/Import.h"
#include "pumice/Ops/Registry.h"

#include <algorithm>

namespace pumice::ops {
namespace {

/// A list also goes by `name_0`, `name_1` and so on, as torch.export names its items.
void addByName(std::map<std::string, Argument> &named, const std::string &name,
               const Argument &argument, const Model &definition) {
  if (argument.kind != Argument::Kind::List ||
      std::ranges::count(definition.inputs, name, &ModelPort::name) != 0) {
    named.emplace(name, argument);
    return;
  }
  for (size_t position = 0; position < argument.items.size(); ++position)
    addByName(named, concat(name, "_", position), argument.items[position], definition);
}

/// Matches the inputs of a definition with the arguments of a node, or refuses the definition.
class OperatorCall {
public:
  OperatorCall(const Model &definition, const std::vector<Argument> &passed)
      : definition_(definition) {
    std::map<std::string, Argument> named;
    for (const Argument &argument : passed)
      addByName(named, argument.name, argument, definition);
    for (const ModelPort &input : definition.inputs) {
      auto given = named.extract(input.name);
      require(!given.empty(), "it has an input '", input.name, "' that the node does not pass");
      match(input, arguments_.emplace_back(given.mapped()));
    }
    if (!named.empty())
      fail(ErrorKind::Unsupported, "it has no input named '", named.begin()->first, "'");
    for (const Guard &guard : definition.guards)
      guards_.push_back({withSizes(guard.condition), guard.message});
    for (const auto &[declared, given] : sizePairs_)
      guards_.push_back({isEqual(withSizes(declared), given),
                         concat("the size ", given, " must be its definition's ", declared)});
    for (const Guard &guard : guards_)
      require(guard.condition != Expr(0), guard.message);
  }

  /// One for each input.
  const std::vector<Argument> &arguments() const { return arguments_; }
  const std::vector<Guard> &guards() const { return guards_; }
  const std::unordered_map<Expr, Expr> &sizes() const { return sizes_; }

private:
  void match(const ModelPort &input, const Argument &given) {
    const auto *ref = input.value.as<ValueRef>();
    if (ref && definition_[*ref].kind == PortKind::Tensor) {
      const ModelValue &declared = definition_[*ref];
      if (!given.tensor)
        fail(ErrorKind::Unsupported, "its input '", input.name,
             "' is a tensor, and the node's not");
      require(given.tensor->dtype() == declared.dtype &&
                  given.tensor->rank() == declared.shape.size(),
              "its input '", input.name, "' is ", declared.dtype, declared.shape,
              ", but the node passes ", given.tensor->dtype(), given.tensor->shape());
      for (size_t axis = 0; axis < declared.shape.size(); ++axis)
        bind(declared.shape[axis], given.tensor->size(axis));
    } else if (const auto *fixed = input.value.as<ModelNumber>(); ref || fixed) {
      Expr declared = ref ? definition_[*ref].number : fixed->value;
      require(given.kind == Argument::Kind::Number &&
                  (!ref || declared.isReal() || !given.number.value.isReal()),
              "its input '", input.name, "' is not the kind of number that the node passes");
      bind(declared, declared.isReal() ? toReal(given.number.value) : given.number.value);
    } else {
      const auto *text = input.value.as<std::string>();
      require(text ? given.kind == Argument::Kind::Text && given.text == *text
                   : given.kind == Argument::Kind::None,
              "it is for another value of '", input.name, "'");
    }
  }

  /// A symbol takes the value at its first use. Every other use must agree.
  void bind(Expr declared, Expr given) {
    if (declared.kind() != ExprKind::Symbol || !sizes_.emplace(declared, given).second) {
      sizePairs_.emplace_back(declared, given);
    } else if (!declared.isReal()) {
      Interval range = declared.range();
      guards_.push_back(
          {both(range.lower == Interval::kNoLower ? 1 : isAtMost(range.lower, given),
                range.upper == Interval::kNoUpper ? 1 : isAtMost(given, range.upper)),
           concat("the size ", given, " must lie in the range of its definition's ", declared)});
    }
  }

  Expr withSizes(Expr declared) const {
    return rewrite(declared, [&](Expr part) -> std::optional<Expr> {
      if (part.kind() != ExprKind::Symbol)
        return std::nullopt;
      require(sizes_.contains(part), "its symbol ", part, " is not by itself the size of an input");
      return sizes_.at(part);
    });
  }

  const Model &definition_;
  std::vector<Argument> arguments_;
  std::unordered_map<Expr, Expr> sizes_;
  std::vector<std::pair<Expr, Expr>> sizePairs_;
  std::vector<Guard> guards_;
};

void attributeTo(NodeId source, std::vector<ModelNode> &nodes) {
  for (ModelNode &node : nodes) {
    node.source = source;
    for (NamedArgument &argument : node.arguments)
      if (const auto *subgraph = argument.value.as<Subgraph>()) {
        auto block = std::make_shared<ModelBlock>(**subgraph);
        attributeTo(source, block->nodes);
        argument.value = Subgraph(block);
      }
  }
}

/// An archive holds no schema, so PyTorch's convention, as in `mylib.scale_.default`, must serve.
bool isNamedAsWriting(std::string_view op) {
  std::string_view name = op.substr(0, op.rfind('.'));
  return name.ends_with('_') && !name.ends_with("__");
}

void requirePure(const Model &definition, const ModelNode &node) {
  bool writes = std::ranges::any_of(definition.weights,
                                    [](const auto &each) { return each.update.has_value(); }) ||
                std::ranges::any_of(definition.outputs,
                                    [](const auto &each) { return each.mutatedInput.has_value(); });
  require(!writes && !node.results.empty() && !isNamedAsWriting(node.op),
          "an operator that writes a tensor cannot be given as a file; give it as a function");
  require(definition.outputs.size() == node.results.size(), "it has ", definition.outputs.size(),
          " outputs for the node's ", node.results.size(), " results");
}

} // namespace

void checkOwnOperatorsAreUsed(const Model &model, const OwnOperators &own, const FlagUses &uses) {
  for (const OwnOperator &each : own) {
    auto calls = [&](const Model &caller) {
      return std::ranges::any_of(caller.sources, [&](const SourceNode &node) {
        return namesOperator(each.name, node.op);
      });
    };
    bool isCalled = calls(model) || std::ranges::any_of(own, [&](const OwnOperator &other) {
                      return other.name != each.name && calls(*other.definition);
                    });
    uses.note("--operator " + each.name, isCalled,
              ": no node of the model calls it; write it like mylib.blend or mylib.blend.default, "
              "as `pumice explain` does");
  }
}

std::optional<Results> NodeLowerer::applyOwnOperator(const ModelNode &node,
                                                     const std::vector<Argument> &passed) {
  auto isCalled = [&](const OwnOperator &each) { return namesOperator(each.name, node.op); };
  std::string mismatches;
  for (const OwnOperator &candidate : own_) {
    if (!isCalled(candidate))
      continue;
    std::optional<OperatorCall> call;
    try {
      requirePure(*candidate.definition, node);
      call.emplace(*candidate.definition, passed);
    } catch (const Error &error) {
      mismatches += concat("; ", candidate.path, ": ", error.what());
      continue;
    }
    for (const Guard &guard : call->guards())
      builder_->guard(guard.condition, guard.message);
    Model definition = *candidate.definition;
    replaceSymbols(definition, call->sizes());
    attributeTo(node.source, definition.nodes);
    // Within its own definition, a name means what it would have meant without it.
    OwnOperators others = own_;
    std::erase_if(others, isCalled);
    return NodeLowerer(definition, builder_->module(), graph(), others)
        .lowerAsOperator(call->arguments());
  }
  require(mismatches.empty() || findOperator(node.op) != nullptr,
          "no definition that --operator gives fits it", mismatches);
  return std::nullopt;
}

Results NodeLowerer::lowerAsOperator(const std::vector<Argument> &arguments) {
  for (size_t position = 0; position < arguments.size(); ++position)
    if (const auto *ref = model_.inputs[position].value.as<ValueRef>()) {
      if (model_[*ref].kind == PortKind::Real)
        define(*ref, Number{toReal(arguments[position].number.value)});
      else
        values_[static_cast<size_t>(*ref)] = arguments[position];
    }
  for (const ModelWeight &weight : model_.weights) {
    const ModelValue &value = model_[weight.value];
    define(weight.value, builder_->weight(weight.path, value.dtype, value.shape, weight.data));
  }
  for (const ModelNode &node : model_.nodes)
    lower(node);
  Results results;
  for (const ModelPort &output : model_.outputs) {
    Argument value = resolve(output.value);
    require(value.tensor || (value.kind == Argument::Kind::Number && model_.outputs.size() == 1),
            "its definition must give tensors, or one number");
    if (value.tensor)
      results.tensors.push_back(*value.tensor);
    else
      results.number = value.number;
  }
  return results;
}

} // namespace pumice::ops
