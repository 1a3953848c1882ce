#pragma once

#include "pumice/Symbolic/Expr.h"
#include "types_generated.h"

#include <unordered_map>
#include <unordered_set>

namespace pumice {

/// A program's expressions and slots. Equal expressions share an entry.
class ExpressionTable {
public:
  /// The entry of a uniform expression. The input symbols in it must have been defined.
  uint32_t entryOf(Expr expr);

  /// A symbol with no bounds that stands for a slot of its own.
  Expr addSlot();
  /// The slot of such a symbol, of one that is read from a tensor, or of the random key.
  uint32_t slotOf(Expr symbol);
  void define(Expr symbol, Expr definition);
  bool isDefined(Expr symbol) const { return defined_.contains(symbol); }

  const std::vector<fb::Expression> &entries() const { return entries_; }
  uint32_t slotCount() const { return slotCount_; }
  std::optional<uint32_t> randomKeySlot() const { return randomKeySlot_; }

private:
  uint32_t append(fb::ExprOp op, std::vector<uint32_t> operands, int64_t bits = 0);
  uint32_t build(Expr expr);

  std::vector<fb::Expression> entries_;
  std::unordered_map<Expr, uint32_t> entryOf_;
  std::unordered_map<Expr, uint32_t> slots_;
  std::unordered_set<Expr> defined_;
  uint32_t slotCount_ = 0;
  std::optional<uint32_t> randomKeySlot_;
};

} // namespace pumice
