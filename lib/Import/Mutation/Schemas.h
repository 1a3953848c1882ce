// What a node writes, and what its results share memory with.
#pragma once

#include "pumice/Import/Model.h"
#include "pumice/Import/OperatorTraits.h"

namespace pumice {

/// False for an argument that was not passed.
bool isTrue(const ModelArgument *flag);

/// "add" for "aten.add.Tensor". Empty for an operator from outside ATen.
std::string_view atenName(std::string_view op);

/// The operator that computes the ATen operator `op` on the parts of complex tensors.
std::string complexFormOf(std::string_view op);

/// False for an argument that only says which elements to take.
bool holdsData(std::string_view argument);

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

constexpr bool hasInverse(ViewKind kind) {
  return kind != ViewKind::Other && kind != ViewKind::Repeating;
}
constexpr bool changesElements(ViewKind kind) {
  return kind == ViewKind::Bitcast || kind == ViewKind::Pairs || kind == ViewKind::Part ||
         kind == ViewKind::Conjugate || kind == ViewKind::Negated;
}

struct ViewOf {
  ValueRef base;
  ViewKind kind;
  /// The sizes at which it is a view. At the others it is a copy.
  Expr when = 1;
  /// The sizes at which `when` is sure to be right.
  Expr isKnown = 1;
  /// The sizes at which the result has the strides that tracing recorded.
  Expr hasTracedStrides = 1;
  /// It would be a copy if its operand were laid out otherwise.
  bool dependsOnStrides = false;

  bool isConditional() const { return !provably(when); }
};

/// The operand that the result at `position` would view. Each of `meshgrid`'s has its own.
std::optional<ValueRef> operandBehind(const ModelNode &node, size_t position);

/// Whether the operator gives a view or a copy according to its operand's strides.
bool copiesIfItMust(const ModelNode &node);

/// The tensor that the node wrote in place, before a decomposition made it functional.
std::optional<ValueRef> formerDestination(const ModelNode &node);

/// What the node's result at `position` shares memory with, if anything.
std::optional<ViewOf> findViewed(const Model &model, const ModelNode &node, size_t position);

} // namespace pumice
