// What a value can be. Bodies use one variable for each axis of the value, with ids from 0, and
// then one for each inner extent.
#pragma once

#include "pumice/IR/Scalar.h"

#include <memory>
#include <variant>

namespace pumice {

/// Max and Min let a NaN win, and are "any" and "all" for bool. Only a scatter can Replace.
enum class Combine : uint8_t { Sum, Product, Max, Min, Replace };
std::string toString(Combine combine);
Scalar identityOf(Combine combine, DType dtype);
Scalar combined(Combine combine, Scalar accumulated, Scalar term);

/// Elements in host memory, usually in a mapped archive.
struct TensorData {
  std::shared_ptr<const void> owner;
  /// From the first element to the end of its storage. Not necessarily aligned.
  std::span<const std::byte> bytes;
  /// In elements.
  std::vector<int64_t> strides;
  /// The bytes are a read-only mapping of a file, so their pages may be dropped once read.
  bool isMapped = false;
  /// False for a buffer or a constant, whose exact values may matter.
  bool isLearned = true;
  /// The model's file holds no values, so these are zeros. Such a model can only be explained.
  bool isAbsent = false;

  friend bool operator==(const TensorData &a, const TensorData &b) {
    return a.bytes.data() == b.bytes.data() && a.strides == b.strides;
  }
};

/// A position in Module::functions.
using FunctionId = uint32_t;

namespace prim {

struct Input {
  bool operator==(const Input &) const = default;
};

struct Weight {
  TensorData data;
  bool operator==(const Weight &) const = default;
};

/// A tensor kept between calls, as it is when the call starts. `data` is its first value.
struct State {
  TensorData data;
  /// Other entry points hold it too, so how it is stored may not depend on this one.
  bool isShared = false;
  /// It is a weight that the application may set. No call changes it, so instances share it.
  bool isReplaceable = false;
  bool operator==(const State &) const = default;
};

struct Map {
  Scalar element;
  bool operator==(const Map &) const = default;
};

struct Reduce {
  Combine combine;
  Shape inner;
  Scalar term;
  /// With one inner axis: an i32 of outer variables, from which on every term is the identity.
  std::optional<Scalar> limit;
  bool operator==(const Reduce &) const = default;
};

/// addend + the sum over `inner` of lhs * rhs: a matrix product or a convolution. All are floats.
struct Contraction {
  Shape inner;
  Scalar lhs;
  Scalar rhs;
  /// Of outer variables only.
  Scalar addend;
  bool operator==(const Contraction &) const = default;
};

/// The sum over keys of softmax(score) * value. The last axis is the value's features and the one
/// before it the queries; the inner axes are `keys` and `depth`. Only the GPU runs it.
struct Attention {
  Expr keys;
  Expr depth;
  Scalar query;
  Scalar key;
  Scalar value;
  /// A function of Partial 0, which is the sum over depth of query * key.
  Scalar score;
  /// An i32 of outer variables: the key from which every score is -inf.
  std::optional<Scalar> keyLimit;
  /// A query whose scores are all -inf gives zeros, not NaN.
  bool zeroMaskedRows = false;
  bool operator==(const Attention &) const = default;
};

/// Inclusive.
struct Scan {
  Combine combine;
  unsigned axis;
  Scalar term;
  bool operator==(const Scan &) const = default;
};

/// The first i32 positions that sort the keys stably along `axis`. A NaN is the largest.
struct Sort {
  unsigned axis;
  /// Of the keys along the axis, which its variable runs over. The result may keep fewer.
  Expr length;
  bool descending;
  Scalar key;
  bool operator==(const Sort &) const = default;
};

/// Starts as `initial`. Then, for each point of `inner` in row-major order where the mask holds,
/// combines the update into the element at the destination, which must lie in the shape.
struct Scatter {
  Combine combine;
  Shape inner;
  /// Of outer variables only. The rest are of inner variables only.
  Scalar initial;
  Scalar update;
  Scalar mask;
  /// An index for each axis.
  std::vector<Scalar> destination;
  /// No two updates have one destination.
  bool isDistinct = false;

  Index destinationIndex() const;
  bool operator==(const Scatter &) const = default;
};

/// The first frequencies of a discrete Fourier transform along `axis`, unscaled. The last axis
/// holds the real and the imaginary part. It is expanded before anything runs it.
struct Fourier {
  unsigned axis;
  /// Of the signal along the axis, which its variable runs over.
  Expr length;
  bool isInverse;
  /// Neither uses the last axis.
  Scalar real;
  Scalar imaginary;
  bool operator==(const Fourier &) const = default;
};

/// The state after each step of a recurrent layer, as [steps, parts, batch, features]. Its first
/// part is the hidden state. The inner axis runs over the features of that. Only the GPU runs it.
struct Recurrence {
  Expr features;
  /// For each gate, of the feature and the inner variable.
  std::vector<Scalar> weights;
  /// For each part, of the batch and the feature.
  std::vector<Scalar> initial;
  /// For each part. Its Partials are the gates, each the sum of the last hidden state times its
  /// weights, and after those the parts of the last state.
  std::vector<Scalar> next;
  bool operator==(const Recurrence &) const = default;
};

/// The host reads the value, which has no variables, and gives it to `symbol`.
struct Read {
  Scalar value;
  Expr symbol;
  bool operator==(const Read &) const = default;
};

/// A step of the host with no elements of its own. It calls functions that have no state, whose
/// inputs are the first so many of `operands`.
struct ControlFlow {
  std::vector<ValueId> operands;
  /// The data symbols from outside that the functions use.
  std::vector<Expr> awaited;
  bool operator==(const ControlFlow &) const = default;
};

struct Branch : ControlFlow {
  Expr condition;
  FunctionId ifTrue = 0;
  FunctionId ifFalse = 0;
  bool operator==(const Branch &) const = default;
};

/// Runs `body` while the number that `test` gives is true, or else `count` times. The body's
/// outputs replace the first `carried` operands, whose last values are the results.
struct Loop : ControlFlow {
  std::optional<FunctionId> test;
  Expr count;
  FunctionId body = 0;
  unsigned carried = 0;
  /// With a count: of so many further operands the body sees one row each time. Its further outputs
  /// are stacked as further results.
  unsigned sliced = 0;
  /// The symbol that counts the rounds.
  Expr round;
  bool operator==(const Loop &) const = default;
};

struct Result {
  ValueId control;
  unsigned number;
  bool operator==(const Result &) const = default;
};

} // namespace prim

using Primitive =
    std::variant<prim::Input, prim::Weight, prim::State, prim::Map, prim::Reduce, prim::Contraction,
                 prim::Attention, prim::Scan, prim::Sort, prim::Scatter, prim::Fourier,
                 prim::Recurrence, prim::Read, prim::Branch, prim::Loop, prim::Result>;

/// Its word in the text form, such as "contract".
std::string_view nameOf(const Primitive &primitive);
/// In the order of its fields.
std::vector<Scalar> bodiesOf(const Primitive &primitive);
void rewriteBodies(Primitive &primitive, const std::function<Scalar(Scalar)> &rewrite);

} // namespace pumice
