#include "engine/Weights.h"

#include "engine/Program.h"
#include "gpu/Copier.h"
#include "gpu/Fork.h"
#include "support/Log.h"

namespace pumice::engine {
namespace {

using PackedWeights = std::vector<std::pair<const fb::Place *, std::vector<std::byte>>>;

PackedWeights packWeights(const Program &program, std::span<const pumice_named_value> weights) {
  PackedWeights packed;
  std::set<const fb::NamedTensor *> seen;
  for (const auto &[name, value] : weights) {
    if (!name)
      raise(PUMICE_ERROR_USAGE, "the name of a weight is null");
    const fb::NamedTensor &tensor = program.replaceable.find(name);
    if (!seen.insert(&tensor).second)
      raise(PUMICE_ERROR_INPUT, "the weight '", name, "' is given twice");
    Bytes dense = program.replaceable.elementsOf(tensor, value);
    for (const fb::Place *place : list(tensor.places()))
      packed.emplace_back(place, packInto(*place, tensor, dense));
  }
  return packed;
}

} // namespace

std::shared_lock<WeightsLock> WeightsLock::forCall(Cancellation &cancellation) {
  std::unique_lock lock(mutex_);
  while (!released_.wait_for(lock, Cancellation::kInterval, [&] { return changes_ == 0; })) {
    lock.unlock();
    cancellation.check();
    lock.lock();
  }
  ++calls_;
  return {*this, std::adopt_lock};
}

std::unique_lock<WeightsLock> WeightsLock::forChange() {
  std::unique_lock lock(mutex_);
  ++changes_;
  released_.wait(lock, [&] { return calls_ == 0 && !isChanging_; });
  isChanging_ = true;
  return {*this, std::adopt_lock};
}

void WeightsLock::unlock_shared() {
  std::scoped_lock lock(mutex_);
  if (--calls_ == 0)
    released_.notify_all();
}

void WeightsLock::unlock() {
  std::scoped_lock lock(mutex_);
  --changes_;
  isChanging_ = false;
  released_.notify_all();
}

std::shared_lock<WeightsLock> holdWeights(const Program &program, Cancellation &cancellation) {
  if (program.replaceable.ports().empty())
    return {};
  std::shared_lock steady = program.weightsLock.forCall(cancellation);
  if (!program.halfSetWeights.empty())
    raise(PUMICE_ERROR_INVALID_STATE, "setting the weights ", joined(program.halfSetWeights, ", "),
          " failed halfway. Set them again, or load the program again.");
  return steady;
}

void setWeights(const Program &program, std::span<const pumice_named_value> weights) {
  if (program.device)
    refuseInheritedDriver();
  PackedWeights packed = packWeights(program, weights);
  std::map<uint32_t, const Buffer *> buffers = program.weightBuffers();

  auto exclusive = program.weightsLock.forChange();
  std::set<std::string> ifItFails = program.halfSetWeights, ifItSucceeds = ifItFails;
  for (const pumice_named_value &weight : weights) {
    ifItFails.emplace(weight.name);
    ifItSucceeds.erase(weight.name);
  }
  if (program.device) {
    Submitter submitter(*program.device);
    Copier copier(*program.device, submitter);
    program.halfSetWeights.swap(ifItFails);
    // A store that only other plans use was never loaded.
    for (const auto &[place, bytes] : packed)
      if (auto buffer = buffers.find(place->store()); buffer != buffers.end())
        copier.write(*buffer->second, place->offset(), bytes);
    copier.finish();
  }
  for (const auto &[place, bytes] : packed)
    if (MutableBytes store = program.hostStores.replaceable(place->store()); !store.empty())
      copyBytes(store.data() + place->offset(), bytes);
  program.halfSetWeights.swap(ifItSucceeds);
  exclusive.unlock();
  logMessage(PUMICE_LOG_INFO, "set ", weights.size(), " weights");
}

} // namespace pumice::engine
