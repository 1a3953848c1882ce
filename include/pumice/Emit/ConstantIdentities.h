#pragma once

#include "pumice/IR/Graph.h"

#include <map>

namespace pumice {

/// Tells equal constants from others without computing them, in one graph or in several.
class ConstantIdentities {
public:
  /// With `byContent`, weights at different addresses are compared too, which reads them.
  explicit ConstantIdentities(bool byContent) : byContent_(byContent) {}

  /// The same text for constants, or first values of state, that are sure to be equal.
  const std::string &of(const Graph &graph, ValueId id);

private:
  std::string ofStored(const Value &value);
  std::string ofComputed(const Graph &graph, ValueId id);

  bool byContent_;
  std::map<std::pair<const Graph *, ValueId>, std::string> known_;
  std::map<std::pair<const std::byte *, size_t>, std::string> digests_;
};

/// The part of its storage that a weight or the first value of state lies in.
std::span<const std::byte> storedBytes(const Value &value);

} // namespace pumice
