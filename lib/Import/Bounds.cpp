#include "Bounds.h"

#include "pumice/Support/Error.h"

#include "llvm/ADT/StringRef.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

namespace pumice {
namespace {

class SymbolReplacer {
public:
  explicit SymbolReplacer(const std::unordered_map<Expr, Expr> &values) : values_(values) {}

  void visit(Model &model) {
    for (ModelValue &value : model.values)
      visit(value);
    for (ModelNode &node : model.nodes)
      visit(node);
    for (ModelPort &output : model.outputs)
      visit(output.value);
    for (Guard &guard : model.guards)
      visit(guard.condition);
  }

private:
  void visit(Expr &expr) {
    auto [done, isNew] = replaced_.try_emplace(expr);
    if (isNew)
      done->second = rewrite(expr, [&](Expr part) {
        return values_.contains(part) ? std::optional(values_.at(part)) : std::nullopt;
      });
    expr = done->second;
  }

  template <class T> void visit(std::vector<T> &items) {
    for (T &item : items)
      visit(item);
  }

  void visit(ModelValue &value) {
    visit(value.shape);
    visit(value.number);
    if (value.layout) {
      visit(value.layout->strides);
      visit(value.layout->offset);
    }
  }

  void visit(ModelNode &node) {
    for (NamedArgument &argument : node.arguments)
      visit(argument.value);
  }

  void visit(ModelArgument &argument) {
    if (auto *number = std::get_if<ModelNumber>(&argument))
      visit(number->value);
    if (auto *list = std::get_if<ModelList>(&argument))
      visit(*list);
    if (auto *subgraph = std::get_if<Subgraph>(&argument)) {
      auto block = std::make_shared<ModelBlock>(**subgraph);
      visit(block->nodes);
      visit(block->results);
      *subgraph = block;
    }
  }

  const std::unordered_map<Expr, Expr> &values_;
  std::unordered_map<Expr, Expr> replaced_;
};

/// The range of the only symbol of `size` that keeps it in `range`, if it grows linearly with it.
std::optional<std::pair<Expr, Interval>> solveForSymbol(Expr size, Interval range) {
  if (size.kind() == ExprKind::Symbol)
    return std::pair(size, range);
  if (size.kind() != ExprKind::Sum || size->operands.size() != 1 ||
      size->operands[0].kind() != ExprKind::Symbol || size->coefficients[0] <= 0)
    return std::nullopt;
  auto exactly = [](int64_t value) { return Interval{value, value}; };
  Interval step = exactly(size->coefficients[0]);
  Interval scaled = range + exactly(size->number) * exactly(-1);
  return std::pair(size->operands[0],
                   Interval{floorDiv(scaled + exactly(step.lower - 1), step).lower,
                            floorDiv(scaled, step).upper});
}

Expr boundedSize(const Model &model, const InputBound &bound, const std::string &flag) {
  std::vector<std::string> names;
  for (const ModelPort &input : model.inputs) {
    const auto *ref = input.value.as<ValueRef>();
    if (ref)
      names.push_back(input.name);
    if (!ref || input.name != bound.input)
      continue;
    const ModelValue &value = model[*ref];
    Shape sizes = value.kind == PortKind::Tensor ? value.shape : Shape{value.number};
    if (bound.axis < 0 || std::cmp_greater_equal(bound.axis, sizes.size()))
      fail(ErrorKind::Usage, flag, ": ", input.name, " has the sizes ", sizes, ", and so no axis ",
           bound.axis);
    return sizes[bound.axis];
  }
  fail(ErrorKind::Usage, flag, ": the model has no input named '", bound.input,
       "'; its inputs are ", join(names));
}

} // namespace

void replaceSymbols(Model &model, const std::unordered_map<Expr, Expr> &values) {
  SymbolReplacer(values).visit(model);
}

void restrictSize(Model &model, Expr size, Interval range) {
  if (range.contains(size.range().lower) && range.contains(size.range().upper))
    return;
  if (auto solved = solveForSymbol(size, range)) {
    auto [symbol, allowed] = *solved;
    Interval narrowed = {std::max(allowed.lower, symbol.range().lower),
                         std::min(allowed.upper, symbol.range().upper)};
    if (narrowed.lower <= narrowed.upper)
      return replaceSymbols(model, {{symbol, Expr::symbol(symbol->name, narrowed)}});
  }
  if (range.lower > size.range().lower)
    model.guards.push_back(
        {isAtMost(range.lower, size), concat(size, " must be at least ", range.lower)});
  if (range.upper < size.range().upper)
    model.guards.push_back(
        {isAtMost(size, range.upper), concat(size, " must be at most ", range.upper)});
}

void narrowToGuards(Model &model) {
  for (size_t position = 0; position < model.guards.size(); ++position) {
    for (int64_t least : {0, 1}) {
      Expr condition = model.guards[position].condition;
      std::vector<Expr> symbols = symbolsOf(condition);
      if (symbols.size() != 1 || symbols[0].isReal() || symbols[0].range().lower >= least)
        continue;
      Expr below = Expr::symbol(symbols[0]->name, {symbols[0].range().lower, least - 1});
      auto replace = [&](Expr part) {
        return part == symbols[0] ? std::optional(below) : std::nullopt;
      };
      if (rewrite(condition, replace) == 0)
        restrictSize(model, symbols[0], {.lower = least});
    }
  }
  std::erase_if(model.guards, [](const Guard &guard) { return provably(guard.condition); });
}

void applyBound(Model &model, const InputBound &bound) {
  std::string flag = concat("--bound ", bound.input, ":", bound.axis, "=", bound.upper);
  Expr size = boundedSize(model, bound, flag);
  Interval allowed = size.range();
  if (size.constant() && size != Expr(bound.upper))
    fail(ErrorKind::Usage, flag, ": the export fixed that size at ", size,
         "; mark it in dynamic_shapes and export again");
  if (bound.upper < allowed.lower)
    fail(ErrorKind::Usage, flag, ": that size is at least ", allowed.lower);
  if (bound.upper > allowed.upper)
    fail(ErrorKind::Usage, flag, ": that size is already limited to ", allowed.upper,
         ", and a bound can only tighten; export again with a larger maximum");
  restrictSize(model, size, {.upper = bound.upper});
}

InputBound parseInputBound(std::string_view text) {
  auto [dimension, upper] = llvm::StringRef(text).rsplit('=');
  auto [input, axis] = dimension.rsplit(':');
  InputBound bound{input.str()};
  if (input.empty() || axis.getAsInteger(10, bound.axis) || upper.getAsInteger(10, bound.upper))
    fail(ErrorKind::Usage, "--bound ", text, ": expected INPUT:AXIS=N, such as ids:1=512");
  return bound;
}

} // namespace pumice
