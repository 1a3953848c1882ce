#include "engine/HostLayout.h"

#include <algorithm>
#include <array>

namespace pumice::engine {
namespace {

std::vector<uint32_t> tensorsOf(const fb::Step &step) {
  if (const fb::Transfer *transfer = step.action_as_Transfer())
    return {transfer->tensor()};
  if (const fb::Read *read = step.action_as_Read())
    return {read->tensor()};
  if (const fb::HostCopy *copy = step.action_as_HostCopy())
    return {copy->source(), copy->destination()};
  std::vector<uint32_t> tensors;
  if (const fb::CpuKernel *kernel = step.action_as_CpuKernel()) {
    tensors.assign(kernel->operands()->begin(), kernel->operands()->end());
    tensors.push_back(kernel->result());
  }
  return tensors;
}

bool haveOneShape(const fb::HostTensor &a, const fb::HostTensor &b) {
  const auto &first = list(a.shape()), &second = list(b.shape());
  return first.size() == second.size() && std::equal(first.begin(), first.end(), second.begin());
}

/// Also marks all that `links` lead to from the marked tensors.
void spread(std::vector<bool> &marked, const std::vector<std::vector<uint32_t>> &links) {
  std::vector<uint32_t> pending;
  for (uint32_t tensor = 0; tensor < marked.size(); ++tensor)
    if (marked[tensor])
      pending.push_back(tensor);
  while (!pending.empty()) {
    uint32_t tensor = pending.back();
    pending.pop_back();
    for (uint32_t next : links[tensor]) {
      if (!marked[next])
        pending.push_back(next);
      marked[next] = true;
    }
  }
}

std::vector<uint32_t> tensorResultsOf(const fb::EntryPoint &entryPoint, const fb::Plan &plan) {
  std::vector<uint32_t> results;
  for (uint32_t index = 0; index < list(plan.results()).size(); ++index)
    if (entryPoint.outputs()->Get(index)->kind() == fb::ValueKind::Tensor)
      results.push_back(plan.results()->Get(index));
  return results;
}

/// The device holds a temporary if copies lead from it to an upload, or to a result, which the
/// caller may keep there.
std::vector<Residence> chooseResidences(const fb::Plan &plan,
                                        const std::vector<uint32_t> &results) {
  const auto &tensors = list(plan.host_tensors());
  const uint32_t count = tensors.size();
  std::vector<std::vector<uint32_t>> sources(count), destinations(count);
  std::vector<bool> uploaded(count), downloaded(count), usedByCpu(count), isSlice(count);
  forEachStep(plan, [&](const fb::Step &step) {
    if (const fb::Transfer *transfer = step.action_as_Transfer()) {
      (transfer->to_device() ? uploaded : downloaded)[transfer->tensor()] = true;
    } else if (const fb::HostCopy *copy = step.action_as_HostCopy()) {
      sources[copy->destination()].push_back(copy->source());
      destinations[copy->source()].push_back(copy->destination());
      isSlice[copy->destination()] = copy->source_row() >= 0;
    } else {
      for (uint32_t tensor : tensorsOf(step))
        usedByCpu[tensor] = true;
    }
  });
  std::vector<bool> wanted = uploaded;
  for (uint32_t result : results)
    if (!sources[result].empty() && !usedByCpu[result])
      wanted[result] = true;
  spread(wanted, sources);
  spread(downloaded, destinations);

  std::vector<Residence> residence(count, Residence::Host);
  for (uint32_t tensor = 0; tensor < count; ++tensor) {
    if (!wanted[tensor] || tensors[tensor]->role() != fb::HostRole::Temporary)
      continue;
    // A row of a tensor on the host is used once, so it is uploaded straight from there.
    bool moves = (uploaded[tensor] || downloaded[tensor]) && !usedByCpu[tensor] && !isSlice[tensor];
    residence[tensor] = moves ? Residence::Device : Residence::WithSource;
  }
  return residence;
}

} // namespace

HostLayout::HostLayout(const fb::EntryPoint &entryPoint, const fb::Plan &plan) {
  const auto &tensors = list(plan.host_tensors());
  const Steps &steps = list(plan.steps());
  const std::vector<uint32_t> results = tensorResultsOf(entryPoint, plan);
  hasControlFlow = std::any_of(steps.begin(), steps.end(), [](const fb::Step *step) {
    return step->action_as_Branch() || step->action_as_Loop();
  });
  residence = hasControlFlow ? chooseResidences(plan, results)
                             : std::vector(tensors.size(), Residence::Host);

  // Times are top-level steps, so all that a branch or a loop touches is alive throughout it.
  const uint32_t end = steps.size();
  std::vector<uint32_t> firstUse(tensors.size(), end);
  std::vector<uint32_t> lastUse(tensors.size(), end);
  neededOnHost.resize(tensors.size());
  copied.resize(tensors.size());
  usedAfterDownload.resize(tensors.size());
  for (uint32_t time = 0; time < end; ++time) {
    forEachNested(*steps[time], [&](const fb::Step &step) {
      if (step.action_as_Segment() || step.action_as_Read())
        firstSettledStep = time + 1;
      const fb::Transfer *transfer = step.action_as_Transfer();
      const fb::HostCopy *copy = step.action_as_HostCopy();
      if (copy)
        copied[copy->source()] = true;
      if (transfer && !transfer->to_device() && residence[transfer->tensor()] != Residence::Host)
        keepsDownloads = true;
      bool deviceSuffices = (transfer && transfer->to_device()) ||
                            (copy && residence[copy->destination()] != Residence::Host);
      for (uint32_t tensor : tensorsOf(step)) {
        firstUse[tensor] = std::min(firstUse[tensor], time);
        lastUse[tensor] = time;
        neededOnHost[tensor] = neededOnHost[tensor] || !deviceSuffices;
        usedAfterDownload[tensor] = usedAfterDownload[tensor] || !transfer || transfer->to_device();
      }
    });
  }
  for (uint32_t result : results) {
    lastUse[result] = end;
    neededOnHost[result] = true;
  }

  blockOf.resize(tensors.size());
  std::vector<std::vector<uint32_t>> born(end + 1);
  std::vector<std::vector<uint32_t>> dying(end + 1);
  for (uint32_t tensor = 0; tensor < tensors.size(); ++tensor) {
    if (tensors[tensor]->role() == fb::HostRole::Temporary) {
      born[firstUse[tensor]].push_back(tensor);
      dying[lastUse[tensor]].push_back(tensor);
    }
  }
  // A block grows to its largest tensor. So one that is held for long, as for an output, must not
  // be one that passing tensors have grown, and a block is best used for the same shape again.
  constexpr uint32_t kShortLife = 64;
  std::array<std::vector<uint32_t>, 2> departed;
  auto departedLike = [&](uint32_t tensor) -> std::vector<uint32_t> & {
    return departed[lastUse[tensor] - firstUse[tensor] > kShortLife || lastUse[tensor] == end ? 1
                                                                                              : 0];
  };
  for (uint32_t time = 0; time <= end; ++time) {
    for (uint32_t tensor : born[time]) {
      std::vector<uint32_t> &others = departedLike(tensor);
      auto found = std::ranges::find_if(
          others, [&](uint32_t other) { return haveOneShape(*tensors[other], *tensors[tensor]); });
      if (found == others.end() && !others.empty())
        found = others.begin();
      blockOf[tensor] = found == others.end() ? blockCount++ : blockOf[*found];
      if (found != others.end())
        others.erase(found);
    }
    for (uint32_t tensor : dying[time])
      departedLike(tensor).push_back(tensor);
  }
}

} // namespace pumice::engine
