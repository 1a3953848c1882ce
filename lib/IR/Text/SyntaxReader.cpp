#include "pumice/IR/Syntax.h"

#include "llvm/ADT/StringExtras.h"

namespace pumice {

static std::optional<ExprKind> functionNamed(llvm::StringRef name) {
#define PUMICE_MATCH(function)                                                                     \
  if (name.equals_insensitive(#function))                                                          \
    return ExprKind::function;
  PUMICE_EXPR_FUNCTIONS(PUMICE_MATCH)
#undef PUMICE_MATCH
  return std::nullopt;
}

static size_t arityOf(ExprKind function) {
  using enum ExprKind;
  if (function == Select)
    return 3;
  bool isUnary = function == NonNegative || function == IsZero || function == ToReal ||
                 (function >= Floor && function <= Round) || function >= RealSqrt;
  return isUnary ? 1 : 2;
}

std::string SyntaxReader::name() { return peek() == '"' ? string() : std::string(word(".")); }

SyntaxReader::Label SyntaxReader::label() {
  Label label{.position = position()};
  label.name = name();
  label.key = concat(label.name, "~", accept("~") ? integer() : 0);
  return label;
}

Expr SyntaxReader::requireInteger(Expr value, size_t start) const {
  if (value.isReal())
    errorAt(start, "expected an integer expression");
  return value;
}

Expr SyntaxReader::integerExpr(const IndexReader &readIndex) {
  size_t start = position();
  return requireInteger(expr(readIndex), start);
}

Expr SyntaxReader::expr(const IndexReader &readIndex) {
  Expr left = sum(readIndex);
  if (accept("=="))
    return isEqual(left, sum(readIndex));
  if (accept("!="))
    return negation(isEqual(left, sum(readIndex)));
  if (accept("<="))
    return isAtMost(left, sum(readIndex));
  if (accept(">="))
    return isAtMost(sum(readIndex), left);
  if (accept("<"))
    return isLess(left, sum(readIndex));
  return accept(">") ? isLess(sum(readIndex), left) : left;
}

Expr SyntaxReader::sum(const IndexReader &readIndex) {
  Expr value = term(readIndex);
  for (bool adds = false; (adds = accept("+")) || accept("-");)
    value = adds ? value + term(readIndex) : value - term(readIndex);
  return value;
}

Expr SyntaxReader::term(const IndexReader &readIndex) {
  size_t start = position();
  Expr value = factor(readIndex);
  while (true) {
    if (accept("*")) {
      value *= factor(readIndex);
      continue;
    }
    // Without the space, a percent sign starts the name of a value.
    bool divides = accept("//");
    if (!divides && !accept("% "))
      return value;
    Expr divisor = requireInteger(factor(readIndex), start);
    requireInteger(value, start);
    value = divides ? floorDiv(value, divisor) : mod(value, divisor);
  }
}

Expr SyntaxReader::factor(const IndexReader &readIndex) {
  Nested nested(*this);
  size_t start = position();
  bool isNegative = accept("-");
  if (llvm::isDigit(peek()) || isAt("inf") || isAt("nan")) {
    moveTo(start);
    std::variant<int64_t, double> value = number();
    return value.index() == 0 ? Expr(std::get<0>(value)) : Expr::real(std::get<1>(value));
  }
  if (isNegative)
    return -factor(readIndex);
  if (accept("(")) {
    Expr value = expr(readIndex);
    expect(")");
    return value;
  }
  if (std::optional<Expr> index = readIndex ? readIndex() : std::nullopt)
    return *index;
  if (!isAtWord() && peek() != '"')
    error("expected an expression");
  std::string name = peek() == '"' ? string() : std::string(word(".:"));
  if (accept("("))
    return call(name, start, readIndex);
  auto symbol = symbols_.find(name);
  if (symbol == symbols_.end())
    errorAt(start, concat("the symbol '", name, "' is not declared"));
  return symbol->second;
}

Expr SyntaxReader::call(const std::string &function, size_t start, const IndexReader &readIndex) {
  std::optional<ExprKind> kind = functionNamed(function);
  if (!kind)
    errorAt(start, concat("there is no function '", function, "'"));
  std::vector<Expr> operands;
  list(")", [&] {
    bool takesReals = *kind >= ExprKind::Floor || (*kind == ExprKind::Select && !operands.empty());
    operands.push_back(takesReals ? expr(readIndex) : integerExpr(readIndex));
  });
  if (operands.size() != arityOf(*kind))
    errorAt(start, concat(function, " takes ", arityOf(*kind), " operands"));
  return Expr::apply(*kind, std::move(operands));
}

Shape SyntaxReader::shape() {
  constexpr size_t kMaxAxes = 32;
  Shape sizes;
  expect("[");
  list("]", [&] {
    size_t start = position();
    sizes.push_back(integerExpr());
    if (sizes.back().range().upper < 0)
      errorAt(start, "a size cannot be negative");
    if (sizes.size() > kMaxAxes)
      errorAt(start, concat("more than ", kMaxAxes, " axes"));
  });
  return sizes;
}

std::optional<DType> SyntaxReader::acceptDType() { return acceptEnumerator(DType::F64); }

DType SyntaxReader::dtype() {
  std::optional<DType> found = acceptDType();
  if (!found)
    error("expected a dtype, such as f32");
  return *found;
}

std::optional<std::pair<PortKind, Expr>> SyntaxReader::acceptNumber() {
  std::pair<PortKind, Expr> number;
  if (accept("int("))
    number = {PortKind::Integer, integerExpr()};
  else if (accept("bool("))
    number = {PortKind::Boolean, integerExpr()};
  else if (accept("real("))
    number = {PortKind::Real, toReal(expr())};
  else
    return std::nullopt;
  expect(")");
  return number;
}

NodeId SyntaxReader::node() {
  Label named = label();
  auto found = nodes_.find(named.key);
  if (found == nodes_.end())
    errorAt(named.position, concat("the node '", named.name, "' is not declared"));
  return found->second;
}

void SyntaxReader::declareSymbol() {
  size_t start = position();
  std::string name = peek() == '"' ? string() : std::string(word(".:"));
  if (symbols_.contains(name))
    errorAt(start, "this symbol is already declared");
  if (accept("real")) {
    symbols_[name] = Expr::realSymbol(name);
    return;
  }
  SymbolOrigin origin = accept("data")     ? SymbolOrigin::Data
                        : accept("random") ? SymbolOrigin::RandomKey
                                           : SymbolOrigin::Input;
  Interval range;
  if (accept("in")) {
    expect("[");
    range.lower = accept("-inf") ? Interval::kNoLower : integer();
    expect(",");
    range.upper = accept("inf") ? Interval::kNoUpper : integer();
    expect("]");
  }
  if (range.lower > range.upper)
    errorAt(start, "its range is empty");
  symbols_[name] = Expr::symbol(name, range, origin);
}

SourceNode SyntaxReader::declareNode(NodeId id) {
  Label named = label();
  if (!nodes_.emplace(named.key, id).second)
    errorAt(named.position, "this node is already declared");
  SourceNode source{named.name, name()};
  if (accept("in"))
    source.module = string();
  if (accept("at")) {
    source.location = string();
    source.code = string();
  }
  if (std::optional<Placement> placement = acceptEnumerator(Placement::Unsupported)) {
    source.placement = *placement;
    source.reason = string();
  }
  return source;
}

bool SyntaxReader::acceptDeclaration(std::vector<SourceNode> &nodes, std::vector<Guard> &guards,
                                     std::string &inputStructure, std::string &outputStructure) {
  if (accept("symbol")) {
    declareSymbol();
  } else if (accept("node")) {
    nodes.push_back(declareNode(nodes.size()));
  } else if (accept("guard")) {
    guards.push_back({integerExpr(), string()});
  } else if (accept("structure")) {
    inputStructure = string();
    outputStructure = string();
  } else {
    return false;
  }
  return true;
}

} // namespace pumice
