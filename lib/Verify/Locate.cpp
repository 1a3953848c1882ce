#include "Locate.h"

#include "Measure.h"
#include "Runner.h"
#include "Traits.h"
#include "pumice/Support/Text.h"

#include <algorithm>
#include <map>

namespace pumice {
namespace {

/// An added output.
struct Probe {
  size_t output;
  Culprit culprit;
  bool isStoredAsHalves;
};

Culprit culpritOf(const Compilation &tested, size_t position, NodeId node) {
  const DeviceKernel &kernel = tested.device.kernels[position];
  Culprit culprit{position, kernel.name, {}, tested.module->nodes[node]};
  for (NodeId id : kernel.nodes)
    culprit.kernelNodes.push_back(tested.module->nodes[id].name);
  return culprit;
}

/// In the order in which their kernels run. A node that takes several kernels belongs to the last.
std::vector<Probe> addProbes(Model &model, const Compilation &tested) {
  std::map<NodeId, std::pair<size_t, DType>> stores;
  for (size_t position = 0; position < tested.device.kernels.size(); ++position) {
    const DeviceKernel &kernel = tested.device.kernels[position];
    for (size_t written : kernel.writes) {
      const DeviceTensor &tensor = tested.device.tensors[written];
      if (tensor.node && !(kernel.isConversion && stores.contains(*tensor.node)))
        stores[*tensor.node] = {position, tensor.dtype};
    }
  }

  std::vector<Probe> probes;
  for (const ModelNode &node : model.nodes) {
    auto store = stores.find(node.source);
    for (ValueRef result : node.results) {
      if (store == stores.end() || model[result].kind != PortKind::Tensor)
        continue;
      auto [kernel, stored] = store->second;
      probes.push_back({model.outputs.size(), culpritOf(tested, kernel, node.source),
                        stored == DType::F16 && model[result].dtype == DType::F32});
      model.outputs.push_back({concat("probe_", probes.size()), result});
    }
  }
  std::ranges::stable_sort(probes, {}, [](const Probe &probe) { return probe.culprit.kernel; });
  return probes;
}

/// Judged from the reference, since an output keeps its dtype and so would hide the overflow.
std::optional<Overflow> findOverflow(std::span<const Probe> probes, const Runner &reference) {
  std::optional<Overflow> overflow;
  for (const Probe &probe : probes) {
    std::optional<double> magnitude =
        probe.isStoredAsHalves ? overflowOfHalves(reference.output(probe.output)) : std::nullopt;
    if (!magnitude)
      continue;
    if (!overflow)
      overflow = {probe.culprit, *magnitude, {}};
    if (std::ranges::count(overflow->modules, probe.culprit.node.module) == 0)
      overflow->modules.push_back(probe.culprit.node.module);
  }
  return overflow;
}

/// Whether the last call succeeded.
bool replay(Runner &runner, std::span<const TestCall> calls) {
  for (const TestCall &call : calls.first(calls.size() - 1))
    runner.run(call);
  return !runner.run(calls.back());
}

} // namespace

void locateDifference(const Model &model, const VerifyOptions &options, const Compilation &tested,
                      std::span<const TestCall> calls, Verification &verification) {
  Model probed = model;
  std::vector<Probe> probes = addProbes(probed, tested);
  Runner reference = Runner::reference(probed, options.compile);
  if (!replay(reference, calls))
    return;
  verification.overflow = findOverflow(probes, reference);

  Runner candidate(probed, options);
  if (!replay(candidate, calls))
    return;
  std::vector<OutputTraits> traits = traitsOfOutputs(*reference.compilation().module);
  for (const Probe &probe : probes) {
    pumice_value wanted = reference.output(probe.output);
    Deviation deviation =
        measureDeviation(candidate.output(probe.output), wanted,
                         {.tolerance = verification.tolerance,
                          .isRounded = traits[probe.output].isRounded,
                          .allowsMasks = options.compile.precision == Precision::Fp16});
    // As an output it stayed float32, so its range would show only in the next kernel.
    if (deviation.agrees && probe.isStoredAsHalves && overflowOfHalves(wanted))
      deviation = {.agrees = false, .cosine = 0, .mismatch = "its result does not fit in halves"};
    if (deviation.agrees && probe.isStoredAsHalves &&
        underflowsHalves(wanted, verification.tolerance))
      deviation = {.agrees = false,
                   .cosine = 0,
                   .mismatch = "its result is too small for halves. Name its module with "
                               "--fp32-module, or use --precision fp32"};
    if (!deviation.agrees) {
      deviation.name = probe.culprit.node.name;
      verification.divergence = {probe.culprit, deviation};
      return;
    }
  }
}

} // namespace pumice
