// Random expressions against brute force. Each is also evaluated as it was written, at every point
// of a small space, with arithmetic that shares nothing with the simplifier.
#include "pumice/Symbolic/Analysis.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <random>

namespace pumice {
namespace {

/// The symbols a, b and n, and the variables i0 < a and i1 < 4.
using Point = std::array<int64_t, 5>;

int64_t floored(int64_t a, int64_t b) {
  return static_cast<int64_t>(std::floor(static_cast<double>(a) / static_cast<double>(b)));
}

/// An expression, and what it should be at each point.
struct Sample {
  Expr expr;
  std::vector<int64_t> values;
  std::string text;
};

class Sampler {
public:
  explicit Sampler(uint32_t seed) : random_(seed) {
    int64_t lowest = pick(3);
    std::array ranges = {Interval{1, 2 + pick(5)}, Interval{lowest, lowest + 1 + pick(4)},
                         Interval{-1 - pick(3), pick(3)}};
    // An analysis that must do without a bound is tested within the same points.
    Interval declared = pick(4) == 0 ? Interval{.lower = 1} : ranges[0];
    Expr a = Expr::symbol("a", declared);
    leaves_ = {a, Expr::symbol("b", ranges[1]), Expr::symbol("n", ranges[2]), Expr::variable(0, a),
               Expr::variable(1, 4)};
    for (int64_t x = 1; x <= ranges[0].upper; ++x)
      for (int64_t y = ranges[1].lower; y <= ranges[1].upper; ++y)
        for (int64_t z = ranges[2].lower; z <= ranges[2].upper; ++z)
          for (int64_t position = 0; position < x * 4; ++position)
            points_.push_back({x, y, z, position / 4, position % 4});
  }

  int64_t pick(int64_t count) { return static_cast<int64_t>(random_() % count); }

  Sample any(int depth) {
    if (depth == 0)
      return pick(4) == 0 ? constant(pick(13) - 4) : leaf(pick(5));
    Sample a = any(depth - 1), b = any(static_cast<int>(pick(depth)));
    // clang-format off
    switch (pick(12)) {
    case 0: return plus(a, b);
    case 1: return apply("-", a.expr - b.expr, a, b, std::minus());
    case 2: return times(a, any(0));
    case 3: return plus(times(a, positive()), b);
    case 4: case 5: return quotient(a, divisor());
    case 6: case 7: return rest(a, divisor());
    case 8: return apply("min", min(a.expr, b.expr), a, b, std::ranges::min);
    case 9: return apply("max", max(a.expr, b.expr), a, b, std::ranges::max);
    case 10: return chosen(condition(a, b), any(depth - 1), any(0));
    default: return reshaped(a);
    }
    // clang-format on
  }

  std::vector<int64_t> evaluate(Expr expr) const {
    std::vector<int64_t> values(points_.size());
    std::vector<std::vector<int64_t>> operands;
    for (Expr operand : expr->operands)
      operands.push_back(evaluate(operand));
    size_t leaf = std::ranges::find(leaves_, expr) - leaves_.begin();
    std::vector<int64_t> at(operands.size());
    for (size_t i = 0; i < values.size(); ++i) {
      std::ranges::transform(operands, at.begin(), [&](const auto &operand) { return operand[i]; });
      values[i] = leaf < leaves_.size() ? points_[i][leaf] : applyNode(expr, at);
    }
    return values;
  }

private:
  static int64_t applyNode(Expr expr, const std::vector<int64_t> &x) {
    int64_t total = expr.kind() == ExprKind::Product ? 1 : expr->number;
    // clang-format off
    switch (expr.kind()) {
    case ExprKind::Constant: return total;
    case ExprKind::FloorDiv: return floored(x[0], x[1]);
    case ExprKind::Mod: return x[0] - floored(x[0], x[1]) * x[1];
    case ExprKind::Min: return std::min(x[0], x[1]);
    case ExprKind::Max: return std::max(x[0], x[1]);
    case ExprKind::NonNegative: return x[0] >= 0 ? 1 : 0;
    case ExprKind::IsZero: return x[0] == 0 ? 1 : 0;
    case ExprKind::Select: return x[0] != 0 ? x[1] : x[2];
    default: break;
    }
    // clang-format on
    for (size_t i = 0; i < x.size(); ++i)
      total = expr.kind() == ExprKind::Sum ? total + x[i] * expr->coefficients[i] : total * x[i];
    return total;
  }

  Sample constant(int64_t value) const {
    return {value, std::vector(points_.size(), value), std::to_string(value)};
  }
  Sample leaf(size_t which) const {
    return {leaves_[which], evaluate(leaves_[which]), toString(leaves_[which])};
  }

  template <class Function>
  static Sample apply(const char *name, Expr expr, const Sample &a, const Sample &b,
                      Function function) {
    Sample sample{expr, a.values, name + ("(" + a.text + ", " + b.text + ")")};
    for (size_t i = 0; i < a.values.size(); ++i)
      sample.values[i] = function(a.values[i], b.values[i]);
    return sample;
  }
  static Sample plus(const Sample &a, const Sample &b) {
    return apply("+", a.expr + b.expr, a, b, std::plus());
  }
  static Sample times(const Sample &a, const Sample &b) {
    return apply("*", a.expr * b.expr, a, b, std::multiplies());
  }
  Sample quotient(const Sample &a, const Sample &b) {
    if (pick(4) > 0)
      return apply("//", floorDiv(a.expr, b.expr), a, b, floored);
    return apply("ceil", ceilDiv(a.expr, b.expr), a, b,
                 [](int64_t x, int64_t y) { return -floored(-x, y); });
  }
  static Sample rest(const Sample &a, const Sample &b) {
    return apply("%", mod(a.expr, b.expr), a, b,
                 [](int64_t x, int64_t y) { return x - floored(x, y) * y; });
  }

  Sample positive() {
    if (pick(2) == 0)
      return constant(2 + pick(7));
    return pick(2) == 0 ? times(leaf(0), constant(1 + pick(4))) : plus(leaf(pick(2)), constant(1));
  }
  /// Never zero.
  Sample divisor() {
    if (pick(8) == 0)
      return plus(times(leaf(2), constant(2)), constant(1));
    return pick(6) == 0 ? times(positive(), constant(-1)) : positive();
  }

  Sample condition(const Sample &a, const Sample &b) {
    if (pick(3) == 0)
      return apply("==", isEqual(a.expr, b.expr), a, b, std::equal_to());
    return pick(2) == 0 ? apply("<", isLess(a.expr, b.expr), a, b, std::less())
                        : apply("<=", isAtMost(a.expr, b.expr), a, b, std::less_equal());
  }
  static Sample chosen(const Sample &test, const Sample &a, const Sample &b) {
    Sample sample{select(test.expr, a.expr, b.expr), a.values,
                  "select(" + test.text + ", " + a.text + ", " + b.text + ")"};
    for (size_t i = 0; i < a.values.size(); ++i)
      sample.values[i] = test.values[i] != 0 ? a.values[i] : b.values[i];
    return sample;
  }

  /// Splits a position into digits and joins them again, now and then with a wrong stride.
  Sample reshaped(const Sample &position) {
    Sample low = positive(), high = positive();
    Sample upper = quotient(position, low);
    if (pick(2) == 0)
      upper = rest(upper, high);
    return plus(times(upper, pick(4) == 0 ? high : low), rest(position, low));
  }

  std::mt19937 random_;
  std::vector<Expr> leaves_;
  std::vector<Point> points_;
};

/// Says which claim about the sample is false, or nothing.
std::string falseClaim(Sampler &sampler, const Sample &sample) {
  Expr expr = sample.expr;
  const std::vector<int64_t> &values = sample.values;
  auto [lowest, highest] = std::ranges::minmax(values);
  auto bounds = [&](std::optional<Expr> bound, auto holds) {
    return !bound ||
           (bound->isUniform() && std::ranges::equal(sampler.evaluate(*bound), values, holds));
  };
  Expr regrouped;
  for (const IndexTerm &term : splitByVariables(expr))
    regrouped += term.varying * term.factor;
  int64_t factor = 2 + sampler.pick(3);

  if (sampler.evaluate(expr) != values)
    return "simplification";
  if (sampler.evaluate(recombine(expr)) != values)
    return "recombine";
  if (regrouped != expr)
    return "splitByVariables";
  if (!expr.range().contains(lowest) || !expr.range().contains(highest))
    return "range";
  if (upperBound(expr).value_or(highest) < highest)
    return "upperBound";
  if (provablyNonNegative(expr - lowest - 1) || provablyNonNegative(highest - 1 - expr))
    return "provablyNonNegative";
  if (provablyDivisible(expr, factor) &&
      std::ranges::any_of(values, [&](int64_t value) { return value % factor != 0; }))
    return "provablyDivisible";
  if (!bounds(lowestOverVariables(expr), std::less_equal()))
    return "lowestOverVariables";
  return bounds(highestOverVariables(expr), std::greater_equal()) ? "" : "highestOverVariables";
}

TEST_CASE("simplification and every analysis agree with brute force", "[symbolic]") {
  for (uint32_t seed = 0; seed < 5000; ++seed) {
    Sampler sampler(seed);
    Sample sample = sampler.any(static_cast<int>(1 + seed % 4));
    CAPTURE(seed, sample.text, toString(sample.expr));
    REQUIRE_THAT(falseClaim(sampler, sample), Catch::Matchers::Equals(""));
  }
}

TEST_CASE("the bound of a difference uses the lower bound of what is taken away", "[symbolic]") {
  Expr a = Expr::symbol("a", {1, 100}), b = Expr::symbol("b", {10, 50});
  CHECK(upperBound(a - b) == 90);
  CHECK(upperBound((a - 1) * (b - 1)) == 99 * 49);
  CHECK(upperBound(a - Expr::symbol("unbounded", {.lower = 2})) == 98);
  CHECK_FALSE(upperBound(a * Expr::symbol("unbounded", {.lower = 2})));
  Expr huge = Expr::symbol("huge", {0, int64_t{1} << 40});
  CHECK_FALSE(upperBound(huge * huge));
}

TEST_CASE("a reshape and its inverse cancel at symbolic sizes", "[symbolic]") {
  Expr rows = Expr::symbol("rows", {.lower = 1}), columns = Expr::symbol("columns", {1, 64});
  std::vector<Expr> shape = {rows, 6, columns};
  Expr position = Expr::variable(0, product(shape));
  CHECK(linearize(delinearize(position, shape), shape) == position);
  std::vector index = {Expr::variable(0, rows), Expr::variable(1, 6), Expr::variable(2, columns)};
  CHECK(delinearize(linearize(index, shape), shape) == index);
  CHECK(provablyDivisible(product(shape), 3));
  CHECK_FALSE(provablyDivisible(product(shape), 4));
}

TEST_CASE("the variable of a loop that runs at most once still cancels", "[symbolic]") {
  Expr once = Expr::variable(0, Expr::symbol("maybe", {0, 1})), other = Expr::variable(1, 3);
  REQUIRE((once + other) + (-once) == other);
  CHECK_FALSE(isEqual(once, other).constant());
}

TEST_CASE("text that doubles at each level is refused", "[symbolic]") {
  Expr size = Expr::symbol("doubling", {});
  for (int level = 0; level < 60; ++level)
    size = Expr::apply(ExprKind::BitXor, {size, size + 1});
  CHECK_THROWS_WITH(toString(size), Catch::Matchers::ContainsSubstring("too long"));
}

} // namespace
} // namespace pumice
