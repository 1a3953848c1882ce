// How an operator is defined. See docs/adding-an-operator.md.
#pragma once

#include "pumice/Import/OperatorTraits.h"
#include "pumice/Ops/Constraint.h"
#include "pumice/Ops/Operand.h"
#include "pumice/Support/Error.h"

#include <utility>

namespace pumice::ops {

/// An argument of a node, once its operands are lowered. A default has been filled in.
struct Argument {
  enum class Kind : uint8_t { None, Tensor, Number, Text, DType, List };

  Kind kind = Kind::None;
  std::string name;
  MaybeTensor tensor;
  Number number;
  std::string text;
  DType dtype = DType::F32;
  std::vector<Argument> items;
};

/// What the archive says of a node's results.
struct Recorded {
  /// One for each result.
  std::vector<DType> dtypes;
  /// As they were while tracing, which assumed that no dynamic size is 1.
  std::vector<Shape> shapes;
  /// Of the first, if it is an integer.
  Interval range;
  /// Whether the first had its channels side by side in memory.
  bool isChannelsLast = false;

  size_t count() const { return dtypes.size(); }
};

/// Reads an argument as the type of a lowering's parameter. That type is part of the definition:
/// an `Expr`, a `Number` or an `Operand` may be symbolic, and a C++ number may not.
template <class T> struct Parameter {
  static constexpr bool kIsStatic = std::is_arithmetic_v<T>;
  static T read(const Argument &argument);
};
template <> Tensor Parameter<Tensor>::read(const Argument &argument);
template <> Operand Parameter<Operand>::read(const Argument &argument);
template <> Number Parameter<Number>::read(const Argument &argument);
template <> Expr Parameter<Expr>::read(const Argument &argument);
template <> int64_t Parameter<int64_t>::read(const Argument &argument);
template <> double Parameter<double>::read(const Argument &argument);
template <> bool Parameter<bool>::read(const Argument &argument);
template <> std::string Parameter<std::string>::read(const Argument &argument);
template <> DType Parameter<DType>::read(const Argument &argument);
template <> Recorded Parameter<Recorded>::read(const Argument &argument);

/// For an argument that the lowering has no use for.
template <> struct Parameter<Argument> {
  static constexpr bool kIsStatic = false;
  static const Argument &read(const Argument &argument) { return argument; }
};

template <class T> struct Parameter<std::optional<T>> {
  static constexpr bool kIsStatic = Parameter<T>::kIsStatic;
  static std::optional<T> read(const Argument &argument) {
    if (argument.kind == Argument::Kind::None)
      return std::nullopt;
    return Parameter<T>::read(argument);
  }
};

/// None reads as an empty list, and a lone value as a list of one.
template <class T> struct Parameter<std::vector<T>> {
  static constexpr bool kIsStatic = Parameter<T>::kIsStatic;
  static std::vector<T> read(const Argument &argument) {
    std::vector<T> items;
    if (argument.kind != Argument::Kind::List && argument.kind != Argument::Kind::None)
      items.push_back(Parameter<T>::read(argument));
    for (const Argument &item : argument.items)
      items.push_back(Parameter<T>::read(item));
    return items;
  }
};

/// A function or a lambda that takes a `Builder &` and then the leading arguments of the schema.
/// After all of them it may take what the archive Recorded.
class Lowering {
public:
  template <class Result, class... Parameters>
  Lowering(Result (*function)(Builder &, Parameters...)) {
    bind<Parameters...>(function, std::index_sequence_for<Parameters...>());
  }
  template <class Lambda>
    requires requires { &Lambda::operator(); }
  Lowering(Lambda lambda) : Lowering(lambda, &Lambda::operator()) {}

  Results operator()(Builder &builder, std::span<const Argument> arguments) const {
    return call_(builder, arguments);
  }
  size_t parameterCount() const { return parameterCount_; }
  bool needsConstant(size_t parameter) const { return ((staticBits_ >> parameter) & 1) != 0; }

private:
  template <class Lambda, class Result, class... Parameters>
  Lowering(Lambda lambda, Result (Lambda::*)(Builder &, Parameters...) const) {
    bind<Parameters...>(lambda, std::index_sequence_for<Parameters...>());
  }

  template <class... Parameters, class Function, size_t... Position>
  void bind(Function function, std::index_sequence<Position...>) {
    parameterCount_ = sizeof...(Parameters);
    staticBits_ =
        (0U | ... | (unsigned{Parameter<std::decay_t<Parameters>>::kIsStatic} << Position));
    call_ = [function](Builder &builder, std::span<const Argument> arguments) -> Results {
      return function(builder, Parameter<std::decay_t<Parameters>>::read(arguments[Position])...);
    };
  }

  std::function<Results(Builder &, std::span<const Argument>)> call_;
  size_t parameterCount_ = 0;
  unsigned staticBits_ = 0;
};

/// One schema or several.
struct Schemas {
  Schemas(const std::convertible_to<std::string_view> auto &schema)
      : texts(1, std::string(schema)) {}
  Schemas(std::initializer_list<std::string_view> schemas)
      : texts(schemas.begin(), schemas.end()) {}
  Schemas(std::vector<std::string> schemas) : texts(std::move(schemas)) {}

  std::vector<std::string> texts;
};

inline constexpr OperatorTraits kMovesElements{.parts = PartRule::Moves};
inline constexpr OperatorTraits kIsLinear{.parts = PartRule::Linear};
inline constexpr OperatorTraits kIsProduct{.parts = PartRule::Product};
inline constexpr OperatorTraits kCopiesIfItMust{.copiesIfItMust = true, .parts = PartRule::Moves};
/// A schema whose name ends in `_copy` is no view, and only moves elements.
constexpr OperatorTraits viewing(ViewKind kind) { return {.view = kind, .parts = PartRule::Moves}; }
constexpr OperatorTraits readingAnywhere(OperatorTraits traits = {}) {
  traits.readsAnywhere = true;
  return traits;
}

/// A constant of this type at namespace scope registers an operator, or a family of them.
///
/// Schemas are PyTorch's own text, defaults included; "aten::" may be left out. The lowering's
/// parameters follow the first schema. Another schema's argument goes to the parameter of the same
/// name, or else of the same position. A parameter that a schema lacks gets the first schema's
/// default, or None. An in-place operator needs no definition: it shares that of its namesake.
class Op {
public:
  Op(Schemas schemas, std::initializer_list<Constraint> constraints, Lowering lowering);
  Op(Schemas schemas, const OperatorTraits &traits, std::initializer_list<Constraint> constraints,
     Lowering lowering);
};

/// The schemas of a family: each name followed by each signature.
std::vector<std::string> spell(std::initializer_list<std::string_view> names,
                               std::initializer_list<std::string_view> signatures);

/// Refuses the node, for a reason that no Constraint can state. Give the actual value.
template <class... Parts> void require(bool holds, const Parts &...reason) {
  if (!holds)
    fail(ErrorKind::Unsupported, reason...);
}

} // namespace pumice::ops
