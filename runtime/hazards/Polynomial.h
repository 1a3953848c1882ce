#pragma once

#include "Ranges.h"

#include <map>
#include <span>

namespace pumice::hazards {

/// A sum of products of atoms, which are expressions other than sums, products and constants.
class Polynomial {
public:
  /// Expressions in increasing order.
  using Product = std::vector<uint32_t>;

  Polynomial(Wide constant = 0) { add({}, constant); }
  static Polynomial atom(uint32_t expression);

  const std::map<Product, Wide> &terms() const { return terms_; }
  Range rangeGiven(std::span<const Range> atoms) const;
  /// The `factor` and `rest` for which this is `factor * atom + rest`, with no `atom` in `rest`.
  std::pair<Polynomial, Polynomial> dividedBy(uint32_t atom) const;

  friend Polynomial operator+(Polynomial a, const Polynomial &b);
  friend Polynomial operator*(const Polynomial &a, const Polynomial &b);
  friend Polynomial operator-(const Polynomial &a, const Polynomial &b) { return a + b * -1; }

private:
  void add(const Product &product, Wide coefficient);

  std::map<Product, Wide> terms_;
};

/// Each expression of a program, multiplied out.
std::vector<Polynomial> expandAll(const fb::Plan &plan);

} // namespace pumice::hazards
