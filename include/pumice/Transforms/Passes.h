// Rewrites of the graph of primitives, in the order in which they run.
#pragma once

#include "pumice/IR/Graph.h"
#include "pumice/Target/Target.h"

namespace pumice {

/// Turns views into index arithmetic in their users' loads, and merges equal values. Constants that
/// are larger than what they are made from are treated as views, so folding never enlarges a
/// weight.
void simplify(Graph &graph);

/// Turns product, softmax, product into an Attention, however the model spelled them.
/// Runs after `simplify`.
void recognizeAttention(Graph &graph, const Target &target);

/// Tells each Attention whose mask hides the keys past some position where that is.
void limitKeys(Graph &graph);

/// Folds a constant scale and shift of a product's result, as left by batch norm, into its weights.
void foldScales(Graph &graph);

/// Joins three or more products of one activation with different weights into one.
void mergeProducts(Graph &graph);

/// Makes a product of two dequantized tensors of bytes multiply the bytes themselves, and apply the
/// scales and the zero point to the sums. Runs after `simplify`.
void useIntegerProducts(Graph &graph);

/// Adds the copies at the edges of the GPU: one of each value that the host needs, and a
/// channels-last one of an input that a convolution reads. Decides where state lives.
void insertTransfers(Graph &graph);

/// Computes maps inside their users wherever that is cheaper than storing them.
/// Runs after `insertTransfers`.
void inlineMaps(Graph &graph);

/// The passes that come before algorithms are chosen, and those that come after.
void matchPatterns(Graph &graph, const Target &target);
void prepareForFusion(Graph &graph);

} // namespace pumice
