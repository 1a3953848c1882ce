#include "WeightProbes.h"

#include "pumice/IR/Builder.h"
#include "pumice/IR/Edit.h"
#include "pumice/IR/Rewrite.h"

#include <algorithm>
#include <set>

namespace pumice {
namespace {

/// A product of fewer rows than this says little, so the tensor that they are cut from stands in.
constexpr int64_t kFewRows = 8;
/// A last product may have a vocabulary of columns, so only so many of its rows are computed.
constexpr int64_t kResultRows = 32;

Scalar throughViews(const Graph &graph, Scalar body) {
  while (true) {
    if (body.op() == ScalarOp::Narrow)
      body = body.operand(0);
    else if (body.op() == ScalarOp::Load && graph[body->tensor].is<prim::Map>() &&
             elementOf(graph[body->tensor]).op() == ScalarOp::Load)
      body = substitute(elementOf(graph[body->tensor]), body->index);
    else
      return body;
  }
}

/// The elements of a tensor whose last axis is what a product sums over.
struct Activations {
  Shape shape;
  Scalar element;
};

Activations activationsOf(const Graph &graph, const Value &product, Scalar factor) {
  Shape shape;
  Index places;
  for (size_t axis = 0; axis < product.rank(); ++axis) {
    places.push_back(factor.uses(axis) ? Expr::variable(shape.size(), product.shape[axis]) : 0);
    if (factor.uses(axis))
      shape.push_back(product.shape[axis]);
  }
  Expr depth = product.inner()[0];
  bool hasFewRows = pumice::product(shape).range().upper < kFewRows;
  if (Scalar load = throughViews(graph, factor); hasFewRows && load.op() == ScalarOp::Load) {
    const Shape &whole = graph[load->tensor].shape;
    // A gather picks from a table, and not from among activations.
    auto isPlain = [](Expr position) { return !position->hasIndirect; };
    if (!whole.empty() && whole.back() == depth &&
        load->index.back() == product.innerVariables()[0] &&
        std::ranges::all_of(load->index, isPlain))
      return {whole, graph.load(load->tensor, variablesFor(whole))};
  }
  places.push_back(Expr::variable(shape.size(), depth));
  shape.push_back(depth);
  return {shape, substitute(factor, places)};
}

class Prober {
public:
  Prober(Graph &graph, WeightProbes &result) : graph_(graph), b_(graph), result_(result) {
    b_.workFor({.name = "probe", .onCpu = true});
  }

  void watch(const CandidateWeight &candidate) {
    WeightProbes::Watched &watched = result_.weights.emplace_back(candidate);
    for (const MatrixUse &use : candidate.uses) {
      users_.insert(use.user);
      if (!use.activation) {
        watched.isLookedUp = true;
        continue;
      }
      Activations found = activationsOf(graph_, graph_[use.user], *use.activation);
      auto [entry, isNew] = probeOf_.try_emplace({found.element.node(), toString(found.shape)},
                                                 result_.probes.size());
      if (isNew)
        result_.probes.push_back(
            b_.add(found.shape, DType::F32, prim::Map{cast(found.element, DType::F32)}).id());
      watched.activations.push_back(entry->second);
      products_[use.user] = {result_.weights.size() - 1, entry->second};
    }
  }

  void assignRoles() {
    std::map<size_t, size_t> readers, earlierReaders;
    for (const WeightProbes::Watched &watched : result_.weights)
      for (size_t probe : watched.activations)
        ++readers[probe];
    for (WeightProbes::Watched &watched : result_.weights) {
      watched.role = toString(graph_[watched.candidate.weight].shape);
      for (size_t probe : watched.activations)
        watched.role += concat(", ", earlierReaders[probe]++, " of ", readers[probe]);
    }
  }

  /// If all else reaches the outputs through one last product, as in a classifier or a language
  /// model, that is judged: an output may be just a loss, or one token.
  void watchResults() {
    std::vector<ValueId> outputs;
    for (const Port &port : graph_.outputs)
      if (port.kind == PortKind::Tensor)
        outputs.push_back(port.tensor);
    std::vector<ValueId> last = nearestUsers(outputs);
    std::erase_if(outputs, [&](ValueId id) { return !isFloating(graph_[id].dtype); });
    for (ValueId id : last.size() > 1 && !outputs.empty() ? outputs : last) {
      result_.results.push_back(result_.probes.size());
      Tensor value(graph_, id);
      bool isMatrix = products_.contains(id) &&
                      graph_[result_.weights[products_[id].weight].candidate.weight].rank() == 2;
      result_.probes.push_back(isMatrix ? someRowsOf(products_[id])
                                        : b_.map(value.shape(), DType::F32, value).id());
    }
  }

private:
  struct Product {
    size_t weight;
    size_t probe;
  };

  /// The users of weights that `pending` depend on with no other in between.
  std::vector<ValueId> nearestUsers(std::vector<ValueId> pending) const {
    std::vector<ValueId> found;
    std::vector<bool> seen(graph_.values.size());
    while (!pending.empty()) {
      ValueId id = pending.back();
      pending.pop_back();
      if (seen[id])
        continue;
      seen[id] = true;
      if (users_.contains(id))
        found.push_back(id);
      else
        std::ranges::copy(graph_.operandsOf(id), std::back_inserter(pending));
    }
    return found;
  }

  ValueId someRowsOf(Product product) {
    const CandidateWeight &candidate = result_.weights[product.weight].candidate;
    Tensor activations(graph_, result_.probes[product.probe]), weight(graph_, candidate.weight);
    Shape rows(activations.shape().begin(), activations.shape().end() - 1);
    Expr count = pumice::product(rows), kept = min(count, kResultRows),
         columns = weight.size(1 - candidate.axis);
    Tensor scores = b_.contract(
        {kept, columns}, DType::F32, {weight.size(candidate.axis)},
        [&](const Index &at, const Index &inner) {
          Index place = delinearize(count - 1 - at[0] * floorDiv(count, max(kept, 1)), rows);
          place.push_back(inner[0]);
          return activations(place);
        },
        [&](const Index &at, const Index &inner) {
          return weight(candidate.axis == 0 ? Index{inner[0], at[1]} : Index{at[1], inner[0]});
        });
    if (columns.range().upper < kFewRows)
      return scores.id();
    // Many results side by side are mostly scores, and moving all of those changes no choice.
    Tensor sums =
        b_.reduce(Combine::Sum, {kept}, DType::F32, {columns},
                  [&](const Index &at, const Index &inner) { return scores({at[0], inner[0]}); });
    return b_
        .map(scores.shape(), DType::F32,
             [&](const Index &at) {
               return scores(at) - sums({at[0]}) / Scalar::of(columns, DType::F32);
             })
        .id();
  }

  Graph &graph_;
  Builder b_;
  WeightProbes &result_;
  std::map<std::pair<const ScalarNode *, std::string>, size_t> probeOf_;
  std::set<ValueId> users_;
  std::map<ValueId, Product> products_;
};

} // namespace

WeightProbes addWeightProbes(Module &module, std::span<const CandidateWeight> candidates) {
  WeightProbes result;
  Prober prober(module.entry(), result);
  for (const CandidateWeight &candidate : candidates)
    prober.watch(candidate);
  prober.assignRoles();
  prober.watchResults();
  result.graph = module.entry();
  return result;
}

} // namespace pumice
