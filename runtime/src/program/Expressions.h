#pragma once

#include "program/Schema.h"
#include "pumice/cpu/Executor.h"

#include <optional>
#include <vector>

namespace pumice::engine {

/// An integer or the bits of a double; nothing if undefined.
using Number = std::optional<int64_t>;

using ExpressionList = flatbuffers::Vector<const fb::Expression *>;

/// How many of `a`, `b` and `c` the operation reads.
unsigned operandCount(fb::ExprOp op);

/// The values of a valid expression table, given those of its slots.
class Expressions final : public cpu::Expressions {
public:
  /// All slots start unset.
  Expressions(const ExpressionList &table, uint32_t slotCount);
  explicit Expressions(const fb::Plan &plan)
      : Expressions(list(plan.expressions()), plan.slot_count()) {}

  /// Takes effect at the next `update`.
  void setSlot(uint32_t slot, Number value);
  void update();
  /// Differs whenever any value does.
  uint64_t version() const { return version_; }

  Number valueOf(uint32_t expression) const override { return values_[expression]; }
  /// Whether it depends on a slot.
  bool isDynamic(uint32_t expression) const { return isDynamic_[expression]; }
  /// A value that must be defined and not negative. `what` and `name` describe it for errors.
  uint64_t size(uint32_t expression, const char *what, const char *name = "") const;
  uint64_t byteSize(const fb::HostTensor &tensor) const;

private:
  Number evaluate(const fb::Expression &expression) const;

  const ExpressionList &table_;
  std::vector<Number> slots_;
  std::vector<Number> values_;
  std::vector<bool> isDynamic_;
  std::vector<uint32_t> dynamic_;
  uint64_t version_ = 1;
  bool stale_ = false;
};

} // namespace pumice::engine
