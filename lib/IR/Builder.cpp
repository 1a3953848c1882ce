#include "pumice/IR/Builder.h"

#include "pumice/IR/Misfit.h"

#include <algorithm>

namespace pumice {

/// Far past any device's memory. Folding a larger constant would seem to hang.
constexpr double kMostElements = 0x1p40;

Scalar Tensor::operator()(Index at) const {
  requireFit(at.size() == rank(), "an index of ", at.size(), " axes into a tensor of ", rank());
  return Scalar::load(id_, dtype_, std::move(at));
}

Scalar Tensor::loadOrZero(Index at) const {
  if (provably(isInside(at, shape_)))
    return (*this)(std::move(at));
  return Scalar::load(id_, dtype_, std::move(at), true);
}

Scalar Tensor::loadOr(const Index &at, Scalar outside) const {
  if (outside == Scalar::integer(0, dtype_))
    return loadOrZero(at);
  return select(holds(isInside(at, shape_)), (*this)(at), outside);
}

Expr isInside(const Index &at, const Shape &shape) {
  requireFit(at.size() == shape.size(), "an index of ", at.size(), " axes into ", shape);
  Expr inside = 1;
  for (size_t axis = 0; axis < at.size(); ++axis)
    inside = both(inside, isWithin(at[axis], shape[axis]));
  return inside;
}

Module &Builder::module() const {
  invariant(module_ != nullptr, "a pass has no module to build in");
  return *module_;
}

bool Builder::isOnCpu() const {
  return source_ ? module().nodes[*source_].placement == Placement::Cpu : whole_ && whole_->onCpu;
}

Tensor Builder::add(const Shape &shape, DType dtype, Primitive primitive) {
  Value value{.dtype = dtype, .shape = shape, .primitive = std::move(primitive)};
  requireFit(std::ranges::none_of(shape, &Expr::isReal) &&
                 std::ranges::none_of(value.extents(), &Expr::isReal),
             "an extent of ", shape, " is not an integer");
  double fewestElements = 1;
  for (Expr size : value.shape)
    fewestElements *= static_cast<double>(std::max<int64_t>(size.range().lower, 0));
  if (fewestElements > kMostElements)
    fail(ErrorKind::Unsupported, "a tensor of ", value.shape,
         " is past the limit of 2^40 elements");
  if (!value.isGiven()) {
    value.onCpu = isOnCpu() || !value.isComputed();
    if (source_) {
      value.name = module().nodes[*source_].name;
      value.sources = {*source_};
    } else if (whole_) {
      value.name = whole_->name;
      value.sources = whole_->sources;
      value.keepsPrecision = whole_->keepsPrecision;
    }
  }
  return {graph_, graph_.add(std::move(value))};
}

Tensor Builder::named(const std::string &name, Tensor tensor) {
  graph_[tensor.id()].name = name;
  return tensor;
}

Tensor Builder::input(const std::string &name, DType dtype, const Shape &shape) {
  return named(name, add(shape, dtype, prim::Input()));
}

Tensor Builder::weight(const std::string &name, DType dtype, const Shape &shape, TensorData data) {
  return named(name, add(shape, dtype, prim::Weight{std::move(data)}));
}

Tensor Builder::state(const std::string &name, DType dtype, const Shape &shape, TensorData data) {
  return named(name, add(shape, dtype, prim::State{std::move(data)}));
}

Tensor Builder::map(const Shape &shape, DType dtype, const Body &element) {
  return add(shape, dtype, prim::Map{cast(element(variablesFor(shape)), dtype)});
}

Tensor Builder::reduce(Combine combine, const Shape &shape, DType dtype, const Shape &inner,
                       const InnerBody &term) {
  return add(
      shape, dtype,
      prim::Reduce{combine, inner, term(variablesFor(shape), variablesFor(inner, shape.size()))});
}

Tensor Builder::contract(const Shape &shape, DType dtype, const Shape &inner, const InnerBody &lhs,
                         const InnerBody &rhs, const Body &addend) {
  Index at = variablesFor(shape), along = variablesFor(inner, shape.size());
  Scalar left = lhs(at, along), right = rhs(at, along);
  requireFit(left.type() == right.type(), "a product of ", left.type(), " and ", right.type());
  Scalar start = addend ? cast(addend(at), left.type()) : Scalar::integer(0, left.type());
  if (isFloating(left.type()))
    return add(shape, dtype, prim::Contraction{inner, left, right, start});
  Tensor sum = reduce(Combine::Sum, shape, dtype, inner, [&](const Index &, const Index &) {
    return combined(Combine::Product, left, right);
  });
  if (!addend)
    return sum;
  return map(shape, dtype, [&](const Index &) {
    return combined(Combine::Sum, cast(sum(at), start.type()), start);
  });
}

Tensor Builder::scan(Combine combine, const Shape &shape, DType dtype, size_t axis,
                     const Body &term) {
  return add(shape, dtype,
             prim::Scan{combine, static_cast<unsigned>(axis), term(variablesFor(shape))});
}

Tensor Builder::sort(const Shape &shape, size_t axis, bool descending, const Body &key,
                     std::optional<Expr> kept) {
  Shape result = shape;
  result.at(axis) = kept.value_or(shape[axis]);
  return add(
      result, DType::I32,
      prim::Sort{static_cast<unsigned>(axis), shape[axis], descending, key(variablesFor(shape))});
}

Tensor Builder::scatter(Combine combine, const Shape &shape, DType dtype, const Body &initial,
                        const Shape &updates,
                        const std::function<Update(const Index &inner)> &update) {
  Scalar start = cast(initial(variablesFor(shape)), dtype);
  Update one = update(variablesFor(updates, shape.size()));
  requireFit(one.destination.size() == shape.size(), "a destination does not match ", shape);
  prim::Scatter scatter{combine, updates, start, cast(one.value, dtype), one.mask};
  for (Expr position : one.destination)
    scatter.destination.push_back(Scalar::of(position, DType::I64));
  return add(shape, dtype, std::move(scatter));
}

Expr Builder::read(Scalar value, Interval range) {
  std::string name = source_ ? module().nodes[*source_].name : "read";
  // One node may read both around a block and within it.
  while (!module().readNames.insert(name).second)
    name = concat(name, "_", graph_.values.size());
  if (value.type() == DType::Bool)
    range = {0, 1};
  // The symbol itself is unbounded, or its own guard would be simplified away.
  Expr symbol = isFloating(value.type()) ? Expr::realSymbol(name)
                                         : Expr::symbol(name, {}, SymbolOrigin::Data);
  add({}, value.type(), prim::Read{value, symbol});
  if (symbol.isReal())
    return symbol;
  guard(both(isAtMost(range.lower, symbol), isAtMost(symbol, range.upper)),
        "a value read from a tensor is outside its exported range");
  return max(min(symbol, range.upper), range.lower);
}

std::string Builder::inSource(const std::string &what) const {
  if (!source_)
    return whole_ ? concat("'", whole_->name, "': ", what) : what;
  const SourceNode &node = module().nodes[*source_];
  return concat("node '", node.name, "' (", node.op, "): ", what);
}

void Builder::guard(Expr condition, const std::string &what) {
  if (condition == 0)
    fail(ErrorKind::BadInput, inSource(what));
  if (provably(condition))
    return;
  for (const Guard &earlier : graph_.guards)
    if (earlier.condition == condition)
      return;
  graph_.guards.push_back({condition, inSource(what)});
}

Scalar Builder::check(Scalar value, Scalar ok, const std::string &what) const {
  return Scalar::check(value, ok, inSource(what));
}

Expr Builder::checkedIndex(Scalar position, Expr extent, bool negativeWraps) const {
  Scalar size = Scalar::of(extent, position.type());
  if (negativeWraps)
    position = select(isLess(position, 0), position + size, position);
  Scalar ok = isAtMost(0, position) & isLess(position, size);
  return indirectIndex(check(position, ok, "an index is out of range"), extent);
}

} // namespace pumice
