// What the importer must know of an operator, and an archive does not say. The operator's
// definition declares it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace pumice {

/// How a view is undone.
enum class ViewKind : uint8_t {
  Identity,
  Reshape,
  SwapsAxes, ///< It is its own inverse.
  Permute,
  Slice,
  Select,
  Diagonal,
  Unbind,
  Split,
  // These have no inverse of their own.
  Other,
  Repeating, ///< It may show one element twice.
  // These do more than move elements.
  Bitcast,
  Pairs, ///< Between complex numbers and pairs of real ones.
  Part,  ///< The real or the imaginary one.
  Conjugate,
  Negated,
};

/// How an operator acts on the parts of complex tensors, and on the bits of encoded ones.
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

struct OperatorTraits {
  /// Its result always shares its first operand's memory.
  std::optional<ViewKind> view;
  /// It gives a view or a copy according to its operand's strides.
  bool copiesIfItMust = false;
  PartRule parts = PartRule::None;
  /// Its in-place form may read any element of an operand while it writes one of `self`.
  bool readsAnywhere = false;
};

/// `op` is a whole name, such as "aten.add.Tensor". Call it only before `main` starts.
void declareTraits(std::string op, const OperatorTraits &traits);
/// The defaults, for an operator that has declared none.
OperatorTraits traitsOf(std::string_view op);

} // namespace pumice
