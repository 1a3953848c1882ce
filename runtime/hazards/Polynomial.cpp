#include "Polynomial.h"

#include "program/Expressions.h"

#include <algorithm>

namespace pumice::hazards {

Polynomial Polynomial::atom(uint32_t expression) {
  Polynomial result;
  result.add({expression}, 1);
  return result;
}

void Polynomial::add(const Product &product, Wide coefficient) {
  if ((terms_[product] += coefficient) == 0)
    terms_.erase(product);
}

Range Polynomial::rangeGiven(std::span<const Range> atoms) const {
  Range sum{0, 0};
  for (const auto &[product, coefficient] : terms_) {
    Range term{coefficient, coefficient};
    for (uint32_t atom : product)
      term = term * atoms[atom];
    sum = sum + term;
  }
  return sum;
}

std::pair<Polynomial, Polynomial> Polynomial::dividedBy(uint32_t atom) const {
  Polynomial factor;
  Polynomial rest;
  for (const auto &[product, coefficient] : terms_) {
    Product others = product;
    if (auto found = std::ranges::find(others, atom); found != others.end())
      others.erase(found);
    (others.size() < product.size() ? factor : rest).add(others, coefficient);
  }
  return {factor, rest};
}

Polynomial operator+(Polynomial a, const Polynomial &b) {
  for (const auto &[product, coefficient] : b.terms_)
    a.add(product, coefficient);
  return a;
}

Polynomial operator*(const Polynomial &a, const Polynomial &b) {
  Polynomial result;
  for (const auto &[left, x] : a.terms_) {
    for (const auto &[right, y] : b.terms_) {
      Polynomial::Product product;
      std::ranges::merge(left, right, std::back_inserter(product));
      result.add(product, x * y);
    }
  }
  return result;
}

std::vector<Polynomial> expandAll(const fb::Plan &plan) {
  constexpr size_t kMostTerms = 64;
  constexpr size_t kHighestDegree = 16;
  engine::Expressions constants(plan);
  std::vector<Polynomial> expanded;
  for (const fb::Expression *entry : engine::list(plan.expressions())) {
    auto index = static_cast<uint32_t>(expanded.size());
    Polynomial value = Polynomial::atom(index);
    if (engine::Number constant = constants.valueOf(index))
      value = static_cast<Wide>(*constant);
    else if (entry->op() == fb::ExprOp::Add)
      value = expanded[entry->a()] + expanded[entry->b()];
    else if (entry->op() == fb::ExprOp::Mul)
      value = expanded[entry->a()] * expanded[entry->b()];
    bool isSmall = value.terms().size() <= kMostTerms &&
                   std::ranges::all_of(value.terms(), [](const auto &term) {
                     return term.first.size() <= kHighestDegree;
                   });
    expanded.push_back(isSmall ? value : Polynomial::atom(index));
  }
  return expanded;
}

} // namespace pumice::hazards
