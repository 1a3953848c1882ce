// Sizes, indices and the scalars that the host evaluates at each call.
#pragma once

#include "pumice/Symbolic/Interval.h"

#include <concepts>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace pumice {

/// Functions with the name and meaning of their namesakes in `schema/types.fbs`.
// clang-format off
#define PUMICE_EXPR_FUNCTIONS(X)                                                                   \
  X(FloorDiv) X(Mod) X(Min) X(Max) X(NonNegative) X(IsZero) X(Select) X(Pow)                       \
  X(BitAnd) X(BitOr) X(BitXor) X(Floor) X(Ceil) X(Trunc) X(Round) X(RealLess) X(RealEqual)         \
  X(ToReal) X(RealAdd) X(RealMul) X(RealDiv) X(RealPow) X(RealMod) X(RealRound)                    \
  X(RealSqrt) X(RealExp) X(RealLog)                                                                \
  X(RealLog2) X(RealSin) X(RealCos) X(RealTan) X(RealSinh) X(RealCosh) X(RealTanh) X(RealAsin)     \
  X(RealAcos) X(RealAtan) X(RealAsinh)
// clang-format on

enum class ExprKind : uint8_t {
  Constant,
  RealConstant,
  Symbol,
  Variable, ///< A loop index in [0, operand 0).
  Indirect, ///< An index computed from tensor data and clamped to [0, operand 0).
  Sum,      ///< `number` plus each operand times its coefficient. No operand is a sum.
  Product,  ///< Of two or more operands, none a constant, a sum or a product.
#define PUMICE_ENUMERATOR(name) name,
  PUMICE_EXPR_FUNCTIONS(PUMICE_ENUMERATOR)
#undef PUMICE_ENUMERATOR
};

enum class SymbolOrigin : uint8_t {
  Input,     ///< Known from the sizes and integers of the call.
  Data,      ///< Read from a tensor during the call.
  RandomKey, ///< 64 bits that the runtime draws for each call.
};

/// What an indirect index is computed from. It belongs to the IR; this layer only carries it.
struct IndirectSource {
  const void *payload = nullptr;
  uint64_t hash = 0;
  uint64_t variables = 0;
};

struct ExprNode;

/// An immutable, interned expression in a simplified normal form. It is an integer, unless
/// `isReal()`. A condition is an integer that is 0 or 1. Nothing turns it into a number but
/// `constant()`, which answers only for a value that is the same at every allowed size.
class Expr {
public:
  Expr() : Expr(0) {}
  template <std::integral T> Expr(T value) : node_(constantNode(static_cast<int64_t>(value))) {}
  explicit Expr(const ExprNode *node) : node_(node) {}

  static Expr real(double value);
  /// A range of one value gives that constant.
  static Expr symbol(const std::string &name, Interval range,
                     SymbolOrigin origin = SymbolOrigin::Input);
  static Expr realSymbol(const std::string &name);
  /// `id` is below 64. An extent of 1 gives the constant 0.
  static Expr variable(unsigned id, Expr extent);
  static Expr indirect(IndirectSource source, Expr extent);
  /// Applies one of PUMICE_EXPR_FUNCTIONS, and simplifies.
  static Expr apply(ExprKind function, std::vector<Expr> operands);

  const ExprNode *operator->() const { return node_; }
  const ExprNode *node() const { return node_; }
  ExprKind kind() const;
  bool isReal() const;
  Interval range() const;
  std::optional<int64_t> constant() const;
  std::optional<double> realConstant() const;
  /// True if the host can evaluate it: it has no loop variable and no indirect index.
  bool isUniform() const;
  bool uses(unsigned variableId) const;

  /// The same expression, so equal at every size. False does not mean that they always differ.
  friend bool operator==(Expr a, Expr b) { return a.node_ == b.node_; }

private:
  static const ExprNode *constantNode(int64_t value);
  const ExprNode *node_;
};

struct ExprNode {
  ExprKind kind = ExprKind::Constant;
  /// A constant's value, a real constant's bits, a variable's id or a sum's constant term.
  int64_t number = 0;
  std::vector<Expr> operands;
  std::vector<int64_t> coefficients;
  std::string name;
  SymbolOrigin origin = SymbolOrigin::Input;
  IndirectSource source;

  bool isReal = false;
  Interval range;
  double realLower = 0;
  double realUpper = 0;
  /// One bit for each variable id in use.
  uint64_t variables = 0;
  bool hasIndirect = false;
  bool hasDataSymbol = false;
  uint64_t hash = 0;
};

inline ExprKind Expr::kind() const { return node_->kind; }
inline bool Expr::isReal() const { return node_->isReal; }
inline Interval Expr::range() const { return node_->range; }
inline bool Expr::isUniform() const { return node_->variables == 0 && !node_->hasIndirect; }
inline bool Expr::uses(unsigned variableId) const {
  return ((node_->variables >> variableId) & 1) != 0;
}

// Arithmetic, as in Python. With a real operand, `+ - * min max select` give a real.
Expr operator+(Expr a, Expr b);
Expr operator-(Expr a, Expr b);
Expr operator-(Expr a);
Expr operator*(Expr a, Expr b);
inline Expr &operator+=(Expr &a, Expr b) { return a = a + b; }
inline Expr &operator*=(Expr &a, Expr b) { return a = a * b; }
Expr floorDiv(Expr a, Expr b);
Expr ceilDiv(Expr a, Expr b);
Expr mod(Expr a, Expr b);
Expr min(Expr a, Expr b);
Expr max(Expr a, Expr b);
Expr roundUp(Expr a, int64_t multiple);
Expr select(Expr condition, Expr ifTrue, Expr ifFalse);
/// Leaves a real as it is.
Expr toReal(Expr a);
Expr trueDiv(Expr a, Expr b);
Expr product(std::span<const Expr> factors);

// Conditions. Each is the constant 0 or 1 where that can be proved.
Expr isEqual(Expr a, Expr b);
Expr isLess(Expr a, Expr b);
Expr isAtMost(Expr a, Expr b);
/// 0 <= index < extent.
Expr isWithin(Expr index, Expr extent);
Expr both(Expr a, Expr b);
Expr either(Expr a, Expr b);
Expr negation(Expr condition);
inline bool provably(Expr condition) { return condition == Expr(1); }

/// The row-major position of `index` in `shape`, and its inverse.
Expr linearize(std::span<const Expr> index, std::span<const Expr> shape);
std::vector<Expr> delinearize(Expr position, std::span<const Expr> shape);

/// Rebuilds `expr`, taking the answer of `replace` for each part that it answers for.
Expr rewrite(Expr expr, const std::function<std::optional<Expr>(Expr)> &replace);
/// Calls `visit` once on each distinct part, operands first. It does not enter indirect sources.
void forEachPart(Expr expr, const std::function<void(Expr)> &visit);
/// The distinct symbols of `expr`.
std::vector<Expr> symbolsOf(Expr expr);

/// Infix text, such as `2*ids:1 + (x:0 // 3)`. Variables print as `i0`, `i1`, ...
/// `special` may name any part itself; it must for indirect indices to be readable.
std::string toString(Expr expr,
                     const std::function<std::optional<std::string>(Expr)> &special = {});

} // namespace pumice

template <> struct std::hash<pumice::Expr> {
  size_t operator()(pumice::Expr expr) const { return expr->hash; }
};
