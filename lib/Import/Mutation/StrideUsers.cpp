#include "Mutation/StrideUsers.h"

#include "Mutation/Layouts.h"
#include "pumice/Import/NumberOps.h"
#include "pumice/Support/Error.h"

#include <algorithm>

namespace pumice {

constexpr std::string_view kUnknownStrides =
    "it depends on strides that the inputs' sizes do not give; export with contiguous examples";

bool addressesMemory(const ModelNode &node) {
  return atenName(node.op).starts_with("as_strided") &&
         (node.decomposedFrom.empty() || atenName(node.decomposedFrom).starts_with("as_strided"));
}

void StrideUsers::requireAnswered(ValueRef result) const {
  if (unanswered_.contains(result))
    fail(ErrorKind::Unsupported, "the result ", model_[result].name,
         " cannot be given: ", kUnknownStrides);
}

bool StrideUsers::answerQuery(ModelNode &node) {
  bool usesUnanswered = false;
  for (NamedArgument &argument : node.arguments)
    argument.value = replaceValues(argument.value, [&](ValueRef ref) {
      usesUnanswered |= unanswered_.contains(ref);
      return unanswered_.contains(ref) ? ModelArgument() : ref;
    });
  std::string_view name = atenName(node.op);
  bool isQuery =
      node.results.size() == 1 &&
      (name == "sym_stride" || name == "sym_storage_offset" || name == "sym_is_contiguous");
  if (isQuery && !model_[node.results[0]].number->hasDataSymbol) {
    const ModelValue &answer = model_[node.results[0]];
    out_.nodes().push_back({answer.kind == PortKind::Boolean ? "_operator.truth" : "_operator.pos",
                            {{"a", ModelNumber{answer.number, answer.kind}}},
                            node.results,
                            node.source});
    return true;
  }
  if (isQuery || (usesUnanswered && (isNumberOp(node.op) || name == "_assert_scalar"))) {
    unanswered_.insert(node.results.begin(), node.results.end());
    return true;
  }
  if (usesUnanswered)
    node.obstacle = kUnknownStrides;
  return false;
}

/// Appends a node that may take a view of a traced tensor.
ValueRef StrideUsers::appendHelper(std::string op, std::vector<NamedArgument> arguments,
                                   ModelValue result) {
  ValueRef ref = out_.valueLike(std::move(result));
  aliases_.append({std::move(op), std::move(arguments), {ref}, out_.source()});
  return ref;
}

/// A row-major tensor whose elements lie as those of `owner` did in its traced storage.
ValueRef StrideUsers::storageOf(ValueRef owner, const std::optional<std::vector<size_t>> &order) {
  ModelValue value = model_[owner];
  if (order && std::ranges::is_sorted(*order))
    return owner;
  if (order) {
    Shape permuted;
    for (size_t axis : *order)
      permuted.push_back(value.shape[axis]);
    return appendHelper("aten.permute.default", {{"self", owner}, {"dims", numberList(*order)}},
                        withShape(value, permuted));
  }
  std::vector<Expr> strides = layoutOf(value).strides;
  Expr extent = 1;
  for (size_t axis = 0; axis < strides.size(); ++axis)
    extent += (value.shape[axis] - 1) * strides[axis];
  ModelValue flat = withShape(value, {extent});
  ValueRef zeros = appendHelper("aten.new_zeros.default",
                                {{"self", owner}, {"size", numberList(flat.shape)}}, flat);
  if (extent->hasDataSymbol)
    out_.nodes().back().obstacle = kUnknownStrides;
  ValueRef storage = appendHelper("aten.as_strided_scatter.default",
                                  {{"self", zeros},
                                   {"src", owner},
                                   {"size", numberList(value.shape)},
                                   {"stride", numberList(strides)}},
                                  flat);
  aliases_[storage].readOnly = "it writes through as_strided to a tensor with gaps in its memory";
  return storage;
}

/// Where a conditional view shares memory, it may have other strides and another offset.
void StrideUsers::requireTracedOwner(ValueRef tensor) {
  Expr isAsTraced = aliases_[tensor].hasTracedStrides;
  for (ValueRef owner = aliases_[tensor].owner; owner != aliases_[tensor].root;) {
    const ViewOf &of = aliases_[owner].view->of;
    Expr start = layoutOf(model_[of.base]).offset;
    isAsTraced = both(isAsTraced, either(negation(of.when), isEqual(start, 0)));
    owner = aliases_[of.base].owner;
  }
  out_.require(isAsTraced, "at these sizes its operand is a view with another layout than the copy "
                           "that was traced; clone it first");
}

bool StrideUsers::addressStorage(ModelNode &node) {
  std::string_view name = atenName(node.op);
  if (!name.starts_with("as_strided") || node.results.size() != 1 || node.arguments.empty() ||
      !node.arguments[0].value.as<ValueRef>())
    return false;
  ValueRef self = *node.arguments[0].value.as<ValueRef>();
  bool scatters = name == "as_strided_scatter";
  ValueRef owner = scatters ? self : aliases_[self].owner;
  std::optional<std::vector<size_t>> order = denseOrder(model_[owner]);
  const Alias &alias = aliases_[self];
  if (!haveSameType(model_[owner], model_[self]) || alias.isConjugated || alias.isNegated)
    node.obstacle = "its operand has another dtype or sign than its storage; clone it first";
  if (!order && (scatters || addressesMemory(node)))
    node.obstacle = "its operand has gaps in its memory, whose contents are not part of the model; "
                    "clone it first, or export with a contiguous example";
  if (!node.obstacle.empty())
    return false;
  if (addressesMemory(node))
    requireTracedOwner(self);
  node.arguments[0].value = storageOf(owner, order);
  rebaseOffset(node, layoutOf(model_[self]).offset, layoutOf(model_[owner]).offset);
  if (!scatters || std::ranges::is_sorted(*order))
    return false;

  ValueRef scattered =
      appendHelper(node.op, node.arguments, model_[*node.arguments[0].value.as<ValueRef>()]);
  std::vector<size_t> inverse(order->size());
  for (size_t axis = 0; axis < inverse.size(); ++axis)
    inverse[(*order)[axis]] = axis;
  out_.nodes().push_back({"aten.permute.default",
                          {{"self", scattered}, {"dims", numberList(inverse)}},
                          node.results,
                          node.source});
  return true;
}

/// Makes the node's offset count from `origin`. It defaults to that of its operand.
void StrideUsers::rebaseOffset(ModelNode &node, Expr ofOperand, Expr origin) {
  auto given = std::ranges::find(node.arguments, "storage_offset", &NamedArgument::name);
  ModelArgument offset = ModelNumber{ofOperand};
  if (given != node.arguments.end() && !given->value.isNone())
    offset = given->value;
  if (const auto *number = offset.as<ModelNumber>()) {
    offset = ModelNumber{number->value - origin};
    if (offset.as<ModelNumber>()->value->hasDataSymbol)
      node.obstacle = kUnknownStrides;
  } else if (const auto *ref = offset.as<ValueRef>(); ref && origin != Expr(0)) {
    ModelValue difference = model_[*ref];
    difference.number = difference.number - origin;
    offset = out_.append("_operator.sub", {{"a", offset}, {"b", ModelNumber{origin}}}, difference);
    if (origin->hasDataSymbol)
      node.obstacle = kUnknownStrides;
  }
  if (given == node.arguments.end())
    node.arguments.push_back({"storage_offset", offset});
  else
    given->value = offset;
}

} // namespace pumice
