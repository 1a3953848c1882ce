// State and replaceable weights, between the form that the user knows and the one that is stored.
#pragma once

#include "program/Schema.h"
#include "pumice/pumice.h"
#include "support/Bytes.h"

#include <string_view>
#include <vector>

namespace pumice::engine {

using NamedTensorList = flatbuffers::Vector<flatbuffers::Offset<fb::NamedTensor>>;

/// A program's tensors of one kind.
class NamedTensors {
public:
  /// `noun` is "state" or "replaceable weight". `ifNone` says why there may be none.
  NamedTensors(const NamedTensorList *tensors, const char *noun, const char *ifNone);

  std::span<const pumice_port> ports() const { return ports_; }
  /// Refuses an unknown name, listing some that are known.
  const fb::NamedTensor &find(std::string_view name) const;
  /// The elements of `value`, which must have the tensor's dtype and shape.
  Bytes elementsOf(const fb::NamedTensor &tensor, const pumice_value &value) const;

private:
  const NamedTensorList &tensors_;
  const char *noun_;
  const char *ifNone_;
  std::vector<pumice_port> ports_;
};

pumice_port portOf(const fb::NamedTensor &tensor);
uint64_t denseSizeOf(const fb::NamedTensor &tensor);

/// All the bytes of `place`, from dense elements. Refuses values that would be lost in halves.
std::vector<std::byte> packInto(const fb::Place &place, const fb::NamedTensor &tensor, Bytes dense);
void unpackFrom(const fb::Place &place, const fb::NamedTensor &tensor, Bytes stored,
                MutableBytes dense);

} // namespace pumice::engine
