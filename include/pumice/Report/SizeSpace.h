// Which of a model's declared sizes its guards admit, found by trying them.
#pragma once

#include "pumice/IR/Graph.h"
#include "pumice/Symbolic/Search.h"

namespace pumice {

/// An expression of some symbols, in a form that is quick to evaluate many times.
class Formula {
public:
  Formula(Expr expr, std::span<const Expr> symbols);
  /// Nothing if it has another symbol, divides by zero or overflows.
  std::optional<int64_t> at(const SizeChoice &sizes) const;

private:
  struct Step {
    Expr part;
    /// Earlier steps, or for a symbol its position.
    std::vector<size_t> operands;
  };
  std::optional<int64_t> evaluate(const Step &step) const;

  std::vector<Step> steps_;
  /// For each step: an integer, or the bits of a double.
  mutable std::vector<std::optional<int64_t>> values_;
};

/// The symbols in the inputs' sizes and integers, in order.
std::vector<Expr> inputSymbolsOf(const Graph &graph);

/// An input's axis, such as "x:0", or an integer input.
struct NamedSize {
  std::string name;
  int64_t value = 0;
};
std::string toString(const NamedSize &size);

/// The inputs' symbols, and the guards that depend on nothing else.
class SizeSpace {
public:
  /// A search takes this for a missing bound. It is past the widest texture that all devices have.
  static constexpr int64_t kHorizon = 4099;

  struct Condition {
    Guard guard;
    Formula formula;
    /// Positions in `symbols()`.
    std::vector<size_t> symbols;

    bool holds(const SizeChoice &sizes) const { return formula.at(sizes).value_or(0) != 0; }
  };

  explicit SizeSpace(const Graph &graph);

  std::span<const Expr> symbols() const { return symbols_; }
  std::span<const Condition> conditions() const { return conditions_; }
  /// The symbol's range, ending at most `horizon` after its start if it has no bound.
  Interval searchRange(size_t symbol, int64_t horizon = kHorizon) const;
  /// Each size as near to `wish` as its search range allows.
  SizeChoice allNear(int64_t wish) const;
  std::optional<SizeChoice> admittedNear(const SizeChoice &wish) const;
  std::optional<int64_t> evaluate(Expr expr, const SizeChoice &sizes) const;
  /// The inputs' sizes that follow from these symbols, or from any if none is given.
  std::vector<NamedSize> nameSizes(const SizeChoice &sizes,
                                   std::span<const size_t> only = {}) const;

private:
  std::vector<Expr> symbols_;
  std::vector<std::pair<std::string, Expr>> dimensions_;
  std::vector<Condition> conditions_;
};

} // namespace pumice
