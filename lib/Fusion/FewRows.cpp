// With a row or two, as in decoding, a product takes less time than its dispatch. It is then a
// reduction for each result, which has room for more: the norm before it, and a sibling product
// that gates it. At such sizes those kernels are skipped.
#include "Fit.h"

#include "pumice/IR/Edit.h"
#include "pumice/IR/Levels.h"
#include "pumice/IR/Rewrite.h"
#include "pumice/Support/Text.h"
#include "pumice/Symbolic/Analysis.h"

#include <algorithm>

namespace pumice::fusion {
namespace {

Scalar lhsOf(const Kernel &product) { return product.get<prim::Contraction>().lhs; }

bool isQuantized(const Kernel &product) {
  return asScaledLevel(lhsOf(product) * product.get<prim::Contraction>().rhs).has_value();
}

bool usesPartials(Scalar body) {
  bool uses = false;
  forEachPart(body, [&](Scalar part) { uses = uses || part.op() == ScalarOp::Partial; });
  return uses;
}

/// A product whose `scale` is the same along a row, as in an RMS norm.
struct Scaled {
  Scalar rest;
  Scalar scale;
};

std::optional<Scaled> asScaled(Scalar normed, Expr along) {
  if (normed.op() == ScalarOp::Narrow && normed->stored == DType::F16)
    return asScaled(normed.operand(0), along);
  if (normed.op() != ScalarOp::Mul)
    return std::nullopt;
  for (unsigned side : {0, 1}) {
    Scalar factor = normed.operand(side), other = normed.operand(1 - side);
    if (factor.op() == ScalarOp::Rsqrt && !factor.uses(along->number))
      return Scaled{other, factor};
    if (usesPartials(factor) && !usesPartials(other))
      if (std::optional<Scaled> inner = asScaled(factor, along))
        return Scaled{inner->rest * other, inner->scale};
  }
  return std::nullopt;
}

/// Each vector of columns repeats the norm. In dispatches.
double costOfRepeating(const Kernel &norm, const Kernel &product, const Rates &rates) {
  // Waiting for weights hides a plain norm. It cannot hide the rounding to bfloat16, and quantized
  // weights leave no time to spare.
  bool isHidden = !isQuantized(product);
  forEachPart(norm.stores[0].value, [&](Scalar part) {
    isHidden = isHidden && !(part.op() == ScalarOp::Narrow && part->stored == DType::BF16);
  });
  return static_cast<double>(typicalValue(product.columns.count())) /
         (isHidden ? rates.hiddenNormColumns : rates.busyNormColumns);
}

bool reads(std::span<const Scalar> bodies, ValueId tensor) {
  return std::ranges::any_of(loadsOf(bodies), [&](Scalar load) { return load->tensor == tensor; });
}

class Absorber {
public:
  Absorber(Context &context, const Step &segment)
      : context_(context), results_(resultValues(context.graph)) {
    for (size_t position : segment.kernels)
      for (ValueId member : context.fused.kernels[position].kernel.members)
        owners_[member] = &context.fused.kernels[position];
    for (size_t position : segment.kernels)
      if (PlacedKernel &placed = context.fused.kernels[position];
          placed.launches.size() == 1 && canAbsorb(placed.kernel))
        products_.push_back(&placed);
  }

  void run() {
    for (PlacedKernel *product : products_)
      if (PlacedKernel *gate = gateOf(*product); gate && !gates_.contains(gate) &&
                                                 prefersTogether("gate", *product, 0) &&
                                                 absorb({product}, nullptr, gate))
        gates_[product] = gate;
    std::map<size_t, std::vector<PlacedKernel *>> readers;
    for (PlacedKernel *product : products_)
      if (const PlacedKernel *norm = normOf(*product); norm && product->skipped == 0)
        readers[norm - context_.fused.kernels.data()].push_back(product);
    for (const auto &[norm, products] : readers) {
      double repeated = 0;
      for (const PlacedKernel *product : products)
        repeated = std::max(repeated, costOfRepeating(context_.fused.kernels[norm].kernel,
                                                      product->kernel, context_.target.rates));
      if (prefersTogether("norm", *products[0], repeated))
        absorb(products, &context_.fused.kernels[norm], nullptr);
    }
  }

private:
  /// `repeated` is the work that absorbing adds, in dispatches.
  bool prefersTogether(std::string_view absorbed, const PlacedKernel &product, double repeated) {
    const Kernel &kernel = product.kernel;
    double dispatch = context_.chooser.target().rates.dispatch;
    Choice decision = context_.chooser.choose(
        concat(absorbed, " of few rows ", typicalValue(kernel.columns.count()), "x",
               typicalValue(kernel.inner.count())),
        std::array{Candidate{{"together"}, dispatch * (1 + repeated)},
                   Candidate{{"apart"}, 2 * dispatch}});
    const Value &value = context_.graph[kernel.members[0]];
    context_.fused.algorithms.chosen.push_back({value.name, value.sources, decision});
    return decision.chosen.kind == "together";
  }

  /// Makes all the `products` do the work of `norm` or of `gate`, or, if one would not fit, none.
  bool absorb(const std::vector<PlacedKernel *> &products, PlacedKernel *norm, PlacedKernel *gate) {
    std::vector<PlacedKernel> extended;
    for (const PlacedKernel *product : products) {
      PlacedKernel &placed = extended.emplace_back(*product);
      placed.fewRows =
          combined(placed.kernel, norm, gates_.contains(product) ? gates_.at(product) : gate);
      if (fit(context_, placed))
        return false;
    }
    for (size_t position = 0; position < products.size(); ++position)
      *products[position] = std::move(extended[position]);
    (norm ? norm : gate)->skipped = hasFewRows(products[0]->kernel);
    return true;
  }

  bool canAbsorb(const Kernel &kernel) const {
    return kernel.kind == KernelKind::Product && hasFewRows(kernel) != 0 &&
           kernel.batch.variables.empty() && kernel.inner.variables.size() == 1 &&
           !kernel.rhsAlongColumns && lhsOf(kernel).op() == ScalarOp::Load &&
           !lhsOf(kernel)->zeroOutside && isFloating(lhsOf(kernel)->stored);
  }

  /// The kernel that computes `tensor` and nothing else, if it could as well run later.
  PlacedKernel *soleWriterOf(ValueId tensor) const {
    if (!owners_.contains(tensor) || results_.at(tensor) || context_.exported[tensor] ||
        context_.aliases.contains(tensor) || owners_.at(tensor)->kernel.stores.size() != 1)
      return nullptr;
    bool readsState =
        std::ranges::any_of(loadsOf(owners_.at(tensor)->kernel.scalars()), [&](Scalar load) {
          return context_.graph[context_.memoryOf(load->tensor)].is<prim::State>();
        });
    return readsState ? nullptr : owners_.at(tensor);
  }

  /// Whether every other kernel that reads what `writer` stores is `allowed`.
  bool isReadOnlyBy(const PlacedKernel &writer,
                    const std::function<bool(const PlacedKernel &)> &allowed) const {
    return std::ranges::all_of(context_.users[writer.kernel.stores[0].tensor], [&](ValueId user) {
      return owners_.contains(user) && (owners_.at(user) == &writer || allowed(*owners_.at(user)));
    });
  }

  /// A product of the same lhs and shape, which only the epilogue of `product` reads.
  PlacedKernel *gateOf(const PlacedKernel &product) const {
    const Kernel &kernel = product.kernel;
    std::vector<Scalar> loads = loadsOf(kernel.scalars());
    for (Scalar load : loads) {
      PlacedKernel *gate = soleWriterOf(load->tensor);
      if (gate && canAbsorb(gate->kernel) && lhsOf(gate->kernel) == lhsOf(kernel) &&
          gate->kernel.extents == kernel.extents &&
          gate->kernel.columns.variables == kernel.columns.variables &&
          load->index == gate->kernel.stores[0].at &&
          !reads(bodiesOf(kernel.anchor), load->tensor) &&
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
      Expr stored = norm.stores[0].at[axis], loaded = lhsOf(product)->index[axis];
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
    ValueId lhs = lhsOf(product.kernel)->tensor;
    PlacedKernel *norm = soleWriterOf(lhs);
    if (!norm || norm->kernel.kind != KernelKind::Rows || norm->kernel.reductions.empty() ||
        !norm->kernel.stores[0].perElement || norm->kernel.inner.variables.size() != 1 ||
        !norm->kernel.inner.vectorized)
      return nullptr;
    bool replaceable = isReadOnlyBy(*norm, [&](const PlacedKernel &reader) {
      const Kernel &kernel = reader.kernel;
      std::vector<Scalar> scalars = kernel.scalars();
      return canAbsorb(kernel) && hasFewRows(kernel) == hasFewRows(product.kernel) &&
             lhsOf(kernel)->tensor == lhs && !reads(std::span(scalars).subspan(1), lhs) &&
             reader.launches.size() == 1 && variablesOf(norm->kernel, kernel);
    });
    return replaceable ? norm : nullptr;
  }

  static Kernel combined(const Kernel &product, const PlacedKernel *norm,
                         const PlacedKernel *gate) {
    Kernel kernel = asReduction(product);
    kernel.reductions.clear();
    Scalar lhs = lhsOf(product);
    if (norm) {
      Rewriter moved = Rewriter::substituting(variablesOf(norm->kernel, product).value_or(Index()));
      for (const Reduction &reduction : norm->kernel.reductions)
        kernel.reductions.push_back({reduction.combine, moved(reduction.term)});
      lhs = moved(norm->kernel.stores[0].value);
    }
    // With the scale taken after the sums, no weight waits for the norm. A root is within 2^75 of
    // 1, so what fits a half when it is scaled fits a float when it is not.
    std::optional<Scaled> scaled =
        product.halfOperands ? asScaled(lhs, product.inner.variables[0]) : std::nullopt;
    auto addSum = [&](const Kernel &source) {
      Scalar sum = Scalar::partial(kernel.reductions.size(), lhs.type());
      kernel.reductions.push_back(
          {Combine::Sum, (scaled ? scaled->rest : lhs) * source.get<prim::Contraction>().rhs});
      return Rewriter([total = scaled ? sum * scaled->scale : sum](Scalar part) {
        return part.op() == ScalarOp::Partial ? total : part;
      });
    };
    Rewriter withOwnSum = addSum(product);
    for (Store &store : kernel.stores)
      store.value = withOwnSum(store.value);
    if (gate) {
      const Store &gated = gate->kernel.stores[0];
      Scalar value = addSum(gate->kernel)(gated.value);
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

  Context &context_;
  std::vector<bool> results_;
  std::map<ValueId, PlacedKernel *> owners_;
  std::vector<PlacedKernel *> products_;
  std::map<const PlacedKernel *, PlacedKernel *> gates_;
};

} // namespace

void absorbAtFewRows(Context &context) {
  for (const Step &step : context.fused.steps)
    if (step.kind == Step::Kind::Segment)
      Absorber(context, step).run();
}

} // namespace pumice::fusion
