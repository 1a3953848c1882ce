// The normal form: an integer expression is a polynomial over atoms.
#pragma once

#include "pumice/Symbolic/Expr.h"

namespace pumice::symbolic {

/// Returns the one node equal to `node`, or a constant if its range holds one value.
Expr intern(ExprNode node);
/// A function node, not simplified.
Expr makeNode(ExprKind kind, std::vector<Expr> operands);

/// A total order that does not depend on addresses.
bool comesBefore(Expr a, Expr b);

struct Term {
  /// An atom, a product of atoms, or 1.
  Expr monomial;
  int64_t coefficient;
};
std::vector<Term> termsOf(Expr expr);
Expr sumOf(std::vector<Term> terms);
std::vector<Expr> atomsOf(Expr monomial);
Expr monomialOf(std::vector<Expr> atoms);

/// The largest integer that divides every coefficient, the constant term included.
int64_t contentOf(Expr expr);

/// `quotient * divisor + remainder`.
struct Division {
  Expr quotient;
  Expr remainder;
};
/// Moves each part of `expr` that is a multiple of `divisor` into the quotient.
Division splitMultiples(Expr expr, Expr divisor);

bool provablyAtMost(Expr a, Expr b);

/// `Expr::apply` for the functions that take or give reals.
Expr applyReal(ExprKind function, std::vector<Expr> operands);
/// Sets the range of such a node.
void boundReal(ExprNode &node);

} // namespace pumice::symbolic
