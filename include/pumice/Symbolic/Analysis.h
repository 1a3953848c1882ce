// Facts that hold at every allowed size. "No" always means "not proved".
#pragma once

#include "pumice/Symbolic/Expr.h"

namespace pumice {

bool provablyNonNegative(Expr expr);
bool provablyDivisible(Expr expr, int64_t divisor);

/// The largest value that `expr` can take, or nothing if it has no bound.
std::optional<int64_t> upperBound(Expr expr);

/// The value of a uniform expression at middling sizes. For choices that affect only speed.
int64_t typicalValue(Expr expr);
/// Likewise for the positions within these extents, and at least 1.
double likelyCount(const std::vector<Expr> &extents);

/// Uniform expressions that bound `expr` over all values of its variables and indirect indices.
std::optional<Expr> lowestOverVariables(Expr expr);
std::optional<Expr> highestOverVariables(Expr expr);
/// Such a bound divides by extents. Where one is 0 its loop does not run, but the bound is still
/// evaluated, so this divides by 1 there.
Expr definedWhenEmpty(Expr bound);

/// One term of an index: a product of parts that vary within a kernel, times a uniform factor.
struct IndexTerm {
  Expr varying;
  Expr factor;
};
/// Groups `expr` into such terms. Its uniform remainder, if not 0, has a `varying` of 1.
std::vector<IndexTerm> splitByVariables(Expr expr);

/// `a / b`, if the polynomials divide exactly.
std::optional<Expr> divideExactly(Expr a, Expr b);

/// Joins `d * (a // d) + a % d` back into `a`, which undoes a chain of reshapes.
Expr recombine(Expr expr);

} // namespace pumice
