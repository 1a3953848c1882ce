#include "engine/Weights.h"

#include "engine/Program.h"
#include "gpu/Copier.h"
#include "gpu/Fork.h"
#include "support/Log.h"

#include <set>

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

void setWeights(const Program &program, std::span<const pumice_named_value> weights) {
  if (program.device)
    refuseInheritedDriver();
  PackedWeights packed = packWeights(program, weights);
  std::map<uint32_t, const Buffer *> buffers = program.weightBuffers();

  auto exclusive = program.weightsLock.forChange();
  if (program.device) {
    Submitter submitter(*program.device);
    Copier copier(*program.device, submitter);
    // A store that only other plans use was never loaded.
    for (const auto &[place, bytes] : packed)
      if (auto buffer = buffers.find(place->store()); buffer != buffers.end())
        copier.write(*buffer->second, place->offset(), bytes);
    copier.finish();
  }
  for (const auto &[place, bytes] : packed)
    if (MutableBytes store = program.hostStores.replaceable(place->store()); !store.empty())
      copyBytes(store.data() + place->offset(), bytes);
  exclusive.unlock();
  logMessage(PUMICE_LOG_INFO, "set ", weights.size(), " weights");
}

} // namespace pumice::engine
