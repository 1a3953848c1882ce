// Each file of this folder offers the algorithms for one kind of primitive.
#pragma once

#include "pumice/Algorithms/Algorithms.h"
#include "pumice/IR/Axes.h"
#include "pumice/IR/Builder.h"
#include "pumice/IR/Edit.h"
#include "pumice/IR/Rewrite.h"
#include "pumice/Support/Error.h"
#include "pumice/Symbolic/Analysis.h"

namespace pumice::algorithms {

struct Offer {
  Candidate candidate;
  /// Appends the passes, and gives the result. Empty for the primitive's own single kernel.
  std::function<Tensor(Builder &)> build;
};

struct Offers {
  std::string problem;
  std::vector<Offer> legal;
};

/// What an algorithm may ask of a value, and of the device that will run it.
struct Job {
  const Graph &graph;
  /// A copy, since building moves the graph's own.
  Value value;
  const Target &target;
  bool mayUseHalves;
  /// By id, for the values that were there before any algorithm.
  const std::vector<bool> &constant;
  const Rates &rates = target.rates;

  /// Cycles for the whole device to read or write so many elements of four bytes.
  double streaming(double elements) const;
  /// Cycles for `groups` workgroups that each wait for memory so many times in a row.
  double waiting(double groups, double waits) const;
  /// Whether the value and all that it loads can lie in one binding each.
  bool fitsBindings() const;
};

Offers offersFor(const Job &job, const prim::Reduce &reduce);
Offers offersFor(const Job &job, const prim::Contraction &product);
Offers offersFor(const Job &job, const prim::Attention &attention);
Offers offersFor(const Job &job, const prim::Scan &scan);
Offers offersFor(const Job &job, const prim::Sort &sort);
Offers offersFor(const Job &job, const prim::Scatter &scatter);
Offers offersFor(const Job &job, const prim::Fourier &fourier);

/// As a product, a softmax and a product, each of which has fewer operands.
Tensor attendInSteps(Builder &b, const Value &whole);
/// The same for some of the queries at a time, where all the scores would take much memory.
Tensor attendInPieces(Builder &b, const Value &whole);
/// Attention on the CPU over no more keys than some query sees, which the call reads first.
void dropHiddenKeys(Graph &graph, ValueId id);

/// A length that one kernel would walk. One that depends on the call is taken to be long, since a
/// spare pass costs little and a missing one much.
int64_t fearedLength(Expr length);

} // namespace pumice::algorithms
