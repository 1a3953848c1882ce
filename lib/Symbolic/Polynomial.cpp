#include "Polynomial.h"

#include "pumice/Support/Error.h"
#include "pumice/Symbolic/Analysis.h"

#include <algorithm>
#include <numeric>

namespace pumice {
using namespace symbolic;

namespace {

/// Far above any real size expression, and low enough to refuse a hostile one at once.
constexpr size_t kMostTerms = 4096;
constexpr size_t kHighestDegree = 64;

int64_t exactSum(int64_t a, int64_t b) {
  if (__builtin_add_overflow(a, b, &a))
    fail(ErrorKind::Unsupported, "a size calculation overflows 64 bits");
  return a;
}

int64_t exactProduct(int64_t a, int64_t b) {
  if (__builtin_mul_overflow(a, b, &a))
    fail(ErrorKind::Unsupported, "a size calculation overflows 64 bits");
  return a;
}

std::optional<Term> divideTerm(Term term, Term divisor) {
  if (divisor.coefficient != -1 && term.coefficient % divisor.coefficient != 0)
    return std::nullopt;
  std::vector<Expr> atoms = atomsOf(term.monomial);
  for (Expr atom : atomsOf(divisor.monomial)) {
    auto found = std::ranges::find(atoms, atom);
    if (found == atoms.end())
      return std::nullopt;
    atoms.erase(found);
  }
  return Term{monomialOf(std::move(atoms)), divisor.coefficient == -1
                                                ? exactProduct(term.coefficient, -1)
                                                : term.coefficient / divisor.coefficient};
}

/// The greatest term in graded lexicographic order, which multiplication preserves.
Term leadingTerm(Expr expr) {
  return std::ranges::max(termsOf(expr), [](const Term &a, const Term &b) {
    std::vector<Expr> left = atomsOf(a.monomial), right = atomsOf(b.monomial);
    if (left.size() != right.size())
      return left.size() < right.size();
    return std::ranges::lexicographical_compare(right, left, comesBefore);
  });
}

} // namespace

std::vector<Term> symbolic::termsOf(Expr expr) {
  std::vector<Term> terms;
  if (expr.kind() != ExprKind::Sum && expr.kind() != ExprKind::Constant)
    return {{expr, 1}};
  for (size_t term = 0; term < expr->operands.size(); ++term)
    terms.push_back({expr->operands[term], expr->coefficients[term]});
  if (expr->number != 0)
    terms.push_back({1, expr->number});
  return terms;
}

Expr symbolic::sumOf(std::vector<Term> terms) {
  std::ranges::sort(terms, comesBefore, &Term::monomial);
  ExprNode sum{.kind = ExprKind::Sum};
  for (size_t at = 0; at < terms.size();) {
    Term merged{terms[at].monomial, 0};
    for (; at < terms.size() && terms[at].monomial == merged.monomial; ++at)
      merged.coefficient = exactSum(merged.coefficient, terms[at].coefficient);
    if (std::optional<int64_t> constant = merged.monomial.constant()) {
      sum.number = exactSum(sum.number, exactProduct(*constant, merged.coefficient));
    } else if (merged.coefficient != 0) {
      sum.operands.push_back(merged.monomial);
      sum.coefficients.push_back(merged.coefficient);
    }
  }
  if (sum.operands.empty())
    return sum.number;
  if (sum.operands.size() == 1 && sum.coefficients[0] == 1 && sum.number == 0)
    return sum.operands[0];
  return intern(std::move(sum));
}

std::vector<Expr> symbolic::atomsOf(Expr monomial) {
  if (monomial.kind() == ExprKind::Product)
    return monomial->operands;
  return monomial == 1 ? std::vector<Expr>{} : std::vector{monomial};
}

Expr symbolic::monomialOf(std::vector<Expr> atoms) {
  if (atoms.size() < 2)
    return atoms.empty() ? Expr(1) : atoms[0];
  if (atoms.size() > kHighestDegree)
    fail(ErrorKind::Unsupported, "a size multiplies more than ", kHighestDegree, " factors");
  std::ranges::sort(atoms, comesBefore);
  return makeNode(ExprKind::Product, std::move(atoms));
}

int64_t symbolic::contentOf(Expr expr) {
  int64_t content = 0;
  for (const Term &term : termsOf(expr))
    content = term.coefficient == Interval::kNoLower ? 1 : std::gcd(content, term.coefficient);
  return content;
}

Expr operator+(Expr a, Expr b) {
  if (a.isReal() || b.isReal())
    return applyReal(ExprKind::RealAdd, {a, b});
  if (a == 0 || b == 0)
    return a == 0 ? b : a;
  std::vector<Term> terms = termsOf(a);
  std::ranges::copy(termsOf(b), std::back_inserter(terms));
  return sumOf(std::move(terms));
}

Expr operator-(Expr a) { return a * -1; }
Expr operator-(Expr a, Expr b) { return a + -b; }

Expr operator*(Expr a, Expr b) {
  if (a.isReal() || b.isReal())
    return applyReal(ExprKind::RealMul, {a, b});
  if (a == 1 || b == 1)
    return a == 1 ? b : a;
  std::vector<Term> lefts = termsOf(a), rights = termsOf(b), terms;
  if (lefts.size() * rights.size() > kMostTerms)
    fail(ErrorKind::Unsupported, "a size expands to more than ", kMostTerms, " terms");
  for (const Term &left : lefts) {
    for (const Term &right : rights) {
      std::vector<Expr> atoms = atomsOf(left.monomial);
      std::ranges::copy(atomsOf(right.monomial), std::back_inserter(atoms));
      terms.push_back(
          {monomialOf(std::move(atoms)), exactProduct(left.coefficient, right.coefficient)});
    }
  }
  return sumOf(std::move(terms));
}

Expr product(std::span<const Expr> factors) {
  return std::accumulate(factors.begin(), factors.end(), Expr(1), std::multiplies());
}

std::optional<Expr> divideExactly(Expr a, Expr b) {
  if (b == 0)
    return std::nullopt;
  // Long division would rebuild what is left of `a` once for each of its terms.
  if (termsOf(b).size() == 1) {
    Division parts = splitMultiples(a, b);
    return parts.remainder == 0 ? std::optional(parts.quotient) : std::nullopt;
  }
  Term lead = leadingTerm(b);
  Expr quotient;
  while (a != 0) {
    std::optional<Term> step = divideTerm(leadingTerm(a), lead);
    if (!step)
      return std::nullopt;
    Expr part = sumOf({*step});
    quotient += part;
    a = a - part * b;
  }
  return quotient;
}

std::vector<IndexTerm> splitByVariables(Expr expr) {
  std::vector<IndexTerm> groups;
  for (const Term &term : termsOf(expr)) {
    std::vector<Expr> varying, uniform;
    for (Expr atom : atomsOf(term.monomial))
      (atom.isUniform() ? uniform : varying).push_back(atom);
    IndexTerm part{monomialOf(std::move(varying)),
                   sumOf({{monomialOf(std::move(uniform)), term.coefficient}})};
    auto group = std::ranges::find(groups, part.varying, &IndexTerm::varying);
    if (group == groups.end())
      groups.push_back(part);
    else
      group->factor += part.factor;
  }
  return groups;
}

Division symbolic::splitMultiples(Expr expr, Expr divisor) {
  std::vector<Term> divisorTerms = termsOf(divisor);
  if (divisorTerms.size() == 1) {
    std::vector<Term> quotient, remainder;
    for (const Term &term : termsOf(expr)) {
      std::optional<Term> part = divideTerm(term, divisorTerms[0]);
      (part ? quotient : remainder).push_back(part.value_or(term));
    }
    return {sumOf(std::move(quotient)), sumOf(std::move(remainder))};
  }
  Division result;
  for (const IndexTerm &term : splitByVariables(expr)) {
    if (std::optional<Expr> exact = divideExactly(term.factor, divisor)) {
      result.quotient += term.varying * *exact;
    } else if (std::optional<Expr> next = divideExactly(term.factor + 1, divisor);
               next && term.varying == 1) {
      // The last position of a run, as in the bound `rows * columns - 1`.
      result.quotient += *next;
      result.remainder += -1;
    } else {
      result.remainder += term.varying * term.factor;
    }
  }
  return result;
}

} // namespace pumice
