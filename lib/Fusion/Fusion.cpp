// A value joins the kernel of its latest operand, or anchors a new one. Everything else that it
// loads is then ready before that kernel starts, so the kernels stay in a valid order.
#include "Layout.h"

#include "pumice/IR/Edit.h"
#include "pumice/IR/Rewrite.h"
#include "pumice/Support/Error.h"
#include "pumice/Symbolic/Analysis.h"

#include <algorithm>
#include <bit>

namespace pumice::planning {
namespace {

constexpr size_t kMostKernelParts = 320;
constexpr size_t kMostReductions = 4;

/// A value as its kernel computes it.
struct Member {
  size_t kernel;
  Store store;
};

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

class Fuser {
public:
  explicit Fuser(Planner &planner)
      : planner_(planner), graph_(planner.graph), fused_(planner.fused) {}

  void run() {
    for (ValueId id = 0; id < graph_.values.size(); ++id)
      if (graph_[id].is<prim::Input>() || graph_[id].is<prim::State>() ||
          (graph_[id].onCpu && !planner_.constant[id]))
        planner_.orders[id] = hostOrder(graph_[id].shape);
    for (const Region &region : fused_.regions) {
      for (ValueId id : region.values) {
        if (runsOnHost(graph_[id])) {
          closeSegment();
          fused_.steps.push_back({Step::Kind::Host, id});
        } else if (!join(id)) {
          anchor(id);
        }
      }
    }
    closeSegment();
    keepNeededStores();
  }

private:
  void closeSegment() {
    Step segment{Step::Kind::Segment};
    for (; segmentStart_ < fused_.kernels.size(); ++segmentStart_)
      segment.kernels.push_back(segmentStart_);
    if (!segment.kernels.empty())
      fused_.steps.push_back(std::move(segment));
  }

  /// The physical order in which `kernel` can store the value, one whole vector at a time.
  std::optional<std::vector<unsigned>> orderIn(const Kernel &kernel, const Store &store) const {
    const Shape &shape = graph_[store.tensor].shape;
    std::vector<unsigned> order = hostOrder(shape);
    if (order.empty() || product(shape) == 0)
      return order;
    const LoopGroup &lanes = !kernel.columns.variables.empty()             ? kernel.columns
                             : store.perElement && kernel.inner.vectorized ? kernel.inner
                                                                           : kernel.rows;
    std::optional<unsigned> packed = lanes.variables.empty()
                                         ? std::nullopt
                                         : axisOfLanes(store.at, shape, lanes.variables.back());
    if (!packed)
      return std::nullopt;
    if (planner_.exported[store.tensor] || planner_.aliases.contains(store.tensor))
      return order.back() == *packed ? std::optional(order) : std::nullopt;
    // Heads stored side by side make the next projection a plain matrix product.
    if (kernel.kind == KernelKind::Attention)
      if (auto wanted = orderWantedOf(planner_, store.tensor); wanted && wanted->back() == *packed)
        return wanted;
    order = orderFollowing(store.at, shape, loopOrder(kernel));
    std::erase(order, *packed);
    order.push_back(*packed);
    return order;
  }

  void anchor(ValueId id) {
    const Value &value = graph_[id];
    bool inPlace = value.is<prim::Scatter>() && planner_.aliases.contains(id);
    if (inPlace) {
      planner_.orders[id] = hostOrder(value.shape);
    } else {
      Kernel kernel = anchorKernel(planner_, id);
      Scalar result = value.bodies()[0];
      if (kernel.kind != KernelKind::Rows || !kernel.reductions.empty())
        result = Scalar::partial(0, kernel.kind == KernelKind::Sort ? DType::I32 : result.type());
      if (value.is<prim::Contraction>() && value.bodies()[2].constant() != 0)
        result = result + value.bodies()[2];
      bool alongAxis = kernel.kind == KernelKind::Scan || kernel.kind == KernelKind::Sort;
      Store store{id, value.outerVariables(), cast(result, value.dtype), alongAxis};
      std::optional<std::vector<unsigned>> order = orderIn(kernel, store);
      if (!order)
        fail(ErrorKind::Internal, "the kernel of ", value.name, " cannot store it");
      planner_.orders[id] = *order;
      members_.emplace(id, Member{fused_.kernels.size(), store});
      fused_.kernels.push_back({std::move(kernel)});
    }
    if (value.is<prim::Scatter>())
      fused_.kernels.push_back({scatterKernel(graph_, id)});
    finishedIn_[id] = fused_.kernels.size() - 1;
  }

  bool join(ValueId id) {
    std::optional<ValueId> latest;
    for (Scalar load : loadsOf(graph_[id].bodies()))
      if (finishedIn_.contains(load->tensor) &&
          (!latest || finishedIn_[load->tensor] >= finishedIn_[*latest]))
        latest = load->tensor;
    if (!latest || finishedIn_[*latest] < segmentStart_)
      return false;
    std::string reason = tryJoin(id, finishedIn_[*latest]);
    if (!reason.empty())
      fused_.refusedFusions.push_back({id, *latest, reason});
    return reason.empty();
  }

  bool isMemberLoad(Scalar part, size_t kernel) const {
    return part.op() == ScalarOp::Load && finishedIn_.contains(part->tensor) &&
           finishedIn_.at(part->tensor) == kernel;
  }

  /// The variables of `value` in terms of those of the kernel, if each element that it loads from
  /// the kernel might be computed by the same invocation.
  std::optional<Index> variablesIn(const Value &value, size_t position) const {
    const Kernel &kernel = fused_.kernels[position].kernel;
    std::vector<Scalar> loads = loadsOf(value.bodies());
    std::erase_if(loads, [&](Scalar load) { return !isMemberLoad(load, position); });
    Scalar widest = std::ranges::max(
        loads, {}, [&](Scalar load) { return members_.at(load->tensor).store.perElement; });
    const Store &member = members_.at(widest->tensor).store;
    Shape extents = value.extents();
    auto solved = solveVariables(widest, extents, member, graph_[widest->tensor].shape);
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

  /// What a later member sees of an earlier one. If a kernel may also read it back from memory, it
  /// is rounded as it is there, so that the two agree bit for bit.
  Scalar forwarded(const Store &member) const {
    bool rounds = planner_.element[member.tensor] != graph_[member.tensor].dtype &&
                  std::ranges::any_of(planner_.users[member.tensor], [&](ValueId user) {
                    return graph_[user].is<prim::Reduce>();
                  });
    return rounds ? cast(member.value, planner_.element[member.tensor]) : member.value;
  }

  /// Says why not, or joins and returns nothing.
  std::string tryJoin(ValueId id, size_t position) {
    const Value &value = graph_[id];
    Kernel &kernel = fused_.kernels[position].kernel;
    bool reduces = value.is<prim::Reduce>();
    if (planner_.unfused.contains(id))
      return "together they would need more bindings than the target allows";
    if (planner_.aliases.contains(id))
      return "state is overwritten only after everything has read it";
    if (!value.is<prim::Map>() && !(reduces && !kernel.reductions.empty()))
      return "it has a loop of its own, so it starts a kernel";
    if (kernel.kind > KernelKind::Attention)
      return concat("a ", kernel.kind, " has no epilogue");
    if (partCount(kernel.scalars()) + partCount(value.bodies()) +
                partCount(std::span(&members_.at(kernel.members.back()).store.value, 1)) >
            kMostKernelParts ||
        (reduces && kernel.reductions.size() == kMostReductions))
      return "the kernel would be too large";

    std::optional<Index> values = variablesIn(value, position);
    bool aligned = values.has_value();
    Scalar body = value.bodies()[0];
    if (values)
      body = Rewriter([&](Scalar part) {
        if (!isMemberLoad(part, position))
          return part;
        const Store &member = members_.at(part->tensor).store;
        aligned = aligned && part->index == member.at;
        return forwarded(member);
      })(substitute(body, *values));
    if (!values || !aligned)
      return "it reads elements that other invocations compute";
    if (indexDepth(std::span(&body, 1)) > std::max(kDeepestIndex, indexDepth(value.bodies())) ||
        std::ranges::any_of(*values, isTooDeep))
      return "its indices would nest too deeply";

    auto usesInner = [&](Expr position) {
      return kernel.kind == KernelKind::Rows &&
             std::ranges::any_of(kernel.inner.variables,
                                 [&](Expr variable) { return position.uses(variable->number); });
    };
    Store store{id, {values->begin(), values->begin() + std::ssize(value.shape)}, body};
    store.perElement = std::ranges::any_of(store.at, usesInner);
    if (reduces) {
      if (store.perElement || product(value.shape) != product(graph_[kernel.members[0]].shape))
        return "it reduces over other axes";
      store.value = cast(Scalar::partial(kernel.reductions.size(), body.type()), value.dtype);
    }
    std::optional<std::vector<unsigned>> order = orderIn(kernel, store);
    if (!order)
      return "its layout differs from the one that the kernel computes in";

    if (reduces)
      kernel.reductions.push_back({value.get<prim::Reduce>().combine, body});
    kernel.members.push_back(id);
    planner_.orders[id] = *order;
    members_.emplace(id, Member{position, store});
    finishedIn_[id] = position;
    return {};
  }

  void keepNeededStores() {
    std::vector<bool> results = resultValues(graph_);
    for (const auto &[id, member] : members_) {
      Kernel &kernel = fused_.kernels[member.kernel].kernel;
      bool needed = results[id] || planner_.exported[id] || planner_.aliases.contains(id) ||
                    std::ranges::any_of(planner_.users[id], [&](ValueId user) {
                      return finishedIn_.at(user) != member.kernel;
                    });
      if (!needed)
        continue;
      kernel.stores.push_back(member.store);
      // One invocation writes a whole vector, so it must then compute four rows.
      if (kernel.kind == KernelKind::Rows && !member.store.perElement)
        kernel.rows.vectorized = true;
    }
  }

  Planner &planner_;
  Graph &graph_;
  FusedGraph &fused_;
  std::map<ValueId, Member> members_;
  std::map<ValueId, size_t> finishedIn_;
  size_t segmentStart_ = 0;
};

} // namespace

void fuse(Planner &planner) { Fuser(planner).run(); }

} // namespace pumice::planning
