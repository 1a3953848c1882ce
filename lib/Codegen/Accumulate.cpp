#include "Accumulate.h"

#include "pumice/IR/Levels.h"
#include "pumice/Symbolic/Analysis.h"

namespace pumice::codegen {
namespace {

/// The first of the terms, as far as they are levels under one scale and offset.
std::vector<ScaledLevel> leadingLevels(std::span<const Term> terms) {
  std::vector<ScaledLevel> run;
  for (const Term &term : terms) {
    std::optional<ScaledLevel> next = asScaledLevel(term.value);
    if (!next || term.valid != terms[0].valid ||
        (!run.empty() && (next->scale != run[0].scale || next->offset != run[0].offset)))
      break;
    run.push_back(*next);
  }
  return run;
}

std::string fused(const std::string &a, const std::string &b, const std::string &addend) {
  return concat("fma(", a, ", ", b, ", ", addend, ")");
}

/// The sum of the factors is the same for every row, so a block computes it once.
std::string withLevels(Block &block, std::span<const ScaledLevel> run, std::string total) {
  std::string dot = "0.0";
  Scalar factors = run[0].factor;
  for (const ScaledLevel &term : run) {
    std::string factor = block.factor(term.factor);
    dot = fused(factor, block.factor(term.level), dot);
    factors = &term == run.data() ? factors : factors + term.factor;
  }
  if (std::optional<Scalar> offset = run[0].offset) {
    std::string sum = block.value(factors);
    total = fused(sum, block.factor(*offset), total);
  }
  return fused(dot, block.factor(run[0].scale), total);
}

std::string withTerm(Block &block, Combine combine, const std::string &function, Scalar term,
                     const std::string &total) {
  if (combine == Combine::Sum && term.op() == ScalarOp::Mul && isFloating(term.type())) {
    std::string factor = block.factor(term.operand(0));
    return fused(factor, block.factor(term.operand(1)), total);
  }
  return concat(function, "(", total, ", ",
                combine == Combine::Product ? block.factor(term) : block.value(term), ")");
}

} // namespace

void accumulate(Block &block, Combine combine, const std::string &function,
                const std::string &total, std::span<const Term> terms) {
  while (!terms.empty()) {
    const auto &[term, valid] = terms.front();
    std::vector<ScaledLevel> run =
        leadingLevels(terms.first(combine == Combine::Sum ? terms.size() : 0));
    std::string next = run.size() > 1 ? withLevels(block, run, total)
                                      : withTerm(block, combine, function, term, total);
    if (!provably(valid))
      next = concat("mix(", total, ", ", next, ", ", term.type() == DType::I64 ? "bvec2(" : "(",
                    block.condition(valid), "))");
    block.line(concat(total, " = ", next, ";"));
    terms = terms.subspan(std::max<size_t>(run.size(), 1));
  }
}

} // namespace pumice::codegen
