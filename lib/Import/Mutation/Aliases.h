// Which tensors of a block share memory, and what each holds at present.
#pragma once

#include "Mutation/Inverses.h"

#include <unordered_map>

namespace pumice {

/// What is known of one traced tensor.
struct Alias {
  ValueRef present;
  /// The tensor that owns the memory, at some size if not at all.
  ValueRef root;
  /// The one that owned it when traced: the root, or the nearest conditional view.
  ValueRef owner;
  std::optional<View> view;
  /// For a root, the count of writes. For a view, that count when `present` was taken.
  uint64_t version = 0;
  /// Bytes from the owner's first element to its own.
  Expr offset;
  /// The condition under which it has the strides that tracing recorded.
  Expr hasTracedStrides = 1;
  /// A view on the way from its owner may show one element twice.
  bool mayRepeat = false;
  /// PyTorch has yet to apply a conjugation or a negation that it owes this view.
  bool isConjugated = false;
  bool isNegated = false;
  /// If not empty, why a write to it cannot be followed.
  std::string_view readOnly;
};

/// Tensors go by their traced names until `read` gives their present value.
class Aliases {
public:
  explicit Aliases(NodeWriter &out) : model_(out.model()), out_(out) {}

  Alias &operator[](ValueRef ref) { return aliases_.try_emplace(ref, ref, ref, ref).first->second; }
  /// The result of an in-place node is its destination under another name.
  ValueRef original(ValueRef ref) const;
  bool wasWritten(ValueRef root) { return (*this)[root].version != 0; }

  ValueRef read(ValueRef ref);
  /// Appends a functional node whose operands have their traced names, and notes its views.
  void append(ModelNode node);
  /// The same for one that writes its first result to `destination`.
  void appendWrite(ModelNode node, ValueRef destination);
  /// Carries the new value of `destination` back to the tensor that owns its memory.
  void write(ValueRef destination, ValueRef value);

private:
  using Updates = std::vector<std::pair<ValueRef, ValueRef>>;

  bool isStale(ValueRef ref);
  void refresh(ValueRef ref, ValueRef present);
  void retake(ValueRef ref);
  void track(const View &view);
  void requireTracedSharing(const View &view);
  void carryToOwner(ValueRef destination, ValueRef value, Updates &updates);

  Model &model_;
  NodeWriter &out_;
  std::unordered_map<ValueRef, Alias> aliases_;
  std::unordered_map<ValueRef, ValueRef> destinations_;
};

} // namespace pumice
