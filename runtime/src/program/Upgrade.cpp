// The old FlatBuffer is copied whole into the new one, which refers to the tables in it that have
// not changed.
#include "program/Upgrade.h"

#include "program/Validate.h"
#include "program_v1_generated.h"
#include "pumice/format/container.h"
#include "support/Failure.h"

#include <map>

namespace pumice::engine {
namespace {

using flatbuffers::Offset;

class Upgrader {
public:
  explicit Upgrader(Bytes tables) : tables_(tables), old_(*fb::v1::GetProgram(tables.data())) {
    flat_.PreAlign(tables.size(), alignof(uint64_t));
    flat_.PushBytes(reinterpret_cast<const uint8_t *>(tables.data()), tables.size());
    tablesStart_ = flat_.GetSize();
  }

  std::vector<std::byte> run() {
    validateExpressions(list(old_.expressions()), old_.slot_count());
    Expressions constants(list(old_.expressions()), old_.slot_count());
    // Saved states follow the order of the stores: the host's tensors, then the buffers.
    auto tensors = upgradeEach(old_.host_tensors());
    auto buffers = upgradeEach(old_.buffers(), constants);
    auto images = upgradeEach(old_.images());
    auto outputs = upgradeEach(old_.outputs());

    auto planName = flat_.CreateString(format::kBaselinePlan);
    auto results = flat_.CreateVector(results_);
    auto plan =
        fb::CreatePlan(flat_, planName, kept(old_.requirements()), old_.slot_count(),
                       old_.random_key_slot(), kept(old_.expressions()), kept(old_.guards()),
                       tensors, buffers, images, kept(old_.kernels()), kept(old_.uniforms()),
                       kept(old_.failures()), kept(old_.steps()), results);
    auto entryName = flat_.CreateString(format::kSoleEntryPoint);
    auto entry = fb::CreateEntryPoint(flat_, entryName, kept(old_.inputs()), outputs,
                                      kept(old_.input_structure()), kept(old_.output_structure()),
                                      flat_.CreateVector(&plan, 1));
    auto entries = flat_.CreateVector(&entry, 1);
    fb::FinishProgramBuffer(flat_, fb::CreateProgram(flat_, kept(old_.target()), 0, 0, 0, entries,
                                                     flat_.CreateVector(stores_)));
    auto bytes = std::as_bytes(std::span(flat_.GetBufferPointer(), flat_.GetSize()));
    return {bytes.begin(), bytes.end()};
  }

private:
  /// A builder counts offsets back from the end of the buffer.
  template <class T> Offset<T> kept(const T *object) const {
    if (!object)
      return {};
    auto position = reinterpret_cast<const std::byte *>(object) - tables_.data();
    return tablesStart_ - static_cast<flatbuffers::uoffset_t>(position);
  }

  int32_t addStore(fb::StoreKind kind, bool isState, uint64_t size, const fb::Blob *data) {
    std::vector<fb::Piece> pieces;
    if (data)
      pieces.emplace_back(0, fb::Blob(data->offset(), data->size()));
    stores_.push_back(fb::CreateStoreDirect(flat_, kind, isState, size, &pieces));
    return static_cast<int32_t>(stores_.size() - 1);
  }

  Offset<fb::HostTensor> upgrade(const fb::v1::HostTensor &tensor) {
    uint64_t size = tensor.data() ? tensor.data()->size() : 0;
    int32_t store = -1;
    if (tensor.role() == fb::HostRole::State) {
      store = addStore(fb::StoreKind::Host, true, size, tensor.data());
    } else if (tensor.role() == fb::HostRole::Constant) {
      // Tied weights share a blob, and should be loaded once.
      auto [entry, isNew] = constants_.try_emplace({size > 0 ? tensor.data()->offset() : 0, size});
      if (isNew)
        entry->second = addStore(fb::StoreKind::Host, false, size, tensor.data());
      store = entry->second;
    }
    return fb::CreateHostTensor(flat_, kept(tensor.name()), tensor.role(), tensor.dtype(),
                                kept(tensor.shape()), store);
  }

  Offset<fb::Buffer> upgrade(const fb::v1::Buffer &buffer, const Expressions &constants) {
    bool isState = buffer.usage() == fb::BufferUsage::State;
    int32_t store = -1;
    if (isState || buffer.usage() == fb::BufferUsage::Weights) {
      // Validation refuses a size that is not there or not fixed.
      bool hasSize = buffer.size() < list(old_.expressions()).size();
      int64_t size = hasSize ? constants.valueOf(buffer.size()).value_or(0) : 0;
      store = addStore(fb::StoreKind::Buffer, isState, static_cast<uint64_t>(size), buffer.data());
    }
    return fb::CreateBuffer(flat_, buffer.usage(), buffer.size(), store);
  }

  Offset<fb::Image> upgrade(const fb::v1::Image &image) {
    const fb::Blob *data = image.data();
    int32_t store = data ? addStore(fb::StoreKind::Image, false, data->size(), data) : -1;
    return fb::CreateImage(flat_, image.format(), image.width(), image.height(), image.depth(),
                           store);
  }

  Offset<fb::Output> upgrade(const fb::v1::Output &output) {
    results_.push_back(output.kind() == fb::ValueKind::Tensor ? output.tensor() : output.value());
    return fb::CreateOutput(flat_, kept(output.name()), 0, output.kind(), kept(output.text()),
                            kept(output.max_shape()), output.mutated_input());
  }

  template <class Old, class... More>
  auto upgradeEach(const flatbuffers::Vector<Offset<Old>> *tables, const More &...more)
      -> Offset<flatbuffers::Vector<decltype(upgrade(std::declval<const Old &>(), more...))>> {
    std::vector<decltype(upgrade(std::declval<const Old &>(), more...))> upgraded;
    for (const Old *table : list(tables))
      upgraded.push_back(upgrade(*table, more...));
    return flat_.CreateVector(upgraded);
  }

  Bytes tables_;
  const fb::v1::Program &old_;
  flatbuffers::FlatBufferBuilder flat_;
  flatbuffers::uoffset_t tablesStart_;
  std::vector<Offset<fb::Store>> stores_;
  /// By the offset and the size of the blob.
  std::map<std::pair<uint64_t, uint64_t>, int32_t> constants_;
  std::vector<uint32_t> results_;
};

} // namespace

std::vector<std::byte> upgradeFromVersion1(Bytes tables) {
  verifyTables(tables, fb::v1::VerifyProgramBuffer);
  return Upgrader(tables).run();
}

} // namespace pumice::engine
