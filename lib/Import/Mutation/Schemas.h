// What ATen's schemas say about mutation and aliasing. The archive does not hold them.
#pragma once

#include "pumice/Import/Model.h"

namespace pumice {

/// False for an argument that was not passed.
bool isTrue(const ModelArgument *flag);

/// "add" for "aten.add.Tensor". Empty for an operator from outside ATen.
std::string_view atenName(std::string_view op);

/// Rewrites an in-place or `out=` node as its functional form, and returns the tensor that it
/// writes. One that only changes strides, such as `t_`, becomes a view and writes nothing.
std::optional<ValueRef> takeDestination(ModelNode &node);

/// When an in-place operator reads an element of a tensor argument.
enum class ReadTime : uint8_t {
  BeforeWriting,
  AtSamePosition,
  Any,
};
ReadTime readTimeOf(std::string_view op, std::string_view argument);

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
  Bitcast,
  Other,
};

struct ViewOf {
  ValueRef base;
  ViewKind kind;
  /// The sizes at which it is a view. At the others it is a copy.
  Expr when = 1;

  bool isConditional() const { return !provably(when); }
};

/// The operand that the result at `position` would view. Each of `meshgrid`'s has its own.
std::optional<ValueRef> operandBehind(const ModelNode &node, size_t position);

/// What the node's result at `position` shares memory with, if anything.
std::optional<ViewOf> findViewed(const Model &model, const ModelNode &node, size_t position);

} // namespace pumice
