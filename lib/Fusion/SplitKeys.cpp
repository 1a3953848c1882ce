// With a query or two, as in decoding, the heads alone leave most of a device idle. Each part of
// the keys then has a workgroup of its own, and a second kernel merges the parts by their weights.
#include "Fit.h"

#include "Layout.h"
#include "pumice/IR/Axes.h"
#include "pumice/IR/Edit.h"
#include "pumice/IR/Rewrite.h"
#include "pumice/Support/Text.h"
#include "pumice/Symbolic/Analysis.h"

#include <algorithm>
#include <cmath>

namespace pumice::fusion {
namespace {

/// What a workgroup takes for each wait on memory.
constexpr double kKeysPerWait = 64;
constexpr int64_t kMostParts = 64;
/// A number of keys with no bound is taken to be that of a long context.
constexpr int64_t kLongContext = 8192;
/// With fewer keys than this for each part, the one kernel runs.
constexpr int64_t kFewestKeysInPart = 16;
/// The rows of one fragment.
constexpr int64_t kMostSharers = 16;

int64_t chooseParts(Context &context, const Kernel &kernel) {
  const Target &target = context.chooser.target();
  Expr keys = kernel.get<prim::Attention>().keys;
  int64_t count =
      std::min(upperBound(keys).value_or(kLongContext), std::max(kLongContext, keys.range().lower));
  int64_t heads = std::max<int64_t>(typicalValue(kernel.batch.count()), 1);
  auto timeWith = [&](int64_t parts) {
    double rounds = std::ceil(static_cast<double>(heads * parts) /
                              static_cast<double>(4 * target.computeUnits));
    return rounds * (2 + static_cast<double>(count) / static_cast<double>(parts) / kKeysPerWait) *
               target.rates.memoryLatency +
           (parts > 1 ? 2 * target.rates.dispatch : 0);
  };
  std::vector<Candidate> candidates = {{{"whole"}, timeWith(1)}};
  for (int64_t parts = 2; parts <= kMostParts && parts * kFewestKeysInPart <= count; parts *= 2)
    candidates.push_back({{"split-keys", {{"parts", parts}}}, timeWith(parts)});
  if (candidates.size() == 1)
    return 1;
  Choice decision = context.chooser.choose(concat("few queries ", heads, "x", count), candidates);
  const Value &value = context.graph[kernel.members[0]];
  context.fused.algorithms.chosen.push_back({value.name, value.sources, decision});
  return decision.chosen.kind == "whole" ? 1 : decision.chosen["parts"];
}

/// Attention over the keys of the part that the variable `part` names.
Kernel overPart(const Kernel &whole, Expr part, int64_t parts) {
  Kernel kernel = whole;
  auto &attention = std::get<prim::Attention>(kernel.anchor);
  Expr length = roundUp(ceilDiv(attention.keys, parts), kLanes), start = part * length;
  auto key = static_cast<unsigned>(whole.inner.variables[0]->number);
  kernel.extents[key] = length;
  kernel.extents.push_back(parts);
  kernel.inner.variables[0] = Expr::variable(key, length);
  kernel.batch.variables.push_back(part);
  Index values = variablesFor(kernel.extents);
  values[key] += start;
  Expr inside = isLess(values[key], attention.keys);
  Scalar limit = attention.keyLimit.value_or(Scalar::of(attention.keys, DType::I32));
  rewriteBodies(kernel.anchor,
                [&](Scalar body) { return checkedOnlyIf(substitute(body, values), inside); });
  attention.score = select(holds(inside), attention.score, -INFINITY);
  attention.keyLimit =
      max(min(limit - Scalar::of(start, DType::I32), Scalar::of(length, DType::I32)), 0);
  attention.keys = length;
  attention.zeroMaskedRows = true;
  return kernel;
}

/// Makes rows of the heads that share their keys and values, so that a tile reads those once.
void gatherSharingHeads(Kernel &kernel, Expr head) {
  const auto &attention = kernel.get<prim::Attention>();
  int64_t heads = head->operands[0].constant().value_or(1);
  for (int64_t sharers = std::min(heads, kMostSharers); sharers > 1; --sharers) {
    if (heads % sharers != 0)
      continue;
    Shape extents = joined(kernel.extents, {sharers});
    extents[head->number] = heads / sharers;
    Index values = variablesFor(extents);
    Expr group = values[head->number], member = values.back();
    values[head->number] = group * sharers + member;
    Rewriter regrouped = Rewriter::substituting(values);
    if (((regrouped(attention.key)->variables | regrouped(attention.value)->variables) &
         member->variables) != 0)
      continue;
    rewriteBodies(kernel.anchor, [&](Scalar body) { return regrouped(body); });
    for (Store &store : kernel.stores)
      store.at = regrouped(store.at);
    kernel.extents = std::move(extents);
    std::ranges::replace(kernel.batch.variables, head, group);
    std::erase(kernel.batch.variables, Expr(0));
    kernel.rows.variables.push_back(member);
    return;
  }
}

Kernel merging(const Kernel &whole, Expr part,
               const std::function<Scalar(AttentionPartial)> &ofPart) {
  Kernel kernel{.members = whole.members, .extents = joined(whole.extents, {part->operands[0]})};
  kernel.rows = {
      joined(joined(whole.batch.variables, whole.rows.variables), whole.columns.variables), true};
  kernel.inner = {{part}};
  auto partial = [](unsigned number) { return Scalar::partial(number, DType::F32); };
  Scalar weight = ofPart(kTotalWeight) * exp(ofPart(kLargestScore) - partial(0));
  kernel.reductions = {{Combine::Max, ofPart(kLargestScore)},
                       {Combine::Sum, weight},
                       {Combine::Sum, weight * ofPart(kAttended)}};
  Scalar unseen = Scalar::real(whole.get<prim::Attention>().zeroMaskedRows ? 0 : NAN, DType::F32);
  Scalar merged = select(isEqual(partial(1), 0), unseen, partial(2) / partial(1));
  Rewriter withMerged(
      [&](Scalar piece) { return piece.op() == ScalarOp::Partial ? merged : piece; });
  for (Store store : whole.stores) {
    store.value = withMerged(store.value);
    kernel.stores.push_back(std::move(store));
  }
  return kernel;
}

/// The two kernels that stand in for `whole`, if they fit the target.
std::vector<PlacedKernel> splitKernels(Context &context, const Kernel &whole, int64_t parts) {
  Graph &graph = context.graph;
  Expr part = Expr::variable(whole.extents.size(), parts);
  Expr query = whole.rows.variables.empty() ? 0 : whole.rows.variables[0],
       feature = whole.columns.variables[0];
  Shape shape = {parts};
  for (Expr variable : whole.batch.variables)
    shape.push_back(variable->operands[0]);
  shape = joined(shape, {kMostVectorRows, 3, feature->operands[0]});
  ValueId scratch =
      graph.add(mapLike(graph[whole.members[0]], DType::F32, shape, Scalar::real(NAN, DType::F32)));
  context.adoptNewValues();
  context.constant[scratch] = false;
  context.orders[scratch] = hostOrder(shape);
  auto placeOf = [&](AttentionPartial which) {
    return joined(joined({part}, whole.batch.variables), {query, static_cast<int>(which), feature});
  };

  Kernel first = overPart(whole, part, parts);
  first.members.resize(1);
  first.stores.clear();
  for (AttentionPartial which : {kAttended, kLargestScore, kTotalWeight})
    first.stores.push_back({scratch, placeOf(which), Scalar::partial(which, DType::F32)});
  if (!whole.batch.variables.empty())
    gatherSharingHeads(first, whole.batch.variables.back());
  std::vector<PlacedKernel> kernels = {{first}, {merging(whole, part, [&](AttentionPartial which) {
                                         return graph.load(scratch, placeOf(which));
                                       })}};
  int64_t fewestRows = 1;
  for (Expr variable : first.rows.variables)
    fewestRows *= std::max<int64_t>(variable->operands[0].range().lower, 1);
  kernels[0].typicalRows = fewestRows;
  kernels[1].typicalRows = typicalValue(whole.batch.count() * whole.columns.count());
  for (PlacedKernel &placed : kernels)
    if (fit(context, placed) || placed.launches.size() > 1)
      return {};
  return kernels;
}

} // namespace

void splitKeysAtFewRows(Context &context) {
  std::vector<PlacedKernel> &kernels = context.fused.kernels;
  for (Step &step : context.fused.steps) {
    std::vector<size_t> extended;
    for (size_t position : step.kernels) {
      extended.push_back(position);
      Kernel whole = kernels[position].kernel;
      if (whole.kind != KernelKind::Attention || hasFewRows(whole) == 0 ||
          kernels[position].launches.size() > 1)
        continue;
      int64_t parts = chooseParts(context, whole);
      Expr splits = both(hasFewRows(whole),
                         isAtMost(parts * kFewestKeysInPart, whole.get<prim::Attention>().keys));
      for (PlacedKernel &placed :
           parts > 1 ? splitKernels(context, whole, parts) : std::vector<PlacedKernel>()) {
        kernels[position].skipped = splits;
        placed.skipped = negation(splits);
        extended.push_back(kernels.size());
        kernels.push_back(std::move(placed));
      }
    }
    step.kernels = std::move(extended);
  }
}

} // namespace pumice::fusion
