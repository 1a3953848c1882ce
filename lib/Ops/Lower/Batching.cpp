// torch.vmap. Its body is lowered once, for the example at a symbolic position. Each value that
// depends on that position then gets an axis for it, so no operator needs a rule of its own.
#include "Common/Lowering.h"
#include "Lower/Implied.h"
#include "pumice/IR/Rewrite.h"

#include <algorithm>
#include <map>
#include <set>

namespace pumice::ops {
namespace {

Expr positionInBatch(const Argument &level) {
  return Expr::symbol(concat("vmap level ", Parameter<int64_t>::read(level)), {.lower = 0});
}

class BatchAxisAdder {
public:
  BatchAxisAdder(Graph &graph, Expr position, Expr size)
      : graph_(graph), position_(position), size_(size) {}

  /// The value with the batch as its first axis. Nothing if it is the same for all examples.
  std::optional<ValueId> batched(ValueId root) {
    std::set<ValueId> needed = {root};
    for (std::vector<ValueId> pending = {root}; !pending.empty();) {
      std::vector<ValueId> operands = graph_.operandsOf(pending.back());
      pending.pop_back();
      for (ValueId operand : operands)
        if (needed.insert(operand).second)
          pending.push_back(operand);
    }
    for (ValueId id : needed)
      if (dependsOnPosition(id))
        batched_[id] = graph_.add(withBatchAxis(graph_[id]));
    return batched_.contains(root) ? std::optional(batched_[root]) : std::nullopt;
  }

private:
  bool dependsOnPosition(ValueId id) const {
    bool depends = std::ranges::any_of(graph_.operandsOf(id),
                                       [&](ValueId operand) { return batched_.contains(operand); });
    graph_[id].forEachExpr([&](Expr expr) {
      depends = depends || std::ranges::count(symbolsOf(expr), position_) != 0;
    });
    return depends;
  }

  /// Renumbers the variables to make room, and puts the one with the id `batchId` for the position.
  Rewriter rewriterFor(unsigned batchId, unsigned shift) const {
    Expr batch = Expr::variable(batchId, size_);
    return Rewriter(
        [this, batch](Scalar part) {
          if (part.op() != ScalarOp::Load || !batched_.contains(part->tensor))
            return part;
          return Scalar::load(batched_.at(part->tensor), part->stored, joined({batch}, part->index),
                              part->zeroOutside);
        },
        [this, batch, shift](Expr part) -> std::optional<Expr> {
          if (part.kind() == ExprKind::Variable)
            return Expr::variable(part->number + shift, part->operands[0]);
          return part == position_ ? std::optional(batch) : std::nullopt;
        });
  }

  Value withBatchAxis(Value value) const {
    require(value.is<prim::Map, prim::Reduce, prim::Contraction, prim::Scan, prim::Sort,
                     prim::Scatter, prim::Fourier>(),
            "'", value.name, "' cannot be mapped over a batch; loop over the batch instead");
    value.shape = joined({size_}, value.shape);
    Rewriter outer = rewriterFor(0, 1);
    if (auto *scatter = value.as<prim::Scatter>()) {
      // Its updates run over the batch too, as their first inner axis.
      Rewriter inner = rewriterFor(value.rank(), 2);
      scatter->inner = joined({size_}, scatter->inner);
      scatter->initial = outer(scatter->initial);
      scatter->update = inner(scatter->update);
      scatter->mask = inner(scatter->mask);
      for (Scalar &index : scatter->destination)
        index = inner(index);
      scatter->destination.insert(scatter->destination.begin(),
                                  Scalar::of(Expr::variable(value.rank(), size_), DType::I64));
      return value;
    }
    rewriteBodies(value.primitive, std::ref(outer));
    std::visit(
        [](auto &primitive) {
          if constexpr (requires { primitive.axis; })
            ++primitive.axis;
        },
        value.primitive);
    return value;
  }

  Graph &graph_;
  Expr position_;
  Expr size_;
  std::map<ValueId, ValueId> batched_;
};

Tensor enterBatch(Builder &b, const Tensor &self, int64_t dim, Expr position) {
  size_t axis = wrapAxis(dim, self.rank());
  return b.map(erased(self.shape(), axis), self.dtype(),
               [&](const Index &at) { return self(inserted(at, axis, position)); });
}

Tensor leaveBatch(Builder &b, const Tensor &self, Expr position, Expr size, int64_t dim) {
  std::optional<ValueId> id = BatchAxisAdder(b.graph(), position, size).batched(self.id());
  Tensor whole = id ? Tensor(b.graph(), *id) : expand(b, self, joined({size}, self.shape()));
  Ints dims = firstAxes(whole.rank());
  std::rotate(dims.begin(), dims.begin() + 1,
              dims.begin() + static_cast<ptrdiff_t>(wrapAxis(dim, whole.rank())) + 1);
  return permute(b, whole, dims);
}

/// These two read the graph around them, so the registry does not hold them.
std::string batchingOperator(std::string name) {
  declareTraits(name, viewing(ViewKind::Other));
  return name;
}
const std::string kEntersBatch = batchingOperator("aten._add_batch_dim.default");
const std::string kLeavesBatch = batchingOperator("aten._remove_batch_dim.default");

} // namespace

std::optional<Tensor> applyBatching(Builder &b, std::string_view op,
                                    const std::vector<Argument> &passed) {
  if (op == kEntersBatch)
    return enterBatch(b, Parameter<Tensor>::read(passed.at(0)),
                      Parameter<int64_t>::read(passed.at(1)), positionInBatch(passed.at(2)));
  if (op == kLeavesBatch)
    return leaveBatch(b, Parameter<Tensor>::read(passed.at(0)), positionInBatch(passed.at(1)),
                      Parameter<Expr>::read(passed.at(2)), Parameter<int64_t>::read(passed.at(3)));
  return std::nullopt;
}

} // namespace pumice::ops
