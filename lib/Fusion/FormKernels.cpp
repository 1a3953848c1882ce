// A value joins the kernel of its latest operand, or anchors a new one. Everything else that it
// loads is then ready before that kernel starts, so the kernels stay in a valid order.
#include "Fit.h"
#include "Joining.h"
#include "Layout.h"

#include "pumice/IR/Edit.h"
#include "pumice/IR/Rewrite.h"
#include "pumice/Support/Error.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace pumice::fusion {
namespace {

class Fuser {
public:
  explicit Fuser(Context &context)
      : context_(context), graph_(context.graph), fused_(context.fused),
        results_(resultValues(graph_)) {}

  void run() {
    for (ValueId id = 0; id < graph_.values.size(); ++id)
      if (graph_[id].is<prim::Input, prim::State>() || (graph_[id].onCpu && !context_.constant[id]))
        context_.orders[id] = hostOrder(graph_[id].shape);
    for (const Region &region : fused_.regions) {
      for (ValueId id : region.values) {
        if (runsOnHost(graph_[id]))
          addHostStep(id);
        else if (!join(id))
          placeAlone(id);
      }
    }
    closeSegment();
    if (!fused_.algorithms.movedToCpu.empty())
      fused_.regions = partition(graph_);
  }

private:
  /// All that placing one value in pieces can change.
  struct Checkpoint {
    Value whole;
    size_t values;
    size_t kernels;
    BindingGroups groups;
    std::set<ValueId> guarded;
  };

  void closeSegment() {
    Step segment{Step::Kind::Segment};
    for (; segmentStart_ < fused_.kernels.size(); ++segmentStart_)
      segment.kernels.push_back(segmentStart_);
    if (!segment.kernels.empty())
      fused_.steps.push_back(std::move(segment));
  }

  void addHostStep(ValueId id) {
    closeSegment();
    fused_.steps.push_back({Step::Kind::Host, id});
  }

  bool join(ValueId id) {
    std::optional<ValueId> latest;
    for (Scalar load : loadsOf(graph_[id].bodies()))
      if (finishedIn_.contains(load->tensor) &&
          (!latest || finishedIn_[load->tensor] >= finishedIn_[*latest]))
        latest = load->tensor;
    if (!latest || finishedIn_[*latest] < segmentStart_)
      return false;
    size_t position = finishedIn_[*latest];
    Draft draft = drafts_[position];
    std::string reason = extendDraft(context_, draft, id);
    if (reason.empty()) {
      PlacedKernel placed{draft.withStores(context_, results_)};
      std::optional<Misfit> misfit = fit(context_, placed);
      if (!misfit) {
        fused_.kernels[position] = std::move(placed);
        drafts_[position] = std::move(draft);
        finishedIn_[id] = position;
        return true;
      }
      reason = "together, " + misfit->reason;
    }
    fused_.refusedFusions.push_back({id, *latest, reason});
    return false;
  }

  /// Adds the kernel that computes the value alone, or for a scatter the two.
  std::optional<Misfit> anchor(ValueId id, LargeBounds bounds) {
    bool scatters = graph_[id].is<prim::Scatter>();
    std::vector<Draft> drafts;
    if (scatters && context_.aliases.contains(id)) {
      context_.orders[id] = hostOrder(graph_[id].shape);
    } else {
      auto [kernel, store] = anchorKernel(context_, id);
      std::optional<std::vector<unsigned>> order = orderIn(context_, kernel, store);
      if (!order)
        fail(ErrorKind::Internal, "the kernel of ", graph_[id].name, " cannot store it");
      context_.orders[id] = *order;
      drafts.push_back({std::move(kernel), {{id, store}}});
    }
    if (scatters)
      drafts.push_back({scatterKernel(graph_, id)});

    std::vector<PlacedKernel> kernels;
    for (const Draft &draft : drafts)
      if (std::optional<Misfit> misfit =
              fit(context_, kernels.emplace_back(draft.withStores(context_, results_)), bounds,
                  launches_))
        return misfit;
    for (size_t position = 0; position < drafts.size(); ++position) {
      launches_ += std::ssize(kernels[position].launches);
      drafts_.push_back(std::move(drafts[position]));
      fused_.kernels.push_back(std::move(kernels[position]));
    }
    finishedIn_[id] = fused_.kernels.size() - 1;
    return std::nullopt;
  }

  /// Splits the value for the `misfit`, and then places each piece and what is left of it.
  std::optional<Misfit> placePieces(ValueId id, const Misfit &misfit, LargeBounds bounds) {
    auto first = static_cast<ValueId>(graph_.values.size());
    if (!splitToFit(context_, id, misfit))
      return misfit;
    context_.adoptNewValues(id);
    for (ValueId piece : std::views::iota(first, static_cast<ValueId>(graph_.values.size())))
      if (!context_.constant[piece])
        if (std::optional<Misfit> left = place(piece, bounds))
          return left;
    return place(id, bounds);
  }

  std::optional<Misfit> place(ValueId id, LargeBounds bounds) {
    // Code that will not part is only slow to compile.
    if (graph_[id].is<prim::Map>() &&
        std::cmp_greater(codeSize(graph_[id].bodies()), largestWholeMap(context_.target)))
      if (std::optional<Misfit> left = placePieces(id, {Misfit::Kind::Code}, bounds);
          !left || left->kind != Misfit::Kind::Code)
        return left;
    std::optional<Misfit> misfit = anchor(id, bounds);
    return misfit ? placePieces(id, *misfit, bounds) : std::nullopt;
  }

  void placeAlone(ValueId id) {
    launches_ = 0;
    bool isSmall =
        std::cmp_less_equal(codeSize(graph_[id].bodies()), largestBodies(context_.target));
    if (isSmall && !anchor(id, LargeBounds::CutWindows))
      return;
    Checkpoint checkpoint{graph_[id], graph_.values.size(), fused_.kernels.size(), context_.groups,
                          context_.guarded};
    // A generous bound must not place a value worse than no bound does.
    std::optional<Misfit> misfit;
    for (LargeBounds bounds : {LargeBounds::CutWindows, LargeBounds::GuardCalls}) {
      misfit = place(id, bounds);
      if (!misfit)
        return;
      restore(id, checkpoint);
    }
    moveToCpu(id, misfit.value_or(Misfit()).reason);
  }

  void restore(ValueId id, const Checkpoint &checkpoint) {
    auto isNew = [&](ValueId value) { return value >= checkpoint.values; };
    auto hasNewKey = [&](const auto &entry) { return isNew(entry.first); };
    launches_ = 0;
    graph_[id] = checkpoint.whole;
    graph_.values.resize(checkpoint.values);
    context_.constant.resize(checkpoint.values);
    context_.adoptNewValues();
    for (std::vector<ValueId> &users : context_.users)
      std::erase_if(users, isNew);
    std::erase_if(context_.orders, hasNewKey);
    std::erase_if(finishedIn_, hasNewKey);
    std::erase_if(context_.precisions.narrowsOperands, isNew);
    context_.groups = checkpoint.groups;
    context_.guarded = checkpoint.guarded;
    fused_.kernels.resize(checkpoint.kernels);
    drafts_.resize(checkpoint.kernels);
  }

  void moveToCpu(ValueId id, const std::string &reason) {
    auto refuse = [&](const std::string &why) {
      fail(ErrorKind::Unsupported, "'", graph_[id].name, "' does not fit the target: ", why,
           ". Give it a tighter --bound, or keep it on the CPU with --cpu-op or --cpu-only.");
    };
    if (context_.aliases.contains(id) || graph_[id].is<prim::Recurrence>())
      refuse(reason);
    fused_.algorithms.movedToCpu.push_back({graph_[id].sources, reason});
    for (ValueId operand : graph_.operandsOf(id)) {
      if (context_.constant[operand] || runsOnHost(graph_[operand]) ||
          graph_[operand].is<prim::Input>())
        continue;
      ValueId copy = addCopy(graph_, operand);
      redirectLoads(graph_[id], operand, copy);
      context_.adoptNewValues(id);
      context_.exported[copy] = true;
      if (std::optional<Misfit> misfit = place(copy, LargeBounds::CutWindows))
        refuse(misfit->reason);
    }
    graph_[id].onCpu = true;
    context_.exported[id] = false;
    context_.precisions.halved.erase(id);
    context_.orders[id] = hostOrder(graph_[id].shape);
    auto first = static_cast<ValueId>(graph_.values.size());
    expandToPlain(graph_, id);
    context_.adoptNewValues(id);
    for (ValueId piece = first; piece < graph_.values.size(); ++piece)
      if (!context_.constant[piece])
        addHostStep(piece);
    addHostStep(id);
  }

  Context &context_;
  Graph &graph_;
  FusedGraph &fused_;
  std::vector<bool> results_;
  /// Parallel to the kernels.
  std::vector<Draft> drafts_;
  std::map<ValueId, size_t> finishedIn_;
  size_t segmentStart_ = 0;
  /// Of the pieces of the value at hand.
  int64_t launches_ = 0;
};

} // namespace

void formKernels(Context &context) { Fuser(context).run(); }

} // namespace pumice::fusion
