// How ATen's operators act on the parts of complex tensors, and on the bits of encoded ones.
#pragma once

#include <cstdint>
#include <string_view>

namespace pumice {

enum class PartRule : uint8_t {
  None,
  /// It only moves elements or makes zeros, or reads only sizes. So it can work on their bits.
  Moves,
  /// It is linear in all of its data together, with any value that it fills in.
  Linear,
  /// Linear, and then it conjugates.
  Conjugates,
  /// It is linear in each of its factors, and may add a bias.
  Product,
  /// It gives real numbers, whatever dtype is asked for.
  MakesReals,
  /// It sees only the magnitudes of its operand.
  OfMagnitudes,
};

/// `op` is a whole name, such as "aten.add.Tensor".
PartRule partRuleOf(std::string_view op);

/// False for an argument that only says which elements to take.
bool holdsData(std::string_view argument);

} // namespace pumice
