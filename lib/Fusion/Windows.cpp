// A kernel that touches a tensor larger than a binding runs as several launches. Each covers a
// range of the kernel's positions, and binds only the bytes that those can reach.
#include "Fit.h"

#include "pumice/IR/Rewrite.h"
#include "pumice/Support/Text.h"
#include "pumice/Symbolic/Analysis.h"

#include <algorithm>

namespace pumice::fusion {
namespace {

/// For one node. A window whose place depends on the call costs far more, to prove and to evaluate.
constexpr int64_t kMostStaticLaunches = 4096;
constexpr int64_t kMostDynamicLaunches = 256;
/// For a whole graph, after which a node gets only a few. Each window takes a descriptor set, and
/// lavapipe crashes when those use up the 65,530 mappings that Linux allows a process.
constexpr int64_t kMostLaunchesInAll = 16384;
constexpr int64_t kFewLaunches = 64;
/// The widest load of a product's operand, in elements.
constexpr int64_t kChunk = 2 * kLanes;

using Lengths = std::array<int64_t, 3>;

int64_t mostLaunches(const Context &context, const std::map<ValueId, Storage> &large) {
  int64_t left = kMostLaunchesInAll;
  for (const PlacedKernel &placed : context.fused.kernels)
    left -= std::ssize(placed.launches) - 1;
  bool isStatic = std::ranges::all_of(
      large, [](const auto &entry) { return entry.second.bytes.constant().has_value(); });
  return std::clamp(left, kFewLaunches, isStatic ? kMostStaticLaunches : kMostDynamicLaunches);
}

class WindowCutter {
public:
  WindowCutter(const Context &context, PlacedKernel &placed,
               const std::map<ValueId, Storage> &large, int64_t earlierLaunches)
      : context_(context), placed_(placed), kernel_(placed.kernel),
        groups_{&kernel_.batch, &kernel_.rows, &kernel_.columns},
        range_(context.target.maxStorageBufferRange),
        mostLaunches_(mostLaunches(context, large) - earlierLaunches), large_(large),
        stuck_(large.begin()->first) {}

  std::optional<Misfit> run() {
    for (size_t group = 0; group < groups_.size(); ++group)
      totals_[group] = upperBound(groups_[group]->count()).value_or(INT64_MAX);
    Launch whole = placed_.launches[0];
    for (Lengths lengths = totals_; isAffordable(lengths);) {
      if (cut(whole, lengths))
        return std::nullopt;
      if (!halveOne(lengths))
        return Misfit{Misfit::Kind::Reach,
                      concat("it reaches across '", context_.graph[stuck_].name, "', whose ",
                             upperBound(storageOf(stuck_).bytes).value_or(INT64_MAX),
                             " bytes exceed the target's maxStorageBufferRange of ", range_),
                      stuck_};
    }
    return Misfit{Misfit::Kind::Hopeless,
                  concat("it needs too many windows of '", context_.graph[stuck_].name,
                         "' within the target's maxStorageBufferRange of ", range_, " bytes")};
  }

private:
  const Storage &storageOf(ValueId tensor) const { return large_.at(tensor); }

  bool isAffordable(const Lengths &lengths) const {
    double launches = 1;
    for (size_t group = 0; group < groups_.size(); ++group)
      if (lengths[group] < totals_[group])
        launches *= static_cast<double>(totals_[group]) / static_cast<double>(lengths[group]);
    return launches <= static_cast<double>(mostLaunches_);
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
                              vectorShape(storage, context_.graph[tensor].shape));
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
    if (kernel_.kind == KernelKind::Scatter && kernel_.members[0] == tensor)
      accesses.push_back(kernel_.get<prim::Scatter>().destinationIndex());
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
    return true;
  }

  bool describe(Launch &launch, const Lengths &starts, const Lengths &lengths) {
    for (size_t group = 0; group < groups_.size(); ++group) {
      Span &span = launch.positions[group];
      span = {starts[group], max(min(span.end, starts[group] + lengths[group]), starts[group])};
    }
    for (size_t operand = 0; operand < placed_.operands.size(); ++operand) {
      ValueId tensor = placed_.operands[operand].tensor;
      if (!large_.contains(tensor))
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
    ValueId tensor = stuck_;
    Lengths shortest{};
    int64_t widestLoad = kernel_.kind == KernelKind::Rows ? kLanes : kChunk;
    for (size_t group = 0; group < groups_.size(); ++group)
      shortest[group] = std::min(totals_[group], groups_[group]->vectorized ? widestLoad : 1);
    // A step of a recurrence needs all of the step before it.
    if (kernel_.kind == KernelKind::Recurrence)
      shortest[1] = totals_[1];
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

  const Context &context_;
  PlacedKernel &placed_;
  const Kernel &kernel_;
  std::array<const LoopGroup *, 3> groups_;
  int64_t range_;
  int64_t mostLaunches_;
  const std::map<ValueId, Storage> &large_;
  Lengths totals_{};
  ValueId stuck_;
  Lengths stuckAt_{};
};

} // namespace

std::optional<Misfit> cutWindows(const Context &context, PlacedKernel &placed,
                                 const std::map<ValueId, Storage> &large, int64_t earlierLaunches) {
  return WindowCutter(context, placed, large, earlierLaunches).run();
}

} // namespace pumice::fusion
