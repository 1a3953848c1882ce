// Scalar bodies: what a primitive computes for one element, held as data.
#pragma once

#include "pumice/IR/DType.h"
#include "pumice/Symbolic/Expr.h"

namespace pumice {

/// A tensor's position in its graph.
using ValueId = uint32_t;
using Shape = std::vector<Expr>;
using Index = std::vector<Expr>;

/// Operations that the CPU executor and the GLSL generator both implement, with PyTorch's meaning.
/// Operands share one type, which is also the result's, except where noted.
///   Add Sub Mul Neg Abs   integers wrap
///   Div                   floats: IEEE. Integers: toward zero; x / 0 is 0; MIN / -1 wraps
///   Rem                   C's fmod and %; for integers x % 0 and x % -1 are 0
///   Min Max               a NaN wins; defined for bool too
///   Equal Less AtMost     give bool; false for a NaN
///   And Or Xor Not        logical for bool, bitwise for integers
///   ShiftLeft ShiftRight  right is arithmetic; a count outside [0, width) shifts everything out
///   Select                bool, then two operands of the result's type
///   Round                 half to even
///   the rest              floats only, as in C
// clang-format off
#define PUMICE_SCALAR_FUNCTIONS(X)                                                                 \
  X(Add) X(Sub) X(Mul) X(Div) X(Rem) X(Neg) X(Abs) X(Min) X(Max) X(Equal) X(Less) X(AtMost)        \
  X(And) X(Or) X(Xor) X(Not) X(ShiftLeft) X(ShiftRight) X(Select)                                  \
  X(Floor) X(Ceil) X(Trunc) X(Round) X(CopySign) X(Sqrt) X(Rsqrt) X(Pow) X(Exp) X(Expm1) X(Log)    \
  X(Log1p) X(Sin) X(Cos) X(Tan) X(Atan2) X(Tanh) X(Erf) X(Erfc)
// clang-format on

enum class ScalarOp : uint8_t {
  Constant, ///< `bits`: an integer, or for floats a double that the type holds exactly.
  Symbolic, ///< `index[0]`, converted to the type.
  Load,     ///< `tensor` at `index`. Outside its shape: zero if `zeroOutside`, else unspecified.
  Partial,  ///< The result numbered `bits` of the kernel's anchor, such as an attention score.
  Convert,  ///< Between compute types. To bool tests for nonzero; float to integer truncates.
  Narrow,   ///< Rounds (to even) or wraps to what the dtype `stored` holds, and keeps the type.
  Bitcast,  ///< Between f32 and i32, or f64 and i64.
  Check,    ///< Operand 0. The call fails with `message` unless the bool operand 1 is true.
#define PUMICE_ENUMERATOR(name) name,
  PUMICE_SCALAR_FUNCTIONS(PUMICE_ENUMERATOR)
#undef PUMICE_ENUMERATOR
};
/// In lower case, such as "shiftleft".
std::string toString(ScalarOp op);

struct ScalarNode;

/// An immutable, interned expression for one element. Its type is a compute type.
class Scalar {
public:
  explicit Scalar(const ScalarNode *node) : node_(node) {}

  /// Constants are converted to the compute type of `dtype`.
  static Scalar integer(int64_t value, DType dtype);
  static Scalar real(double value, DType dtype);
  static Scalar boolean(bool value) { return integer(value ? 1 : 0, DType::Bool); }
  /// A size, a loop index or a host scalar, converted to the compute type of `dtype`.
  static Scalar of(Expr value, DType dtype);
  static Scalar load(ValueId tensor, DType stored, Index index, bool zeroOutside = false);
  static Scalar partial(unsigned number, DType dtype);
  static Scalar check(Scalar value, Scalar ok, const std::string &message);
  /// Applies one of PUMICE_SCALAR_FUNCTIONS. Only exact simplifications are made.
  static Scalar apply(ScalarOp function, std::vector<Scalar> operands);

  const ScalarNode *operator->() const { return node_; }
  const ScalarNode *node() const { return node_; }
  ScalarOp op() const;
  DType type() const;
  Scalar operand(size_t position) const;
  /// The value of a constant of any type.
  std::optional<double> constant() const;
  bool uses(unsigned variableId) const;

  /// The same expression. `isEqual` compares values.
  friend bool operator==(Scalar a, Scalar b) { return a.node_ == b.node_; }

private:
  const ScalarNode *node_;
};

struct ScalarNode {
  ScalarOp op = ScalarOp::Constant;
  DType type = DType::Bool;
  DType stored = DType::Bool;
  bool zeroOutside = false;
  ValueId tensor = 0;
  int64_t bits = 0;
  std::vector<Scalar> operands;
  Index index;
  std::string message;

  /// One bit for each variable id in use.
  uint64_t variables = 0;
  uint64_t hash = 0;
};

inline ScalarOp Scalar::op() const { return node_->op; }
inline DType Scalar::type() const { return node_->type; }
inline Scalar Scalar::operand(size_t position) const { return node_->operands[position]; }
inline bool Scalar::uses(unsigned variableId) const {
  return ((node_->variables >> variableId) & 1) != 0;
}

/// PyTorch's conversion to `dtype`, held in that dtype's compute type.
Scalar cast(Scalar value, DType dtype);
Scalar bitcast(Scalar value);
inline Scalar holds(Expr condition) { return Scalar::of(condition, DType::Bool); }

/// An integer scalar as an index, clamped to [0, extent).
Expr indirectIndex(Scalar position, Expr extent);
/// The scalar of an ExprKind::Indirect.
Scalar indirectSource(Expr index);

/// A scalar, or a number that takes the type of the scalar beside it.
class ScalarOrNumber {
public:
  ScalarOrNumber(Scalar scalar) : scalar_(scalar) {}
  ScalarOrNumber(double number) : number_(number) {}
  template <std::integral T> ScalarOrNumber(T number) : integer_(static_cast<int64_t>(number)) {}
  Scalar beside(const ScalarOrNumber &other) const;

private:
  std::optional<Scalar> scalar_;
  std::optional<int64_t> integer_;
  double number_ = 0;
};

/// Applies `function` to two operands, at least one of which is a scalar.
Scalar binary(ScalarOp function, const ScalarOrNumber &a, const ScalarOrNumber &b);
Scalar select(Scalar condition, const ScalarOrNumber &ifTrue, const ScalarOrNumber &ifFalse);

template <class A, class B>
concept ScalarOperands = (std::same_as<A, Scalar> && std::convertible_to<B, ScalarOrNumber>) ||
                         (std::same_as<B, Scalar> && std::convertible_to<A, ScalarOrNumber>);

// NOLINTBEGIN(bugprone-macro-parentheses)
#define PUMICE_BINARY(name, function)                                                              \
  template <class A, class B>                                                                      \
    requires ScalarOperands<A, B>                                                                  \
  Scalar name(A a, B b) {                                                                          \
    return binary(ScalarOp::function, a, b);                                                       \
  }
#define PUMICE_UNARY(name, function)                                                               \
  inline Scalar name(Scalar a) { return Scalar::apply(ScalarOp::function, {a}); }
// NOLINTEND(bugprone-macro-parentheses)
PUMICE_BINARY(operator+, Add)
PUMICE_BINARY(operator-, Sub)
PUMICE_BINARY(operator*, Mul)
PUMICE_BINARY(operator/, Div)
PUMICE_BINARY(operator%, Rem)
PUMICE_BINARY(operator&, And)
PUMICE_BINARY(operator|, Or)
PUMICE_BINARY(operator^, Xor)
PUMICE_BINARY(operator<<, ShiftLeft)
PUMICE_BINARY(operator>>, ShiftRight)
PUMICE_BINARY(min, Min)
PUMICE_BINARY(max, Max)
PUMICE_BINARY(isEqual, Equal)
PUMICE_BINARY(isLess, Less)
PUMICE_BINARY(isAtMost, AtMost)
PUMICE_BINARY(copySign, CopySign)
PUMICE_BINARY(pow, Pow)
PUMICE_BINARY(atan2, Atan2)
PUMICE_UNARY(operator-, Neg)
PUMICE_UNARY(operator~, Not)
PUMICE_UNARY(abs, Abs)
PUMICE_UNARY(floor, Floor)
PUMICE_UNARY(ceil, Ceil)
PUMICE_UNARY(trunc, Trunc)
PUMICE_UNARY(round, Round)
PUMICE_UNARY(sqrt, Sqrt)
PUMICE_UNARY(rsqrt, Rsqrt)
PUMICE_UNARY(exp, Exp)
PUMICE_UNARY(expm1, Expm1)
PUMICE_UNARY(log, Log)
PUMICE_UNARY(log1p, Log1p)
PUMICE_UNARY(sin, Sin)
PUMICE_UNARY(cos, Cos)
PUMICE_UNARY(tan, Tan)
PUMICE_UNARY(tanh, Tanh)
PUMICE_UNARY(erf, Erf)
PUMICE_UNARY(erfc, Erfc)
#undef PUMICE_BINARY
#undef PUMICE_UNARY

inline Scalar isNan(Scalar a) { return ~isEqual(a, a); }

} // namespace pumice

template <> struct std::hash<pumice::Scalar> {
  size_t operator()(pumice::Scalar scalar) const { return scalar->hash; }
};
