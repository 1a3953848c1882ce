#include "pumice/Hazards.h"

#include "Prover.h"

#include "program/Expressions.h"
#include "support/Failure.h"

namespace pumice::hazards {
namespace {

using engine::list;
using engine::message;
using engine::text;

/// Past this many, more would only cost time.
constexpr size_t kMostProblems = 20;

class Checker {
public:
  Checker(const fb::EntryPoint &entryPoint, const fb::Plan &plan)
      : entryPoint_(entryPoint), plan_(plan), constants_(plan), prover_(entryPoint, plan) {}

  Findings run() {
    std::vector<uint32_t> guards;
    for (const fb::Guard *guard : list(plan_.guards()))
      guards.push_back(guard->condition());
    checkSteps(plan_.steps(), guards);
    return findings_;
  }

private:
  struct Numbered {
    const fb::Dispatch *dispatch;
    size_t number;
  };

  void checkSteps(const engine::Steps *steps, std::vector<uint32_t> guards) {
    for (const fb::Step *step : list(steps)) {
      if (const fb::Guard *guard = step->action_as_Guard()) {
        guards.push_back(guard->condition());
      } else if (const fb::Segment *segment = step->action_as_Segment()) {
        prover_.assume(guards);
        checkSegment(*segment);
      }
      for (const engine::Steps *nested : engine::nestedSteps(*step))
        if (nested)
          checkSteps(nested, guards);
    }
  }

  void checkSegment(const fb::Segment &segment) {
    std::vector<Numbered> sinceBarrier;
    for (const fb::Dispatch *dispatch : list(segment.dispatches())) {
      if (dispatch->barrier_before()) {
        sinceBarrier.clear();
        ++findings_.barriers;
      }
      Numbered current{dispatch, findings_.dispatches++};
      checkBindings(current);
      for (const fb::Access *access : list(dispatch->accesses())) {
        checkAccess(current, *access, segment);
        for (const Numbered &earlier : sinceBarrier)
          for (const fb::Access *other : list(earlier.dispatch->accesses()))
            checkPair(earlier, *other, current, *access);
      }
      sinceBarrier.push_back(current);
    }
  }

  /// A binding that declared no access would hide its hazards.
  void checkBindings(const Numbered &current) {
    forEachBinding(*current.dispatch, [&](fb::BindingKind kind, const fb::Binding &binding) {
      bool isImage = kind != fb::BindingKind::StorageBuffer;
      const auto &accesses = list(current.dispatch->accesses());
      bool declared = std::any_of(accesses.begin(), accesses.end(), [&](const fb::Access *access) {
        return access->is_image() == isImage && access->resource() == binding.resource();
      });
      if (!declared && (isImage || !holdsStatus(binding.resource())))
        report({Verdict::Refuted}, name(current), " binds ", isImage ? "image " : "buffer ",
               binding.resource(), " and declares no access to it");
    });
  }

  void checkAccess(const Numbered &current, const fb::Access &access, const fb::Segment &segment) {
    Claim bound = unlessIdle(*current.dispatch, access);
    forEachBinding(*current.dispatch, [&](fb::BindingKind kind, const fb::Binding &binding) {
      if (binding.resource() != access.resource() ||
          access.is_image() == (kind == fb::BindingKind::StorageBuffer))
        return;
      if (!access.is_image())
        bound.push_back(within(access, binding));
      else if (kind == fb::BindingKind::StorageImage || !access.writes())
        bound.emplace_back();
    });
    report(prover_.decide(bound), name(current), " ", describe(access), " outside its bindings");

    if (access.writes() && !access.is_image()) {
      fb::BufferUsage usage = plan_.buffers()->Get(access.resource())->usage();
      if (usage == fb::BufferUsage::Weights || usage == fb::BufferUsage::Input ||
          (usage == fb::BufferUsage::State && !segment.writes_state()))
        report({Verdict::Refuted}, name(current), " ", describe(access),
               ", which its segment may only read");
    }
  }

  std::vector<Polynomial> within(const fb::Access &access, const fb::Binding &binding) const {
    const Polynomial &capacity = prover_[plan_.buffers()->Get(access.resource())->size()];
    Polynomial limit = constants_.valueOf(binding.size()) == engine::kRestOfBuffer
                           ? capacity
                           : prover_[binding.offset()] + prover_[binding.size()];
    return {prover_[access.offset()] - prover_[binding.offset()], limit - end(access),
            capacity - end(access)};
  }

  void checkPair(const Numbered &earlier, const fb::Access &first, const Numbered &later,
                 const fb::Access &second) {
    if (first.is_image() != second.is_image() || first.resource() != second.resource() ||
        !(first.writes() || second.writes()))
      return;
    Claim apart = unlessIdle(*earlier.dispatch, first);
    std::ranges::copy(unlessIdle(*later.dispatch, second), std::back_inserter(apart));
    if (!first.is_image()) {
      apart.push_back({prover_[second.offset()] - end(first)});
      apart.push_back({prover_[first.offset()] - end(second)});
    }
    report(prover_.decide(apart), name(later), " ", describe(second), " where ", name(earlier),
           first.writes() ? " writes" : " reads", ", with no barrier between them");
  }

  /// The ways in which an access touches nothing at a call.
  Claim unlessIdle(const fb::Dispatch &dispatch, const fb::Access &access) const {
    Claim idle;
    for (uint32_t extent : *dispatch.grid())
      idle.push_back({prover_[extent] * -1});
    if (!access.is_image())
      idle.push_back({prover_[access.size()] * -1});
    return idle;
  }

  template <class Visit>
  void forEachBinding(const fb::Dispatch &dispatch, const Visit &visit) const {
    const auto &kinds = list(plan_.kernels()->Get(dispatch.kernel())->bindings());
    for (uint32_t index = 0; index < kinds.size(); ++index)
      if (kinds[index] != fb::BindingKind::Uniforms)
        visit(kinds[index], *dispatch.bindings()->Get(index));
  }

  Polynomial end(const fb::Access &access) const {
    return prover_[access.offset()] + prover_[access.size()];
  }
  /// Any kernel that fails may set the status word, in any order, so it is not an access.
  bool holdsStatus(uint32_t buffer) const {
    bool holds = false;
    engine::forEachStep(plan_, [&](const fb::Step &step) {
      const fb::Segment *segment = step.action_as_Segment();
      holds |= segment && segment->status() && segment->status()->buffer() == buffer;
    });
    return holds;
  }

  std::string name(const Numbered &numbered) const {
    return message("dispatch ", numbered.number, " (",
                   engine::dispatchName(plan_, *numbered.dispatch), ")");
  }
  static std::string describe(const fb::Access &access) {
    return message(access.writes() ? "writes " : "reads ", access.is_image() ? "image " : "buffer ",
                   access.resource());
  }

  std::string slotName(uint32_t slot) const {
    for (const fb::Input *input : list(entryPoint_.inputs()))
      for (uint32_t axis = 0; axis < list(input->dimensions()).size(); ++axis)
        if (input->dimensions()->Get(axis)->slot() == slot)
          return message(text(input->name()), ":", axis);
    return message("slot ", slot);
  }

  template <class... Parts> void report(const Verdict &verdict, const Parts &...parts) {
    if (verdict.kind == Verdict::Proved || findings_.problems.size() == kMostProblems)
      return;
    std::string &problem = findings_.problems.emplace_back(
        message(verdict.kind == Verdict::Undecided ? "cannot rule out that " : "", parts...));
    const char *separator = ", when ";
    for (auto [slot, value] : verdict.example)
      problem += message(std::exchange(separator, " and "), slotName(slot), " is ", value);
  }

  const fb::EntryPoint &entryPoint_;
  const fb::Plan &plan_;
  engine::Expressions constants_;
  Prover prover_;
  Findings findings_;
};

} // namespace

Findings check(const fb::EntryPoint &entryPoint, const fb::Plan &plan) {
  return Checker(entryPoint, plan).run();
}

} // namespace pumice::hazards
