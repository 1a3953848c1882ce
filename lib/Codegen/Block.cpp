// Scopes, and the integer arithmetic of indices.
#include "Block.h"

#include "pumice/IR/Edit.h"
#include "pumice/IR/Rewrite.h"
#include "pumice/Symbolic/Analysis.h"

namespace pumice::codegen {
namespace {

bool isCondition(Expr expr) {
  return !expr.isReal() && expr.range().lower >= 0 && expr.range().upper <= 1;
}

} // namespace

Expr Block::variable(const std::string &name, Expr extent) {
  variables_.push_back(name);
  return Expr::variable(variables_.size() - 1, extent);
}

void Block::line(const std::string &statement) {
  text_ += concat(std::string(2 * scopes_.size(), ' '), statement, "\n");
}

void Block::open(const std::string &head) {
  line(head + " {");
  scopes_.emplace_back();
}

void Block::close() {
  scopes_.pop_back();
  line("}");
}

void Block::finish(const std::string &signature) {
  writer_.add(concat(signature, " {\n", text_, "}\n"));
}

std::string Block::let(const std::string &type, const std::string &text) {
  return once(&Scope::texts, concat(type, " ", text), [&] {
    std::string name = concat("t", temporaries_++);
    line(concat(type, " ", name, " = ", text, ";"));
    return name;
  });
}

/// Term by term, so that sums which differ only in their last terms share the rest.
std::string Block::sum(Expr expr) {
  std::string total;
  Expr uniform;
  auto add = [&](const std::string &term) {
    total = total.empty() ? term : let("int", concat(total, " + ", term));
  };
  for (const IndexTerm &term : splitByVariables(expr)) {
    if (term.varying == 1) {
      uniform = term.factor;
      continue;
    }
    std::vector<std::string> factors;
    for (Expr atom :
         term.varying.kind() == ExprKind::Product ? term.varying->operands : Index{term.varying})
      factors.push_back(index(atom));
    if (term.factor != 1)
      factors.push_back(writer_.size(term.factor));
    add(factors.size() == 1 ? factors[0] : let("int", join(factors, " * ")));
  }
  if (uniform != 0)
    add(writer_.size(uniform));
  return total;
}

std::string Block::index(Expr expr) {
  if (expr.isUniform())
    return writer_.size(expr);
  return once(&Scope::indices, expr, [&]() -> std::string {
    const std::vector<Expr> &operands = expr->operands;
    switch (expr.kind()) {
    case ExprKind::Variable:
      return variables_.at(expr->number);
    case ExprKind::Indirect: {
      Scalar source = indirectSource(expr);
      std::string position = value(source), extent = index(operands[0]);
      return let("int", source.type() == DType::I64
                            ? concat("clampIndex64(", position, ", ", extent, ")")
                            : concat("max(min(", position, ", ", extent, " - 1), 0)"));
    }
    case ExprKind::Sum:
    case ExprKind::Product:
      return sum(expr);
    case ExprKind::NonNegative:
    case ExprKind::IsZero:
      return let("int", concat("int(", condition(expr), ")"));
    case ExprKind::Select: {
      std::string test = condition(operands[0]), a = index(operands[1]), b = index(operands[2]);
      return let("int", concat(test, " ? ", a, " : ", b));
    }
    default:
      break;
    }
    std::string a = index(operands.front()), b = index(operands.back());
    bool natural = provablyNonNegative(operands.front()) && provablyNonNegative(operands.back());
    switch (expr.kind()) {
    case ExprKind::FloorDiv:
      return let("int", natural ? concat("int(uint(", a, ") / uint(", b, "))")
                                : concat("floorDivide(", a, ", ", b, ")"));
    case ExprKind::Mod:
      return let("int", natural ? concat("int(uint(", a, ") % uint(", b, "))")
                                : concat(a, " - floorDivide(", a, ", ", b, ") * ", b));
    case ExprKind::Min:
      return let("int", concat("min(", a, ", ", b, ")"));
    case ExprKind::Max:
      return let("int", concat("max(", a, ", ", b, ")"));
    case ExprKind::BitAnd:
      return let("int", concat(a, " & ", b));
    case ExprKind::BitOr:
      return let("int", concat(a, " | ", b));
    case ExprKind::BitXor:
      return let("int", concat(a, " ^ ", b));
    default:
      fail(ErrorKind::Internal, "a kernel cannot compute the index ", expr);
    }
  });
}

std::string Block::condition(Expr expr) {
  if (expr.constant())
    return expr == 0 ? "false" : "true";
  return once(&Scope::conditions, expr, [&]() -> std::string {
    const std::vector<Expr> &operands = expr->operands;
    ExprKind kind = expr.isUniform() ? ExprKind::Symbol : expr.kind();
    if (kind == ExprKind::NonNegative || kind == ExprKind::IsZero)
      return let("bool", concat(index(operands[0]), kind == ExprKind::IsZero ? " == 0" : " >= 0"));
    if ((kind == ExprKind::Min || kind == ExprKind::Max) && isCondition(operands[0]) &&
        isCondition(operands[1])) {
      std::string a = condition(operands[0]), b = condition(operands[1]);
      return let("bool", concat(a, kind == ExprKind::Min ? " && " : " || ", b));
    }
    if (kind == ExprKind::Sum && operands.size() == 1 && expr == 1 - operands[0] &&
        isCondition(operands[0]))
      return let("bool", "!" + condition(operands[0]));
    return let("bool", index(expr) + " != 0");
  });
}

Point Point::moved(const LoopGroup &group, Expr position) const {
  Point point = *this;
  point.valid = both(valid, group.place(position, point.values));
  return point;
}

Scalar Point::evaluate(Scalar body) const { return checkedOnlyIf(substitute(body, values), valid); }

void storeVector(Block &block, const Store &store, std::span<const Point> points, int64_t lanes,
                 std::span<const int64_t> partialLanes) {
  std::vector<Scalar> elements;
  std::vector<Expr> valid;
  for (size_t lane = 0; lane < points.size(); ++lane) {
    elements.push_back(
        points[lane].evaluate(renumberPartials(store.value, lanes, partialLanes[lane])));
    valid.push_back(points[lane].valid);
  }
  block.store(store.tensor, Rewriter::substituting(points[0].values)(store.at), elements, valid);
}

void addCombineFunction(ShaderWriter &writer, const std::string &name, Combine combine,
                        DType type) {
  Block block(writer);
  block.bindPartial(0, "a");
  block.bindPartial(1, "b");
  Scalar result = combined(combine, Scalar::partial(0, type), Scalar::partial(1, type));
  block.line(concat("return ", block.value(result), ";"));
  block.finish(
      concat(glslType(type), " ", name, "(", glslType(type), " a, ", glslType(type), " b)"));
}

} // namespace pumice::codegen
