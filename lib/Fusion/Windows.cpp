// A kernel that touches a tensor larger than a binding runs as several launches. Each covers a
// range of the kernel's positions, and binds only the bytes that those can reach.
#include "Stages.h"

#include "pumice/IR/Rewrite.h"
#include "pumice/Support/Text.h"
#include "pumice/Symbolic/Analysis.h"

#include <algorithm>

namespace pumice::planning {
namespace {

/// For one node. A window whose place depends on the call costs far more, to prove and to evaluate.
constexpr int64_t kMostStaticLaunches = 4096;
constexpr int64_t kMostDynamicLaunches = 256;
/// Shaders index elements with 32-bit signed integers, and round counts up to whole tiles.
constexpr int64_t kMostPositions = (int64_t{1} << 31) - (int64_t{1} << 20);
/// The widest load of a product's operand, in elements.
constexpr int64_t kChunk = 2 * kLanes;

using Lengths = std::array<int64_t, 3>;

void addGuard(Graph &graph, Expr condition, const std::string &message) {
  if (!provably(condition) && std::ranges::count(graph.guards, condition, &Guard::condition) == 0)
    graph.guards.push_back({condition, message});
}

class WindowCutter {
public:
  /// `earlierLaunches` are those of the node's other kernels.
  WindowCutter(Planner &planner, PlacedKernel &placed, int64_t earlierLaunches)
      : planner_(planner), placed_(placed), kernel_(placed.kernel),
        groups_{&kernel_.batch, &kernel_.rows, &kernel_.columns},
        range_(planner.target.maxStorageBufferRange), earlierLaunches_(earlierLaunches) {}

  const std::string &whyHopeless() const { return whyHopeless_; }

  /// Returns a tensor that no windows can cover, if there is one.
  std::optional<ValueId> run() {
    Launch whole;
    Lengths lengths{};
    for (size_t group = 0; group < groups_.size(); ++group) {
      whole.positions[group] = {0, groups_[group]->count()};
      totals_[group] = upperBound(groups_[group]->count()).value_or(INT64_MAX);
      lengths[group] = totals_[group];
    }
    for (const Operand &operand : placed_.operands) {
      const Storage &storage = storageOf(operand.tensor);
      whole.windows.push_back({0, storage.bytes});
      if (!storage.texture && upperBound(storage.bytes).value_or(INT64_MAX) > range_)
        large_.push_back(operand.tensor);
    }
    placed_.launches = {whole};
    for (const LoopGroup *group : {groups_[0], groups_[1], groups_[2], &kernel_.inner})
      addGuard(planner_.graph, isAtMost(group->count(), kMostPositions),
               concat("'", nameOf(kernel_.members[0]),
                      "' would have more than 2^31 positions, which a kernel cannot index"));
    if (large_.empty())
      return std::nullopt;

    if (std::ranges::all_of(large_, [&](ValueId tensor) { return canBeAllocated(tensor); }) &&
        std::ranges::max(totals_) <= kMostPositions) {
      stuck_ = large_[0];
      while (isAffordable(lengths) && !cut(whole, lengths) && halveOne(lengths)) {
      }
      return stuck_;
    }
    // The bound says little about real calls, so they are checked instead.
    for (ValueId tensor : large_) {
      if (storageOf(tensor).bytes.range().lower > range_) {
        whyHopeless_ =
            concat("'", nameOf(tensor), "' exceeds the target's maxStorageBufferRange of ", range_,
                   " bytes, and windows need every tensor to be bounded by its "
                   "maxMemoryAllocationSize or maxBufferSize of ",
                   planner_.target.largestBuffer(), " and by 2^31 elements");
        return tensor;
      }
      addGuard(planner_.graph, isAtMost(storageOf(tensor).bytes, range_),
               concat("'", nameOf(tensor), "' would exceed the target's maxStorageBufferRange of ",
                      range_, " bytes; with a tighter --bound it can be processed in windows"));
    }
    return std::nullopt;
  }

private:
  const Storage &storageOf(ValueId tensor) const { return planner_.fused.tensors.at(tensor); }
  const std::string &nameOf(ValueId tensor) const { return planner_.graph[tensor].name; }

  bool canBeAllocated(ValueId tensor) const {
    const Storage &storage = storageOf(tensor);
    int64_t bytes = upperBound(storage.bytes).value_or(INT64_MAX);
    return bytes <= planner_.target.largestBuffer() &&
           bytes / byteSize(storage.element) <= kMostPositions;
  }

  bool isAffordable(const Lengths &lengths) {
    double launches = 1;
    for (size_t group = 0; group < groups_.size(); ++group)
      if (lengths[group] < totals_[group])
        launches *= static_cast<double>(totals_[group]) / static_cast<double>(lengths[group]);
    bool isStatic = std::ranges::all_of(
        large_, [&](ValueId tensor) { return storageOf(tensor).bytes.constant().has_value(); });
    int64_t left = (isStatic ? kMostStaticLaunches : kMostDynamicLaunches) - earlierLaunches_;
    if (launches > static_cast<double>(left))
      whyHopeless_ = concat("it needs too many windows of '", nameOf(stuck_.value_or(0)),
                            "' within the target's maxStorageBufferRange of ", range_, " bytes");
    return whyHopeless_.empty();
  }

  /// The bytes of `tensor` that the positions from `starts` can reach.
  Span windowOf(ValueId tensor, const Lengths &starts, const Lengths &lengths) const {
    const Storage &storage = storageOf(tensor);
    Index values = variablesFor(kernel_.extents);
    unsigned id = kernel_.extents.size();
    auto walk = [&](const LoopGroup &group, Expr start, Expr length) {
      // Vector and lane apart, so that quotients by whole vectors simplify as they do in the
      // shader.
      int64_t lanes = group.vectorized ? kLanes : 1;
      Expr vector = Expr::variable(id++, ceilDiv(length, lanes));
      group.place(start + vector * lanes + Expr::variable(id++, lanes), values);
    };
    for (size_t group = 0; group < groups_.size(); ++group)
      walk(*groups_[group], starts[group],
           lengths[group] < totals_[group] ? lengths[group] : paddedCount(*groups_[group]));
    walk(kernel_.inner, 0, paddedCount(kernel_.inner));
    Rewriter placed = Rewriter::substituting(values);

    std::optional<Span> reach;
    for (const Index &at : accessesOf(tensor)) {
      Expr vector = linearize(locate(storage, placed(at)).vector,
                              vectorShape(storage, planner_.graph[tensor].shape));
      std::optional<Expr> lowest = lowestOverVariables(vector),
                          highest = highestOverVariables(vector);
      if (!lowest || !highest)
        return {0, storage.bytes};
      reach = reach ? Span{min(reach->begin, *lowest), max(reach->end, *highest + 1)}
                    : Span{*lowest, *highest + 1};
    }
    int64_t vectorBytes = kLanes * byteSize(storage.element);
    Span vectors = reach.value_or(Span());
    return {floorDiv(max(definedWhenEmpty(vectors.begin), 0) * vectorBytes, kAlignment) *
                kAlignment,
            roundUp(definedWhenEmpty(vectors.end) * vectorBytes, 16)};
  }

  Expr paddedCount(const LoopGroup &group) const {
    bool chunked = kernel_.halfOperands && group.vectorized;
    return chunked ? roundUp(group.count(), kChunk) : group.count();
  }

  std::vector<Index> accessesOf(ValueId tensor) const {
    std::vector<Index> accesses;
    for (Scalar load : loadsOf(kernel_.scalars()))
      if (load->tensor == tensor)
        accesses.push_back(load->index);
    for (const Store &store : kernel_.stores)
      if (store.tensor == tensor)
        accesses.push_back(store.at);
    if (kernel_.kind == KernelKind::Scatter && kernel_.members[0] == tensor) {
      Index &destination = accesses.emplace_back();
      for (Scalar position : std::span(kernel_.bodies).subspan(2))
        destination.push_back(position.op() == ScalarOp::Symbolic ? position->index[0]
                                                                  : position->bits);
    }
    return accesses;
  }

  int64_t widthOf(ValueId tensor, const Lengths &starts, const Lengths &lengths) const {
    Span window = windowOf(tensor, starts, lengths);
    return std::min(upperBound(window.end - window.begin).value_or(INT64_MAX),
                    upperBound(storageOf(tensor).bytes - window.begin).value_or(INT64_MAX));
  }

  /// Tries launches of these lengths; on failure `stuck_` and `stuckAt_` say where.
  bool cut(const Launch &whole, const Lengths &lengths) {
    std::vector<Launch> launches;
    Lengths starts{};
    for (starts[0] = 0; starts[0] < totals_[0]; starts[0] += lengths[0])
      for (starts[1] = 0; starts[1] < totals_[1]; starts[1] += lengths[1])
        for (starts[2] = 0; starts[2] < totals_[2]; starts[2] += lengths[2])
          if (!describe(launches.emplace_back(whole), starts, lengths))
            return false;
    if (!launches.empty())
      placed_.launches = std::move(launches);
    stuck_.reset();
    return true;
  }

  bool describe(Launch &launch, const Lengths &starts, const Lengths &lengths) {
    for (size_t group = 0; group < groups_.size(); ++group) {
      Span &span = launch.positions[group];
      span = {starts[group], max(min(span.end, starts[group] + lengths[group]), starts[group])};
    }
    for (size_t operand = 0; operand < placed_.operands.size(); ++operand) {
      ValueId tensor = placed_.operands[operand].tensor;
      if (std::ranges::count(large_, tensor) == 0)
        continue;
      if (widthOf(tensor, starts, lengths) > range_) {
        stuck_ = tensor;
        stuckAt_ = starts;
        return false;
      }
      // A window wholly outside the tensor is never read, but must still be a valid binding.
      Span window = windowOf(tensor, starts, lengths);
      Expr size = max(roundUp(storageOf(tensor).bytes, 16), 16);
      Expr begin = min(window.begin, floorDiv(size - 1, kAlignment) * kAlignment);
      launch.windows[operand] = {begin, max(min(window.end, size), begin + 16)};
    }
    return true;
  }

  /// Halves the outermost length that keeps the window of the stuck tensor wide.
  bool halveOne(Lengths &lengths) const {
    ValueId tensor = stuck_.value_or(0);
    Lengths shortest{};
    for (size_t group = 0; group < groups_.size(); ++group)
      shortest[group] = std::min(totals_[group], groups_[group]->vectorized ? kChunk : 1);
    if (widthOf(tensor, stuckAt_, shortest) > range_)
      return false;
    std::optional<size_t> best;
    int64_t widest = 0;
    for (size_t group = 0; group < groups_.size(); ++group) {
      Lengths alone = shortest;
      alone[group] = lengths[group];
      int64_t width = widthOf(tensor, stuckAt_, alone);
      if (lengths[group] > shortest[group] && (!best || width > widest)) {
        best = group;
        widest = width;
      }
    }
    if (!best)
      return false;
    int64_t step = shortest[*best];
    lengths[*best] = (lengths[*best] + 2 * step - 1) / (2 * step) * step;
    return true;
  }

  Planner &planner_;
  PlacedKernel &placed_;
  const Kernel &kernel_;
  std::array<const LoopGroup *, 3> groups_;
  int64_t range_;
  int64_t earlierLaunches_;
  std::string whyHopeless_;
  Lengths totals_{};
  std::vector<ValueId> large_;
  std::optional<ValueId> stuck_;
  Lengths stuckAt_{};
};

} // namespace

void cutWindows(Planner &planner) {
  std::map<std::vector<NodeId>, int64_t> launchesOfNodes;
  for (size_t position = 0; position < planner.fused.kernels.size(); ++position) {
    PlacedKernel &placed = planner.fused.kernels[position];
    const std::vector<NodeId> &nodes = planner.graph[placed.kernel.members[0]].sources;
    WindowCutter cutter(planner, placed, launchesOfNodes[nodes]);
    std::optional<ValueId> stuck = cutter.run();
    if (!nodes.empty())
      launchesOfNodes[nodes] += std::ssize(placed.launches);
    // A product in windows has no form for few rows, so it cannot stand in for other kernels.
    if (stuck || (placed.fewRows && placed.launches.size() > 1))
      planner.obstacles.push_back({position, stuck, cutter.whyHopeless()});
  }
}

} // namespace pumice::planning
