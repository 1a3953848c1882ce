#include "Polynomial.h"

#include "pumice/Support/Error.h"
#include "pumice/Support/Hash.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <mutex>
#include <unordered_set>

namespace pumice {
namespace {

struct NodeHash {
  size_t operator()(const ExprNode &node) const { return node.hash; }
};

struct NodeEqual {
  bool operator()(const ExprNode &a, const ExprNode &b) const {
    return a.kind == b.kind && a.number == b.number && a.operands == b.operands &&
           a.coefficients == b.coefficients && a.name == b.name && a.origin == b.origin &&
           a.source.payload == b.source.payload && a.isReal == b.isReal && a.range == b.range;
  }
};

Interval powerRange(Interval base, Interval exponent) {
  if (base.lower < 0 || exponent.lower < 0)
    return {};
  Interval result{std::min<int64_t>(base.lower, 1), 1};
  for (int64_t step = 0; step < std::min<int64_t>(exponent.upper, 64); ++step)
    result.upper = (result * Interval{1, std::max<int64_t>(base.upper, 1)}).upper;
  return result;
}

Interval bitwiseRange(Interval a, Interval b) {
  if (a.lower < 0 || b.lower < 0)
    return {};
  auto largest = static_cast<uint64_t>(std::max(a.upper, b.upper));
  return {0, static_cast<int64_t>(std::bit_ceil(largest + 1) - 1)};
}

void bound(ExprNode &node) {
  auto of = [&](size_t position) { return node.operands[position].range(); };
  Interval &range = node.range;
  switch (node.kind) {
  case ExprKind::Constant:
    range = {node.number, node.number};
    break;
  case ExprKind::Symbol:
    break;
  case ExprKind::Variable:
  case ExprKind::Indirect:
    range = {0, std::max<int64_t>((of(0) + Interval{-1, -1}).upper, 0)};
    break;
  case ExprKind::Sum:
    range = {node.number, node.number};
    for (size_t term = 0; term < node.operands.size(); ++term)
      range = range + of(term) * Interval{node.coefficients[term], node.coefficients[term]};
    break;
  case ExprKind::Product:
    range = {1, 1};
    for (Expr factor : node.operands)
      range = range * factor.range();
    break;
  case ExprKind::FloorDiv:
    range = floorDiv(of(0), of(1));
    break;
  case ExprKind::Mod:
    range = mod(of(0), of(1));
    break;
  case ExprKind::Min:
    range = {std::min(of(0).lower, of(1).lower), std::min(of(0).upper, of(1).upper)};
    break;
  case ExprKind::Max:
    range = {std::max(of(0).lower, of(1).lower), std::max(of(0).upper, of(1).upper)};
    break;
  case ExprKind::NonNegative:
  case ExprKind::IsZero:
    range = {0, 1};
    break;
  case ExprKind::Pow:
    range = powerRange(of(0), of(1));
    break;
  case ExprKind::BitAnd:
  case ExprKind::BitOr:
  case ExprKind::BitXor:
    range = bitwiseRange(of(0), of(1));
    break;
  default:
    if (node.kind == ExprKind::Select && !node.operands[1].isReal())
      range = hull(of(1), of(2));
    else
      symbolic::boundReal(node);
  }
}

const ExprNode *unique(ExprNode node) {
  node.hash = stableHash(static_cast<uint64_t>(node.kind) + node.source.hash, node.number);
  if (node.kind == ExprKind::Symbol)
    node.hash = stableHash(node.name);
  for (int64_t coefficient : node.coefficients)
    node.hash = stableHash(node.hash, coefficient);
  for (Expr operand : node.operands)
    node.hash = stableHash(node.hash, operand->hash);

  // Never destroyed: expressions in other static objects point into it.
  static auto *nodes = new std::unordered_set<ExprNode, NodeHash, NodeEqual>;
  static std::mutex mutex;
  std::scoped_lock lock(mutex);
  return &*nodes->insert(std::move(node)).first;
}

} // namespace

const ExprNode *Expr::constantNode(int64_t value) {
  auto make = [](int64_t number) {
    return unique({.kind = ExprKind::Constant, .number = number, .range = {number, number}});
  };
  // Most constants recur, and finding one in the shared table takes a lock.
  thread_local std::array<const ExprNode *, 1021> recent{};
  const ExprNode *&node = recent[static_cast<uint64_t>(value) % recent.size()];
  if (!node || node->number != value)
    node = make(value);
  return node;
}

Expr symbolic::intern(ExprNode node) {
  for (Expr operand : node.operands) {
    node.variables |= operand->variables;
    node.hasIndirect |= operand->hasIndirect;
    node.hasDataSymbol |= operand->hasDataSymbol;
  }
  bound(node);
  // An indirect index stays, because computing it may be what fails the call.
  bool saturated = node.range.lower == Interval::kNoUpper || node.range.upper == Interval::kNoLower;
  // So does a loop that may be empty, or it would run once; and so must its multiples, to cancel
  // it.
  bool mayNotRun =
      node.kind == ExprKind::Variable
          ? node.operands[0] != 1
          : node.variables != 0 && (node.kind == ExprKind::Sum || node.kind == ExprKind::Product);
  if (!node.isReal && !node.hasIndirect && !saturated && !mayNotRun &&
      node.range.lower == node.range.upper)
    return node.range.lower;
  return Expr(unique(std::move(node)));
}

Expr symbolic::makeNode(ExprKind kind, std::vector<Expr> operands) {
  return intern({.kind = kind, .operands = std::move(operands)});
}

bool symbolic::comesBefore(Expr a, Expr b) {
  auto key = [](Expr expr) {
    return std::tuple<int, ExprKind, const std::string &, uint64_t>(
        std::countr_zero(expr->variables), expr.kind(), expr->name, expr->hash);
  };
  return key(a) < key(b);
}

Expr Expr::real(double value) {
  return symbolic::intern(
      {.kind = ExprKind::RealConstant, .number = std::bit_cast<int64_t>(value)});
}

Expr Expr::symbol(const std::string &name, Interval range, SymbolOrigin origin) {
  return symbolic::intern({.kind = ExprKind::Symbol,
                           .name = name,
                           .origin = origin,
                           .range = range,
                           .hasDataSymbol = origin == SymbolOrigin::Data});
}

Expr Expr::realSymbol(const std::string &name) {
  return symbolic::intern({.kind = ExprKind::Symbol,
                           .name = name,
                           .origin = SymbolOrigin::Data,
                           .isReal = true,
                           .realLower = -INFINITY,
                           .realUpper = INFINITY,
                           .hasDataSymbol = true});
}

Expr Expr::variable(unsigned id, Expr extent) {
  if (id >= 64)
    fail(ErrorKind::Unsupported, "an operation loops over more than 64 axes");
  return symbolic::intern({.kind = ExprKind::Variable,
                           .number = id,
                           .operands = {extent},
                           .variables = uint64_t{1} << id});
}

Expr Expr::indirect(IndirectSource source, Expr extent) {
  return symbolic::intern({.kind = ExprKind::Indirect,
                           .operands = {extent},
                           .source = source,
                           .variables = source.variables,
                           .hasIndirect = true});
}

std::optional<int64_t> Expr::constant() const {
  return kind() == ExprKind::Constant ? std::optional(node_->number) : std::nullopt;
}

std::optional<double> Expr::realConstant() const {
  if (kind() != ExprKind::RealConstant)
    return std::nullopt;
  return std::bit_cast<double>(node_->number);
}

} // namespace pumice
