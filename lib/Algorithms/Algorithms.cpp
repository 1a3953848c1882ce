#include "Families.h"

#include "pumice/IR/Ordering.h"

#include <algorithm>
#include <cmath>
#include <ranges>

namespace pumice {
namespace algorithms {
namespace {

constexpr int64_t kFearedLength = int64_t{1} << 18;
constexpr double kWorkgroupsPerUnit = 8;

int64_t fewestBytes(const Shape &shape, DType dtype) {
  return (product(shape).range() * Interval{byteSize(dtype), byteSize(dtype)}).lower;
}

/// Whatever the layout, some work must see more at once than a kernel can.
std::string whyUnfit(const Graph &graph, const Value &value, const Target &target) {
  for (Scalar load : loadsOf(value.bodies()))
    if (const Value &state = graph[load->tensor];
        state.is<prim::State>() &&
        fewestBytes(state.shape, state.dtype) >
            std::max(target.largestBuffer(), target.maxStorageBufferRange))
      return concat("'", state.name, "' exceeds the target's maxMemoryAllocationSize of ",
                    target.largestBuffer(), " bytes");
  int64_t reach = 0;
  if (const auto *sort = value.as<prim::Sort>()) {
    reach = fewestBytes({sort->length}, sortingKey(sort->key, false).type());
  } else if (const auto *scatter = value.as<prim::Scatter>()) {
    Index at = scatter->destinationIndex();
    auto indirect = std::ranges::find_if(at, [](Expr position) { return position->hasIndirect; });
    reach = fewestBytes(axesFrom(value.shape, indirect - at.begin()), value.dtype);
  }
  if (reach <= target.maxStorageBufferRange)
    return {};
  return concat("it reaches across ", reach, " bytes, which exceed the target's ",
                "maxStorageBufferRange of ", target.maxStorageBufferRange);
}

class Expander {
public:
  Expander(Graph &graph, Chooser &chooser, bool mayUseHalves)
      : graph_(graph), chooser_(chooser), mayUseHalves_(mayUseHalves),
        constant_(graph.constantValues()) {}

  Algorithms run() {
    for (ValueId id : graph_.liveValues())
      expand(id, constant_[id]);
    return std::move(result_);
  }

private:
  void expand(ValueId id, bool isConstant) {
    Value &value = graph_[id];
    if (!value.isComputed() || value.isHostStep())
      return;
    if (!isConstant && !value.onCpu && !value.is<prim::Recurrence>()) {
      if (std::string reason = whyUnfit(graph_, value, chooser_.target()); !reason.empty()) {
        value.onCpu = true;
        result_.movedToCpu.push_back({value.sources, reason});
      }
    }
    if ((isConstant || value.onCpu) && !value.is<prim::Fourier>()) {
      if (const auto *attention = value.as<prim::Attention>();
          attention && attention->keyLimit && !isConstant)
        dropHiddenKeys(graph_, id);
      return expandToPlain(graph_, id);
    }

    Job job{graph_, value, chooser_.target(), mayUseHalves_, constant_};
    Offers offers = std::visit(
        [&](const auto &primitive) {
          if constexpr (requires { offersFor(job, primitive); })
            return offersFor(job, primitive);
          else
            return Offers();
        },
        job.value.primitive);
    if (offers.legal.empty())
      return;
    std::vector<Candidate> candidates;
    for (const Offer &offer : offers.legal)
      candidates.push_back(offer.candidate);
    Choice decision = chooser_.choose(offers.problem, candidates);
    const Offer &offer =
        offers.legal[std::ranges::find(candidates, decision.chosen, &Candidate::setting) -
                     candidates.begin()];
    if (!isConstant && !job.value.onCpu && (candidates.size() > 1 || offer.build))
      result_.chosen.push_back({job.value.name, job.value.sources, std::move(decision)});
    if (offer.build)
      build(id, job.value, offer, isConstant);
  }

  void build(ValueId id, const Value &whole, const Offer &offer, bool isConstant) {
    auto firstPass = static_cast<ValueId>(graph_.values.size());
    Builder b(graph_);
    b.workFor(whole);
    Tensor result = offer.build(b);
    graph_[id].primitive = prim::Map{cast(result(whole.outerVariables()), whole.dtype)};
    // Sorting is a step of other algorithms, and has algorithms of its own.
    for (ValueId pass : std::views::iota(firstPass, static_cast<ValueId>(graph_.values.size())))
      if (graph_[pass].is<prim::Sort>() && !whole.is<prim::Sort>())
        expand(pass, isConstant);
  }

  Graph &graph_;
  Chooser &chooser_;
  bool mayUseHalves_;
  std::vector<bool> constant_;
  Algorithms result_;
};

} // namespace

double Job::streaming(double elements) const {
  return elements * 4 / (rates.memoryBytes * static_cast<double>(target.computeUnits));
}

double Job::waiting(double groups, double waits) const {
  double rounds =
      std::ceil(groups / (kWorkgroupsPerUnit * static_cast<double>(target.computeUnits)));
  return std::max(rounds, 1.0) * std::max(waits, 1.0) * rates.memoryLatency;
}

bool Job::fitsBindings() const {
  auto fits = [&](const Value &tensor) {
    int64_t bound = upperBound(product(tensor.shape) * byteSize(tensor.dtype)).value_or(INT64_MAX);
    // Past any buffer, a bound says little, and each call is checked instead.
    return bound <= target.maxStorageBufferRange ||
           (bound > target.largestBuffer() && !product(tensor.shape).constant());
  };
  return fits(value) && std::ranges::all_of(loadsOf(value.bodies()),
                                            [&](Scalar load) { return fits(graph[load->tensor]); });
}

int64_t fearedLength(Expr length) {
  return std::min(upperBound(length).value_or(INT64_MAX),
                  std::max(kFearedLength, length.range().lower));
}

} // namespace algorithms

Algorithms chooseAlgorithms(Graph &graph, Chooser &chooser, bool mayUseHalves) {
  return algorithms::Expander(graph, chooser, mayUseHalves).run();
}

void expandToPlain(Graph &graph, ValueId id) {
  Value whole = graph[id];
  Builder b(graph);
  b.workFor(whole);
  if (whole.is<prim::Attention>()) {
    (whole.onCpu ? algorithms::attendInPieces : algorithms::attendInSteps)(b, whole);
  } else if (whole.is<prim::Sort>() && whole.extents() != whole.shape) {
    b.map(whole.shape, whole.dtype, b.add(whole.extents(), whole.dtype, whole.primitive));
  } else {
    return;
  }
  graph[id].primitive = std::move(graph.values.back().primitive);
  graph.values.pop_back();
}

} // namespace pumice
