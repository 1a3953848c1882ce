// With a row or two, as in decoding, a product takes less time than its dispatch. It is then a
// reduction for each result, which has room for more: the norm before it, and a sibling product
// that gates it. At such sizes those kernels are skipped.
#include "Stages.h"

#include "pumice/IR/Edit.h"
#include "pumice/IR/Rewrite.h"
#include "pumice/Symbolic/Analysis.h"

#include <algorithm>

namespace pumice::planning {
namespace {

/// Each vector of columns repeats the norm. Past this many that costs more than a dispatch.
constexpr int64_t kMostColumnsRepeatingNorm = 8192;

bool reads(std::span<const Scalar> bodies, ValueId tensor) {
  return std::ranges::any_of(loadsOf(bodies), [&](Scalar load) { return load->tensor == tensor; });
}

class Absorber {
public:
  Absorber(Planner &planner, const Step &segment)
      : planner_(planner), results_(resultValues(planner.graph)) {
    for (size_t position : segment.kernels)
      for (ValueId member : planner.fused.kernels[position].kernel.members)
        owners_[member] = &planner.fused.kernels[position];
    for (size_t position : segment.kernels)
      if (PlacedKernel &placed = planner.fused.kernels[position]; canAbsorb(placed.kernel))
        products_.push_back(&placed);
  }

  void run() {
    std::map<const PlacedKernel *, PlacedKernel *> gates;
    for (PlacedKernel *product : products_) {
      if (PlacedKernel *gate = gateOf(*product); gate && !gates.contains(gate)) {
        gates[product] = gate;
        gate->skipped = hasFewRows(product->kernel);
      }
    }
    for (PlacedKernel *product : products_) {
      PlacedKernel *norm = normOf(*product);
      PlacedKernel *gate = gates.contains(product) ? gates.at(product) : nullptr;
      if (norm)
        norm->skipped = hasFewRows(product->kernel);
      if ((norm || gate) && product->skipped == 0)
        product->fewRows = combined(product->kernel, norm, gate);
    }
  }

private:
  bool canAbsorb(const Kernel &kernel) const {
    return kernel.kind == KernelKind::Product && hasFewRows(kernel) != 0 &&
           !planner_.unfused.contains(kernel.members[0]) && kernel.batch.variables.empty() &&
           kernel.inner.variables.size() == 1 && !kernel.rhsAlongColumns &&
           kernel.bodies[0].op() == ScalarOp::Load && !kernel.bodies[0]->zeroOutside &&
           isFloating(kernel.bodies[0]->stored);
  }

  /// The kernel that computes `tensor` and nothing else, if it could as well run later.
  PlacedKernel *soleWriterOf(ValueId tensor) const {
    if (!owners_.contains(tensor) || results_[tensor] || planner_.exported[tensor] ||
        planner_.aliases.contains(tensor) || owners_.at(tensor)->kernel.stores.size() != 1)
      return nullptr;
    bool readsState =
        std::ranges::any_of(loadsOf(owners_.at(tensor)->kernel.scalars()), [&](Scalar load) {
          return planner_.graph[planner_.memoryOf(load->tensor)].is<prim::State>();
        });
    return readsState ? nullptr : owners_.at(tensor);
  }

  /// Whether every other kernel that reads what `writer` stores is `allowed`.
  bool isReadOnlyBy(const PlacedKernel &writer,
                    const std::function<bool(const PlacedKernel &)> &allowed) const {
    return std::ranges::all_of(planner_.users[writer.kernel.stores[0].tensor], [&](ValueId user) {
      return owners_.contains(user) && (owners_.at(user) == &writer || allowed(*owners_.at(user)));
    });
  }

  /// A product of the same lhs and shape, which only the epilogue of `product` reads.
  PlacedKernel *gateOf(const PlacedKernel &product) const {
    const Kernel &kernel = product.kernel;
    std::vector<Scalar> loads = loadsOf(kernel.scalars());
    for (Scalar load : loads) {
      PlacedKernel *gate = soleWriterOf(load->tensor);
      if (gate && canAbsorb(gate->kernel) && gate->kernel.bodies[0] == kernel.bodies[0] &&
          gate->kernel.extents == kernel.extents &&
          gate->kernel.columns.variables == kernel.columns.variables &&
          load->index == gate->kernel.stores[0].at && !reads(kernel.bodies, load->tensor) &&
          std::ranges::count(loads, load->tensor, [](Scalar each) { return each->tensor; }) == 1 &&
          isReadOnlyBy(*gate, [&](const PlacedKernel &reader) { return &reader == &product; }))
        return gate;
    }
    return nullptr;
  }

  /// The variables of `norm` in terms of those of `product`, if both sum along the same axis.
  static std::optional<Index> variablesOf(const Kernel &norm, const Kernel &product) {
    Expr step = product.inner.variables[0], along = norm.inner.variables[0];
    Index values(norm.extents.size());
    for (size_t axis = 0; axis < norm.stores[0].at.size(); ++axis) {
      Expr stored = norm.stores[0].at[axis], loaded = product.bodies[0]->index[axis];
      if (stored == 0)
        continue;
      if (stored.kind() != ExprKind::Variable || loaded->hasIndirect ||
          (stored == along ? loaded != step || along->operands[0] != step->operands[0]
                           : loaded.uses(step->number)))
        return std::nullopt;
      values[stored->number] = loaded;
    }
    return values;
  }

  /// The kernel that normalizes the lhs of `product`, if all that read it can take its place.
  PlacedKernel *normOf(const PlacedKernel &product) const {
    ValueId lhs = product.kernel.bodies[0]->tensor;
    PlacedKernel *norm = soleWriterOf(lhs);
    if (!norm || norm->kernel.kind != KernelKind::Rows || norm->kernel.reductions.empty() ||
        !norm->kernel.stores[0].perElement || norm->kernel.inner.variables.size() != 1 ||
        !norm->kernel.inner.vectorized)
      return nullptr;
    bool replaceable = isReadOnlyBy(*norm, [&](const PlacedKernel &reader) {
      const Kernel &kernel = reader.kernel;
      std::vector<Scalar> scalars = kernel.scalars();
      return canAbsorb(kernel) && hasFewRows(kernel) == hasFewRows(product.kernel) &&
             kernel.bodies[0]->tensor == lhs && !reads(std::span(scalars).subspan(1), lhs) &&
             typicalValue(kernel.columns.count()) <= kMostColumnsRepeatingNorm &&
             variablesOf(norm->kernel, kernel);
    });
    return replaceable ? norm : nullptr;
  }

  static Kernel combined(const Kernel &product, const PlacedKernel *norm,
                         const PlacedKernel *gate) {
    Kernel kernel = asReduction(product);
    kernel.reductions.clear();
    Scalar lhs = product.bodies[0];
    if (norm) {
      Rewriter moved = Rewriter::substituting(variablesOf(norm->kernel, product).value_or(Index()));
      for (const Reduction &reduction : norm->kernel.reductions)
        kernel.reductions.push_back({reduction.combine, moved(reduction.term)});
      lhs = moved(norm->kernel.stores[0].value);
    }
    auto addSum = [&](const Kernel &source) {
      kernel.reductions.push_back({Combine::Sum, lhs * source.bodies[1]});
      return kernel.reductions.size() - 1;
    };
    size_t own = addSum(product);
    for (Store &store : kernel.stores)
      store.value = renumberPartials(store.value, 1, own);
    if (gate) {
      const Store &gated = gate->kernel.stores[0];
      Scalar value = renumberPartials(gated.value, 1, addSum(gate->kernel));
      Rewriter forwarded([&](Scalar part) {
        return part.op() == ScalarOp::Load && part->tensor == gated.tensor ? value : part;
      });
      for (Store &store : kernel.stores)
        store.value = forwarded(store.value);
    }
    for (const PlacedKernel *absorbed : {gate, norm})
      if (absorbed)
        kernel.members.insert(kernel.members.begin(), absorbed->kernel.members.begin(),
                              absorbed->kernel.members.end());
    return kernel;
  }

  Planner &planner_;
  std::vector<bool> results_;
  std::map<ValueId, PlacedKernel *> owners_;
  std::vector<PlacedKernel *> products_;
};

} // namespace

void absorbAtFewRows(Planner &planner) {
  for (const Step &step : planner.fused.steps)
    if (step.kind == Step::Kind::Segment)
      Absorber(planner, step).run();
}

} // namespace pumice::planning
