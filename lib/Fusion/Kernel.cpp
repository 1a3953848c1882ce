#include "pumice/Fusion/Kernel.h"

#include "pumice/IR/Rewrite.h"

#include <algorithm>
#include <array>

namespace pumice {
namespace {

Shape paddedExtents(const LoopGroup &group) {
  Shape extents;
  for (Expr variable : group.variables)
    extents.push_back(variable->operands[0]);
  if (group.vectorized && !extents.empty())
    extents.back() = roundUp(extents.back(), kLanes);
  return extents;
}

} // namespace

Expr LoopGroup::count() const { return product(paddedExtents(*this)); }

Expr LoopGroup::place(Expr position, Index &values) const {
  Index digits = delinearize(position, paddedExtents(*this));
  for (size_t digit = 0; digit < digits.size(); ++digit)
    values[variables[digit]->number] = digits[digit];
  Expr valid = isLess(position, count());
  if (vectorized && !digits.empty())
    valid = both(valid, isLess(digits.back(), variables.back()->operands[0]));
  return valid;
}

bool LoopGroup::contains(Expr variable) const {
  return std::ranges::find(variables, variable) != variables.end();
}

std::string toString(KernelKind kind) {
  static constexpr std::array kNames = {"rows", "product", "attention", "scan",
                                        "sort", "scatter", "recurrence"};
  return kNames[static_cast<size_t>(kind)];
}

std::vector<Scalar> Kernel::scalars() const {
  std::vector<Scalar> all = bodiesOf(anchor);
  if (limit)
    all.push_back(*limit);
  for (const Reduction &reduction : reductions)
    all.push_back(reduction.term);
  for (const Store &store : stores)
    all.push_back(store.value);
  return all;
}

std::vector<Scalar> Kernel::repeatedBodies() const {
  std::vector<Scalar> repeated;
  repeated.reserve(reductions.size() + stores.size());
  for (const Reduction &reduction : reductions)
    repeated.push_back(reduction.term);
  for (const Store &store : stores)
    if (store.perElement)
      repeated.push_back(store.value);
  return repeated;
}

std::vector<size_t> Kernel::reductionsInPasses() const {
  std::vector<size_t> counts;
  for (size_t number = 0; number < reductions.size(); ++number) {
    bool waits = counts.empty();
    forEachPart(reductions[number].term, [&](Scalar part) {
      waits = waits || (part.op() == ScalarOp::Partial && part->bits + counts.back() >= number);
    });
    if (waits)
      counts.push_back(0);
    ++counts.back();
  }
  return counts;
}

Expr hasFewRows(const Kernel &kernel) {
  return isAtMost(LoopGroup{kernel.rows.variables}.count(), kMostVectorRows);
}

bool multipliesBytes(const Kernel &product) {
  auto isWidenedByte = [](Scalar body) {
    return body.op() == ScalarOp::Convert && body.operand(0)->stored == DType::I8;
  };
  const auto &sum = product.get<prim::Contraction>();
  return isWidenedByte(sum.lhs) && isWidenedByte(sum.rhs) &&
         provably(isAtMost(product.inner.count(), INT32_MAX >> 14));
}

Kernel asReduction(const Kernel &product) {
  Kernel kernel = product;
  kernel.kind = KernelKind::Rows;
  const auto &sum = product.get<prim::Contraction>();
  kernel.anchor = {};
  kernel.reductions = {{Combine::Sum, sum.lhs * sum.rhs}};
  if (multipliesBytes(product)) {
    kernel.reductions[0].term = sum.lhs.operand(0) * sum.rhs.operand(0);
    Rewriter widen([](Scalar part) {
      return part.op() == ScalarOp::Partial ? cast(Scalar::partial(0, DType::I32), part.type())
                                            : part;
    });
    for (Store &store : kernel.stores)
      store.value = widen(store.value);
  }
  kernel.batch = kernel.columns = {};
  kernel.rows = {product.batch.variables, true};
  for (const LoopGroup *group : {&product.rows, &product.columns})
    kernel.rows.variables.insert(kernel.rows.variables.end(), group->variables.begin(),
                                 group->variables.end());
  kernel.inner.vectorized = !product.rhsAlongColumns;
  return kernel;
}

} // namespace pumice
