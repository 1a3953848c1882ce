#include "pumice/Emit/ConstantIdentities.h"

#include "pumice/Cpu/KernelEncoder.h"
#include "pumice/Support/Text.h"

#include <bit>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace pumice {
namespace {

std::string digestOf(std::span<const std::byte> bytes) {
  XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return concat(hash.high64, ".", hash.low64);
}

/// Writes down what a kernel refers to, in place of numbering it.
class ReferenceList final : public KernelTables {
public:
  ReferenceList(ConstantIdentities &identities, const Graph &graph)
      : identities_(identities), graph_(graph) {}

  uint32_t expression(Expr uniform) override {
    std::optional<double> real = uniform.realConstant();
    return add(real ? concat("real ", std::bit_cast<uint64_t>(*real)) : toString(uniform));
  }
  uint32_t hostTensor(ValueId id) override { return add(identities_.of(graph_, id)); }
  uint32_t failure(const std::string & /*message*/) override { return 0; }

  std::string text;

private:
  uint32_t add(const std::string &reference) {
    text += reference + ";";
    return count_++;
  }

  ConstantIdentities &identities_;
  const Graph &graph_;
  uint32_t count_ = 0;
};

} // namespace

std::span<const std::byte> storedBytes(const Value &value) {
  int64_t elements = 1;
  for (size_t axis = 0; axis < value.rank(); ++axis) {
    int64_t size = value.shape[axis].constant().value_or(0);
    if (size == 0)
      return {};
    elements += (size - 1) * value.data()->strides[axis];
  }
  return value.data()->bytes.first(elements * byteSize(value.dtype));
}

const std::string &ConstantIdentities::of(const Graph &graph, ValueId id) {
  if (auto found = known_.find({&graph, id}); found != known_.end())
    return found->second;
  const Value &value = graph[id];
  bool isStored = value.data() != nullptr;
  std::string identity =
      concat(value.dtype, value.shape, isStored ? ofStored(value) : ofComputed(graph, id));
  return known_[{&graph, id}] = std::move(identity);
}

std::string ConstantIdentities::ofStored(const Value &value) {
  std::span<const std::byte> bytes = storedBytes(value);
  auto [entry, isNew] = digests_.try_emplace({bytes.data(), bytes.size()});
  if (isNew)
    entry->second = byContent_ ? digestOf(bytes) : concat("weight ", digests_.size());
  return concat(entry->second, " by ", join(value.data()->strides));
}

/// The kernel that would compute it says all that its elements depend on.
std::string ConstantIdentities::ofComputed(const Graph &graph, ValueId id) {
  Value unnamed = graph[id];
  unnamed.name.clear();
  flatbuffers::FlatBufferBuilder flat;
  ReferenceList references(*this, graph);
  flat.Finish(encodeCpuKernel(flat, graph, unnamed, 0, references));
  references.text.append(reinterpret_cast<const char *>(flat.GetBufferPointer()), flat.GetSize());
  return digestOf(std::as_bytes(std::span(references.text)));
}

} // namespace pumice
