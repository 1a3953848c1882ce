// The weights and state of a whole program, each kept once for all its entry points and plans.
#pragma once

#include "program_generated.h"
#include "pumice/Emit/ConstantIdentities.h"
#include "pumice/Emit/ProgramFile.h"

#include <map>
#include <set>

namespace pumice {

template <class T> using Offsets = std::vector<flatbuffers::Offset<T>>;

/// Constants up to this size are computed at once, compared by content and always stored.
inline constexpr int64_t kSmallConstantBytes = 16384;

/// A tensor as it is to lie in a store.
struct StoredTensor {
  /// The buffer or the parameter of the model that it is.
  struct Named {
    std::string name;
    DType dtype;
    std::vector<int64_t> shape;
    DType element;
    std::vector<int64_t> strides;
    bool operator==(const Named &) const = default;
  };

  /// From the start of its run.
  uint64_t offset = 0;
  uint64_t size = 0;
  /// Nothing stands for zeros.
  std::optional<fb::Blob> data;
  std::optional<Named> state;
  std::optional<Named> replaceable;
  /// No kernel narrows it.
  bool keepsPrecision = false;
};

/// Tensors that must stay at the same distances from each other, since one binding spans them.
struct TensorRun {
  std::vector<StoredTensor> tensors;
  /// With the padding after the last.
  uint64_t size = 0;
};

class StoreTable {
public:
  struct Position {
    uint32_t store;
    uint64_t offset;
  };

  /// Weights of several models are compared by content.
  explicit StoreTable(bool severalModels) : identities_(severalModels) {}

  /// The dense elements of a constant, in the data section. Equal constants share a blob.
  fb::Blob constantBlob(const Graph &graph, const std::shared_ptr<ConstantEvaluator> &evaluator,
                        ValueId id);

  /// Finds each run in an earlier store, or else appends it to one new store. The runs hold either
  /// weights or state.
  std::vector<Position> place(fb::StoreKind kind, std::span<const TensorRun> runs);
  /// Images of equal texels and `form` are one store.
  uint32_t placeImage(const fb::Blob &texels, const std::string &form);
  /// Plans often have kernels in common.
  flatbuffers::Offset<flatbuffers::Vector<uint32_t>>
  sharedSpirv(flatbuffers::FlatBufferBuilder &flat, const std::vector<uint32_t> &words);
  uint64_t sizeOf(uint32_t store) const { return stores_[store].size; }

  Offsets<fb::Store> encodeStores(flatbuffers::FlatBufferBuilder &flat) const;
  Offsets<fb::NamedTensor> encodeStates(flatbuffers::FlatBufferBuilder &flat) const;
  Offsets<fb::NamedTensor> encodeReplaceable(flatbuffers::FlatBufferBuilder &flat,
                                             bool usesHalves) const;
  std::vector<ProgramFile::Blob> takeBlobs() { return std::move(blobs_); }

private:
  struct Store {
    fb::StoreKind kind;
    bool isState = false;
    uint64_t size = 0;
    std::vector<fb::Piece> pieces;
  };
  struct PlacedTensor {
    StoredTensor tensor;
    Position position;
  };
  /// The kind of a store, and the offset and size of a blob in it. A replaceable weight adds its
  /// name and form, so that it shares its place with no other.
  using WeightKey = std::tuple<fb::StoreKind, uint64_t, uint64_t, std::string>;

  static WeightKey keyOf(fb::StoreKind kind, const StoredTensor &tensor);
  static flatbuffers::Offset<fb::Place> encodePlace(flatbuffers::FlatBufferBuilder &flat,
                                                    const PlacedTensor &placed,
                                                    const StoredTensor::Named &form);
  std::optional<Position> findWeights(fb::StoreKind kind, const TensorRun &run) const;
  std::optional<Position> findState(fb::StoreKind kind, const TensorRun &run) const;

  ConstantIdentities identities_;
  std::vector<ProgramFile::Blob> blobs_;
  std::map<std::string, fb::Blob> blobOf_;
  std::vector<Store> stores_;
  std::map<std::vector<uint32_t>, flatbuffers::Offset<flatbuffers::Vector<uint32_t>>> spirv_;
  std::map<WeightKey, std::set<std::pair<uint32_t, uint64_t>>> weights_;
  std::map<std::pair<uint64_t, std::string>, uint32_t> images_;
  std::map<std::string, PlacedTensor> states_;
  std::map<std::string, std::vector<PlacedTensor>> replaceable_;
};

} // namespace pumice
