#include "Archive/PythonExpr.h"

#include "pumice/Import/NumberOps.h"

#include <llvm/ADT/StringExtras.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

namespace pumice {
namespace {

struct InfixOperator {
  std::string_view token;
  int precedence;
  std::string_view op;
};

constexpr int kNotPrecedence = 3;
constexpr int kComparisonPrecedence = 4;
constexpr int kSignPrecedence = 11;

/// A token comes before its prefixes.
constexpr std::array<InfixOperator, 20> kInfixOperators = {{
    {"or", 1, "or_"}, {"and", 2, "and_"}, {"<<", 8, "lshift"},    {">>", 8, "rshift"},
    {"==", 4, "eq"},  {"!=", 4, "ne"},    {"<=", 4, "le"},        {">=", 4, "ge"},
    {"<", 4, "lt"},   {">", 4, "gt"},     {"|", 5, "or_"},        {"^", 6, "xor"},
    {"&", 7, "and_"}, {"+", 9, "add"},    {"-", 9, "sub"},        {"**", 12, "pow"},
    {"*", 10, "mul"}, {"%", 10, "mod"},   {"//", 10, "floordiv"}, {"/", 10, "truediv"},
}};

ModelNumber applyPython(std::string_view op, const std::vector<ModelNumber> &operands) {
  std::string name = concat("_operator.", op);
  // An integer past 64 bits is held as a float.
  auto isWide = [](const ModelNumber &x) {
    return x.kind == PortKind::Integer && x.value.isReal();
  };
  if (std::ranges::any_of(operands, isWide) && !takesWideIntegers(name)) {
    if (op == "neg" || op == "int")
      return {op == "neg" ? -operands[0].value : operands[0].value};
    if (std::ranges::count(operands, PortKind::Real, &ModelNumber::kind) == 0)
      fail(ErrorKind::Unsupported, "a condition on sizes computes with an integer past 64 bits; "
                                   "write that integer as a float");
  }
  return applyNumberOp(name, operands);
}

/// The operator that a function of sympy, `math` or Python itself stands for.
std::string_view operatorNamed(std::string_view function) {
  static const std::map<std::string_view, std::string_view> renamed = {
      {"Add", "add"},
      {"Mul", "mul"},
      {"Pow", "pow"},
      {"FloatPow", "pow"},
      {"PowByNatural", "pow"},
      {"FloorDiv", "floordiv"},
      {"CleanDiv", "floordiv"},
      {"Mod", "mod"},
      {"PythonMod", "mod"},
      {"IntTrueDiv", "truediv"},
      {"FloatTrueDiv", "truediv"},
      {"Rational", "truediv"},
      {"Max", "max"},
      {"Min", "min"},
      {"Abs", "abs"},
      {"LShift", "lshift"},
      {"RShift", "rshift"},
      {"ToFloat", "float"},
      {"TruncToInt", "trunc"},
      {"FloorToInt", "floor"},
      {"CeilToInt", "ceil"},
      {"ceiling", "ceil"},
      {"RoundToInt", "round"},
      {"RoundDecimal", "round"},
      {"Integer", "int"},
      {"Identity", "pos"},
      {"Equality", "eq"},
      {"Unequality", "ne"},
      {"GreaterThan", "ge"},
      {"LessThan", "le"},
      {"StrictGreaterThan", "gt"},
      {"StrictLessThan", "lt"},
      {"And", "and_"},
      {"Or", "or_"},
      {"Not", "not"},
      {"Where", "ite"},
      {"bool", "truth"},
      {"BitwiseFn_bitwise_and", "and_"},
      {"BitwiseFn_bitwise_or", "or_"},
      {"BitwiseFn_bitwise_xor", "xor"},
  };
  if (auto found = renamed.find(function); found != renamed.end())
    return found->second;
  for (std::string_view prefix : {"OpaqueUnaryFn_", "math.", "torch.sym_", "torch._sym_"})
    if (function.starts_with(prefix))
      return function.substr(prefix.size());
  return function;
}

std::optional<ModelNumber> callFunction(std::string_view name, std::vector<ModelNumber> x) {
  if (name == "CeilDiv" && x.size() == 2)
    return applyPython("neg", {applyPython("floordiv", {applyPython("neg", {x[0]}), x[1]})});
  if (name == "ModularIndexing" && x.size() == 3)
    return applyPython("mod", {applyPython("floordiv", {x[0], x[1]}), x[2]});
  if (name == "TruncToFloat")
    return applyPython("float", {applyPython("trunc", x)});
  if (name == "Piecewise" && !x.empty() && x.size() % 2 == 0) {
    ModelNumber result = x[x.size() - 2];
    for (size_t pair = x.size() / 2 - 1; pair-- > 0;)
      result = applyPython("ite", {x[2 * pair + 1], x[2 * pair], result});
    return result;
  }
  std::string_view op = operatorNamed(name);
  if (!isNumberOp(concat("_operator.", op)))
    return std::nullopt;
  if (x.size() <= 2 || op == "ite")
    return applyPython(op, x);
  ModelNumber result = x[0];
  for (size_t position = 1; position < x.size(); ++position)
    result = applyPython(op, {result, x[position]});
  return result;
}

std::optional<ModelNumber> namedConstant(std::string_view name) {
  if (name == "True" || name == "true" || name == "False" || name == "false")
    return ModelNumber{name[0] == 'T' || name[0] == 't', PortKind::Boolean};
  if (name == "inf" || name == "math.inf" || name == "oo")
    return ModelNumber{Expr::real(INFINITY), PortKind::Real};
  return std::nullopt;
}

class PythonParser {
public:
  PythonParser(Scanner &scanner, const NameResolver &resolve) : in_(scanner), resolve_(resolve) {}

  ModelNumber expression() {
    Scanner::Nested nested(in_);
    ModelNumber value = infix(0);
    if (!in_.accept("if"))
      return value;
    ModelNumber condition = infix(0);
    in_.expect("else");
    return applyPython("ite", {condition, value, expression()});
  }

private:
  const InfixOperator *nextOperator(int abovePrecedence) {
    for (const InfixOperator &candidate : kInfixOperators)
      if (in_.isAt(candidate.token))
        return candidate.precedence > abovePrecedence ? &candidate : nullptr;
    return nullptr;
  }

  ModelNumber infix(int abovePrecedence) {
    ModelNumber left = prefixed();
    std::optional<ModelNumber> lastCompared;
    while (const InfixOperator *next = nextOperator(abovePrecedence)) {
      Scanner::Nested nested(in_);
      in_.expect(next->token);
      ModelNumber right = infix(next->precedence - (next->op == "pow" ? 1 : 0));
      bool compares = next->precedence == kComparisonPrecedence;
      // `or` and `and` evaluate their right side, which may divide by zero, only where needed.
      if (next->token == "or")
        left = applyPython("ite", {left, left, right});
      else if (next->token == "and")
        left = applyPython("ite", {left, right, left});
      else if (compares && lastCompared)
        left = applyPython("and_", {left, applyPython(next->op, {*lastCompared, right})});
      else
        left = applyPython(next->op, {left, right});
      lastCompared = compares ? std::optional(right) : std::nullopt;
    }
    return left;
  }

  ModelNumber prefixed() {
    bool isNot = in_.accept("not");
    if (!isNot && !in_.accept("-"))
      return atom();
    Scanner::Nested nested(in_);
    return applyPython(isNot ? "not" : "neg", {infix(isNot ? kNotPrecedence : kSignPrecedence)});
  }

  ModelNumber atom() {
    if (in_.accept("(")) {
      ModelNumber value = expression();
      in_.expect(")");
      return value;
    }
    if (in_.isAtWord())
      return named();
    size_t start = in_.position();
    llvm::StringRef digits = in_.word(".");
    if (int64_t whole = 0; llvm::all_of(digits, llvm::isDigit) && digits.getAsInteger(10, whole))
      if (double wide = 0; !digits.getAsDouble(wide))
        return {Expr::real(wide)};
    in_.moveTo(start);
    std::variant<int64_t, double> number = in_.number();
    if (const auto *whole = std::get_if<int64_t>(&number))
      return {*whole};
    return {Expr::real(std::get<double>(number)), PortKind::Real};
  }

  ModelNumber named() {
    size_t start = in_.position();
    std::string_view name = in_.word(".");
    std::optional<ModelNumber> value = resolve_(name);
    if (!value && !in_.accept("("))
      value = namedConstant(name);
    else if (!value)
      value = name == "Float" ? sympyFloat() : callFunction(name, arguments());
    if (!value)
      in_.errorAt(start, concat("Pumice does not know '", name, "'"), ErrorKind::Unsupported);
    return *value;
  }

  /// The two halves of an `ExprCondPair` count as two arguments.
  std::vector<ModelNumber> arguments() {
    std::vector<ModelNumber> values;
    auto readOne = [&] { values.push_back(expression()); };
    in_.list(")", [&] {
      if (in_.accept("ExprCondPair("))
        in_.list(")", readOne);
      else
        readOne();
    });
    return values;
  }

  ModelNumber sympyFloat() {
    std::string digits = in_.string();
    double value = std::visit([](auto number) { return static_cast<double>(number); },
                              Scanner(digits, "a float").number());
    if (in_.accept(",")) {
      in_.expect("precision=");
      in_.integer();
    }
    in_.expect(")");
    return {Expr::real(value), PortKind::Real};
  }

  Scanner &in_;
  const NameResolver &resolve_;
};

} // namespace

ModelNumber parsePythonExpr(Scanner &scanner, const NameResolver &resolve) {
  ModelNumber value = PythonParser(scanner, resolve).expression();
  scanner.expectEnd();
  return value;
}

} // namespace pumice
