// A value can join a kernel if each element that it loads from there is computed by the invocation
// that needs it.
#include "Joining.h"

#include "Fit.h"
#include "Layout.h"
#include "pumice/IR/Edit.h"
#include "pumice/IR/Rewrite.h"
#include "pumice/Support/Text.h"
#include "pumice/Symbolic/Analysis.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace pumice::fusion {
namespace {

constexpr size_t kMostReductions = 4;

/// Solves for the variables of a consumer that loads each element of `member` once, as a reshape or
/// a transpose does. The variables that the load does not use are left unset.
std::optional<std::vector<std::optional<Expr>>>
solveVariables(Scalar load, const Shape &extents, const Store &member, const Shape &memberShape) {
  std::vector<unsigned> axes = hostOrder(memberShape);
  for (bool byVariable : {false, true}) {
    if (byVariable)
      std::ranges::stable_sort(
          axes, {}, [&](unsigned axis) { return std::countr_zero(load->index[axis]->variables); });
    Index loaded, computed;
    Shape shape;
    for (unsigned axis : axes) {
      loaded.push_back(load->index[axis]);
      computed.push_back(member.at[axis]);
      shape.push_back(memberShape[axis]);
    }
    // The position must be a mixed-radix number whose digits are the variables.
    std::vector<IndexTerm> terms = splitByVariables(linearize(loaded, shape));
    Index digits;
    Shape radices;
    for (Expr stride = 1; !terms.empty(); stride *= radices.front()) {
      auto next = std::ranges::find(terms, stride, &IndexTerm::factor);
      if (next == terms.end() || next->varying.kind() != ExprKind::Variable)
        break;
      digits.insert(digits.begin(), next->varying);
      radices.insert(radices.begin(), next->varying->operands[0]);
      terms.erase(next);
    }
    if (!terms.empty() || product(radices) != product(shape))
      continue;
    Index solved = delinearize(linearize(computed, shape), radices);
    std::vector<std::optional<Expr>> values(extents.size());
    for (size_t digit = 0; digit < digits.size(); ++digit)
      values[digits[digit]->number] = solved[digit];
    return values;
  }
  return std::nullopt;
}

bool isTooDeep(Expr position) {
  Scalar scalar = Scalar::of(position, DType::I32);
  return indexDepth(std::span(&scalar, 1)) > kDeepestIndex;
}

bool isMemberLoad(const Draft &draft, Scalar part) {
  return part.op() == ScalarOp::Load && draft.members.contains(part->tensor);
}

/// The variables of `value` in terms of those of the kernel, if each element that it loads from the
/// kernel might be computed by the same invocation.
std::optional<Index> variablesIn(const Graph &graph, const Draft &draft, const Value &value) {
  const Kernel &kernel = draft.kernel;
  std::vector<Scalar> loads = loadsOf(value.bodies());
  std::erase_if(loads, [&](Scalar load) { return !isMemberLoad(draft, load); });
  Scalar widest = std::ranges::max(
      loads, {}, [&](Scalar load) { return draft.members.at(load->tensor).perElement; });
  const Store &member = draft.members.at(widest->tensor);
  Shape extents = value.extents();
  auto solved = solveVariables(widest, extents, member, graph[widest->tensor].shape);
  if (!solved)
    return std::nullopt;
  // Variables that remain must be the loops of the kernel's reductions, in order.
  Index inner = kernel.inner.variables, values;
  std::ranges::sort(inner, std::greater(), [](Expr variable) { return variable->number; });
  size_t innerCount = inner.size();
  for (size_t id = 0; id < extents.size(); ++id) {
    std::optional<Expr> known = extents[id] == 1 ? 0 : (*solved)[id];
    if (!known && (kernel.kind != KernelKind::Rows || member.perElement || inner.empty() ||
                   inner.back()->operands[0] != extents[id]))
      return std::nullopt;
    values.push_back(known ? *known : inner.back());
    if (!known)
      inner.pop_back();
  }
  return inner.empty() || inner.size() == innerCount ? std::optional(values) : std::nullopt;
}

/// What a later member sees of an earlier one. If a kernel may also read it back from memory, it is
/// rounded as it is there, so that the two agree bit for bit. Only a store can overflow.
Scalar forwarded(const Context &context, const Store &member) {
  bool rounds = context.precisions.halved.contains(member.tensor) &&
                std::ranges::any_of(context.users[member.tensor], [&](ValueId user) {
                  return context.graph[user].is<prim::Reduce>();
                });
  if (!rounds)
    return member.value;
  return select(isAtMost(abs(member.value), kLargestHalf), cast(member.value, DType::F16),
                member.value);
}

std::string whyKindsDiffer(const Context &context, const Kernel &kernel, ValueId id) {
  const Value &value = context.graph[id];
  const auto *reduce = value.as<prim::Reduce>();
  if (context.aliases.contains(id))
    return "state is overwritten only after everything has read it";
  if (!value.is<prim::Map>() &&
      (!reduce || reduce->limit || kernel.reductions.empty() || kernel.limit))
    return "it has a loop of its own, so it starts a kernel";
  if (kernel.kind != KernelKind::Rows && kernel.kind != KernelKind::Product &&
      kernel.kind != KernelKind::Attention)
    return concat("a ", kernel.kind, " has no epilogue");
  if (reduce && kernel.reductions.size() == kMostReductions)
    return concat("the kernel has ", kMostReductions, " reductions already");
  return {};
}

} // namespace

Kernel Draft::withStores(const Context &context, const std::vector<bool> &results) const {
  Kernel storing = kernel;
  for (const auto &[id, store] : members) {
    bool needed = (id < results.size() && results[id]) || context.exported[id] ||
                  context.aliases.contains(id) || context.graph[id].is<prim::Scatter>() ||
                  std::ranges::any_of(context.users[id],
                                      [&](ValueId user) { return !members.contains(user); });
    if (!needed || kernel.kind == KernelKind::Recurrence)
      continue;
    storing.stores.push_back(store);
    // One invocation writes a whole vector, so it must then compute four rows.
    if (kernel.kind == KernelKind::Rows && !store.perElement)
      storing.rows.vectorized = true;
  }
  return storing;
}

std::string extendDraft(Context &context, Draft &draft, ValueId id) {
  const Graph &graph = context.graph;
  const Value &value = graph[id];
  Kernel &kernel = draft.kernel;
  if (std::string reason = whyKindsDiffer(context, kernel, id); !reason.empty())
    return reason;

  const auto *reduce = value.as<prim::Reduce>();
  std::optional<Index> values = variablesIn(graph, draft, value);
  bool aligned = values.has_value();
  Scalar body = reduce ? reduce->term : elementOf(value);
  if (values)
    body = Rewriter([&](Scalar part) {
      if (!isMemberLoad(draft, part))
        return part;
      const Store &member = draft.members.at(part->tensor);
      aligned = aligned && part->index == member.at;
      return forwarded(context, member);
    })(substitute(body, *values));
  if (!values || !aligned)
    return "it reads elements that other invocations compute";
  if (std::ranges::any_of(*values, isTooDeep) ||
      indexDepth(std::span(&body, 1)) > std::max(kDeepestIndex, indexDepth(value.bodies())))
    return "its indices would nest too deeply";
  std::vector<Scalar> all = kernel.scalars();
  all.push_back(body);
  for (const auto &[member, store] : draft.members)
    all.push_back(store.value);
  if (std::cmp_greater(codeSize(all), largestBodies(context.target)))
    return "the kernel's code would be too large";

  auto usesInner = [&](Expr position) {
    return kernel.kind == KernelKind::Rows &&
           std::ranges::any_of(kernel.inner.variables,
                               [&](Expr variable) { return position.uses(variable->number); });
  };
  Store store{id, {values->begin(), values->begin() + std::ssize(value.shape)}, body};
  store.perElement = std::ranges::any_of(store.at, usesInner);
  if (store.perElement && kernel.limit)
    return "the kernel's loop ends early";
  if (reduce) {
    if (store.perElement || product(value.shape) != product(graph[kernel.members[0]].shape))
      return "it reduces over other axes";
    store.value = cast(Scalar::partial(kernel.reductions.size(), body.type()), value.dtype);
  }
  std::optional<std::vector<unsigned>> order = orderIn(context, kernel, store);
  if (!order)
    return "its layout differs from the one that the kernel computes in";

  if (reduce)
    kernel.reductions.push_back({reduce->combine, body});
  kernel.members.push_back(id);
  context.orders[id] = *order;
  draft.members.emplace(id, store);
  return {};
}

} // namespace pumice::fusion
