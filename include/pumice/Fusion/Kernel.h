// A fused kernel: one anchor, with its producers inlined and its consumers in an epilogue.
#pragma once

#include "pumice/IR/Graph.h"

namespace pumice {

/// Elements in a texel, and so the multiple that a packed axis is padded to.
inline constexpr int64_t kLanes = 4;

/// Loop variables that a kernel walks as one flat range of positions.
struct LoopGroup {
  /// Outermost first. None has an extent of 1.
  std::vector<Expr> variables;
  /// The last variable is padded to whole vectors, and an invocation handles a vector at a time.
  bool vectorized = false;

  /// The number of positions, padding included.
  Expr count() const;
  /// Sets the group's entries of `values`, which is indexed by variable id, to those at `position`.
  /// Returns the condition that the position is neither padding nor past the end.
  Expr place(Expr position, Index &values) const;
  bool contains(Expr variable) const;
};

enum class KernelKind : uint8_t {
  /// For each of `rows`: any number of reductions over `inner`, then the stores. A map has none.
  Rows,
  /// For each of `batch`: a `rows` by `inner` matrix times an `inner` by `columns` one.
  Product,
  /// For each of `batch`: `rows` are the queries and `columns` the features.
  Attention,
  /// For each of `rows`: along `inner`.
  Scan,
  /// For each of `rows`: `inner` are the keys, and `columns` the positions that are kept.
  Sort,
  /// `rows` are the updates that cannot collide, and `inner` those applied one after another.
  Scatter,
  /// For each of `batch` in turn: as Rows, but reading what the last turn stored.
  Recurrence,
};
std::string toString(KernelKind kind);

struct Reduction {
  Combine combine;
  /// May use the Partials of earlier reductions.
  Scalar term;
};

struct Store {
  ValueId tensor;
  Index at;
  /// In terms of the anchor's Partials.
  Scalar value;
  /// For Rows: one element for each position of `inner`, not one for the row.
  bool perElement = false;
  /// It is narrowed to halves, and may be too large for them.
  bool mayOverflow = false;
};

struct Kernel {
  KernelKind kind = KernelKind::Rows;
  /// The anchor first, then the values fused after it.
  std::vector<ValueId> members;
  /// Of the anchor's variables, by id.
  Shape extents;
  LoopGroup batch, rows, columns, inner;

  /// The loop of a kernel that has no `reductions`. A product's addend is in its stores, and a
  /// scatter's initial value in a kernel of its own.
  Primitive anchor;
  std::vector<Reduction> reductions;
  /// As in prim::Reduce.
  std::optional<Scalar> limit;
  std::vector<Store> stores;
  /// For a product: the rhs is contiguous along the columns, not along `inner`. The lhs is
  /// contiguous along the rows if those are vectorized.
  bool rhsAlongColumns = false;
  /// For a product or attention: the operands may be rounded to halves.
  bool halfOperands = false;
  /// Those of them that may be too large for that.
  std::vector<Scalar> largeOperands;

  template <class Kind> const Kind &get() const { return std::get<Kind>(anchor); }
  /// Every scalar that the kernel evaluates.
  std::vector<Scalar> scalars() const;
  /// Those that it evaluates at each position of `inner`, the reductions' terms first.
  std::vector<Scalar> repeatedBodies() const;
  /// How many of `reductions` each pass over a row computes: as many as need none of each other.
  std::vector<size_t> reductionsInPasses() const;
};

/// The Partials of attention. The last two are the greatest score, and the sum of the weights
/// beside it.
enum AttentionPartial : uint8_t { kAttended, kLargestScore, kTotalWeight };

/// With at most this many rows a tile would be nearly empty, and reading the weights is all the
/// work.
inline constexpr int64_t kMostVectorRows = 2;
Expr hasFewRows(const Kernel &kernel);
/// The product as one reduction for each result: a GEMV.
Kernel asReduction(const Kernel &product);
/// Whether both operands of a product are signed bytes, and its sums fit 32 bits.
bool multipliesBytes(const Kernel &product);

} // namespace pumice
