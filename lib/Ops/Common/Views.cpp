#include "Common/Lowering.h"
#include "pumice/Symbolic/Analysis.h"

#include <algorithm>

namespace pumice::ops {
namespace {

/// The least numbers of leading axes of `from` and of `to` that hold equally many elements.
std::optional<std::pair<size_t, size_t>> leadingGroup(const Shape &from, const Shape &to) {
  for (size_t total = 1; total <= from.size() + to.size(); ++total)
    for (size_t taken = total - std::min(total, to.size()); taken <= std::min(total, from.size());
         ++taken)
      if (product(std::span(from).first(taken)) == product(std::span(to).first(total - taken)))
        return std::pair(taken, total - taken);
  return std::nullopt;
}

/// Divides and takes remainders only within groups of axes that hold equally many elements.
Index reshapedIndex(const Index &at, const Shape &from, const Shape &to) {
  if (from.empty() || to.empty())
    return Index(from.size(), 0);
  if (auto group = leadingGroup(from, to)) {
    auto [taken, given] = *group;
    Expr position = linearize(axesOf(at, 0, given), axesOf(to, 0, given));
    return joined(taken == 0 ? Index() : delinearize(position, axesOf(from, 0, taken)),
                  reshapedIndex(axesFrom(at, given), axesFrom(from, taken), axesFrom(to, given)));
  }
  if (from.back() != to.back())
    return delinearize(linearize(at, to), from);
  size_t last = to.size() - 1;
  return joined(reshapedIndex(erased(at, last), erased(from, from.size() - 1), erased(to, last)),
                {at.back()});
}

Tensor strided(Builder &b, const Tensor &self, size_t axis, SliceRange range) {
  return view(b, self, replaced(self.shape(), axis, range.length), [&](const Index &at) {
    return replaced(at, axis, range.start + at[axis] * range.step);
  });
}

} // namespace

Tensor view(Builder &b, const Tensor &self, const Shape &shape,
            const std::function<Index(const Index &at)> &source) {
  if (shape == self.shape())
    if (Index at = variablesFor(shape); source(at) == at)
      return self;
  return b.map(shape, self.dtype(), [&](const Index &at) { return self(source(at)); });
}

Shape inferSizes(Builder &b, Shape sizes, Expr numel) {
  if (auto open = std::ranges::find(sizes, Expr(-1)); open != sizes.end()) {
    *open = 1;
    Expr known = product(sizes);
    b.guard(isLess(0, known), "a size of -1 is ambiguous beside a size of 0");
    *open = divideExactly(numel, known).value_or(floorDiv(numel, max(known, 1)));
  }
  for (Expr size : sizes)
    b.guard(isAtMost(0, size), "a size must not be negative");
  b.guard(isEqual(product(sizes), numel),
          concat("the shape ", sizes, " must hold ", numel, " elements"));
  return sizes;
}

Tensor reshape(Builder &b, const Tensor &self, const Shape &sizes) {
  Shape shape = inferSizes(b, sizes, self.numel());
  if (shape == self.shape())
    return self;
  if (self.numel() == Expr(0))
    return full(b, shape, self.dtype(), {});
  return view(b, self, shape,
              [&](const Index &at) { return reshapedIndex(at, self.shape(), shape); });
}

Tensor flatten(Builder &b, const Tensor &self) { return reshape(b, self, {self.numel()}); }

Tensor permute(Builder &b, const Tensor &self, const Ints &dims) {
  require(dims.size() == self.rank() &&
              axisMask(dims, self.rank()) == std::vector(dims.size(), true),
          "[", join(dims), "] is not a permutation of ", self.rank(), " dimensions");
  Shape shape;
  for (int64_t dim : dims)
    shape.push_back(self.size(wrapAxis(dim, self.rank())));
  return view(b, self, shape, [&](const Index &at) {
    Index source(at.size());
    for (size_t axis = 0; axis < at.size(); ++axis)
      source[wrapAxis(dims[axis], self.rank())] = at[axis];
    return source;
  });
}

Tensor transpose(Builder &b, const Tensor &self, int64_t first, int64_t second) {
  if (self.rank() == 0)
    return self;
  Ints dims = firstAxes(self.rank());
  std::swap(dims[wrapAxis(first, self.rank())], dims[wrapAxis(second, self.rank())]);
  return permute(b, self, dims);
}

Tensor unsqueeze(Builder &b, const Tensor &self, int64_t dim) {
  size_t axis = wrapAxis(dim, self.rank() + 1);
  return view(b, self, inserted(self.shape(), axis, 1),
              [&](const Index &at) { return erased(at, axis); });
}

Tensors atLeast(Builder &b, Tensors tensors, size_t rank) {
  for (Tensor &tensor : tensors)
    while (tensor.rank() < rank)
      tensor = unsqueeze(b, tensor, tensor.rank() == 2 ? 2 : 0);
  return tensors;
}

Tensor expand(Builder &b, const Tensor &self, const Shape &sizes) {
  require(sizes.size() >= self.rank(), "rank ", self.rank(), " cannot expand to ", sizes);
  Shape shape = sizes;
  size_t added = sizes.size() - self.rank();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (axis >= added && shape[axis] == Expr(-1))
      shape[axis] = self.size(axis - added);
    b.guard(isAtMost(0, shape[axis]), "a size must not be negative");
  }
  guardBroadcast(b, self.shape(), shape);
  return view(b, self, shape,
              [&](const Index &at) { return broadcastIndex(at, self.shape(), shape); });
}

Tensor narrow(Builder &b, const Tensor &self, int64_t dim, Expr start, Expr length) {
  size_t axis = wrapAxis(dim, self.rank());
  Expr first = wrapPosition(start, self.size(axis));
  b.guard(both(both(isAtMost(0, first), isAtMost(0, length)),
               isAtMost(first + length, self.size(axis))),
          concat(length, " elements from ", start, " must lie within ", self.size(axis)));
  return strided(b, self, axis, {first, length, 1});
}

SliceRange sliceRange(Builder &b, Expr extent, std::optional<Expr> start, std::optional<Expr> end,
                      Expr step) {
  b.guard(isLess(0, step), "the step of a slice must be positive");
  auto clamped = [&](Expr bound) {
    // An open end is written as the largest integer, which arithmetic on it would overflow.
    constexpr int64_t kBeyondAnySize = int64_t{1} << 62;
    if (std::optional<int64_t> number = bound.constant();
        number && (*number >= kBeyondAnySize || *number <= -kBeyondAnySize))
      return *number < 0 ? Expr(0) : extent;
    return select(isLess(bound, 0), max(bound + extent, 0), min(bound, extent));
  };
  Expr first = clamped(start.value_or(0));
  Expr span = max(clamped(end.value_or(extent)) - first, 0);
  return {first, ceilDiv(span, step), step};
}

Tensor slice(Builder &b, const Tensor &self, int64_t dim, std::optional<Expr> start,
             std::optional<Expr> end, Expr step) {
  size_t axis = wrapAxis(dim, self.rank());
  return strided(b, self, axis, sliceRange(b, self.size(axis), start, end, step));
}

Expr checkedPosition(Builder &b, Expr position, Expr extent) {
  Expr wrapped = wrapPosition(position, extent);
  b.guard(isWithin(wrapped, extent),
          concat("the index ", position, " must lie within the size ", extent));
  return wrapped;
}

Tensor selectAt(Builder &b, const Tensor &self, int64_t dim, Expr position) {
  size_t axis = wrapAxis(dim, self.rank());
  Expr wrapped = checkedPosition(b, position, self.size(axis));
  return view(b, self, erased(self.shape(), axis),
              [&](const Index &at) { return inserted(at, axis, wrapped); });
}

Tensor cat(Builder &b, const Tensors &parts, int64_t dim) {
  require(!parts.empty(), "there is no tensor to join");
  DType dtype = resultType({parts.begin(), parts.end()});
  // PyTorch skips a tensor of shape [0], whatever the rank of the others.
  Tensors kept = parts;
  std::erase_if(kept, [](const Tensor &part) { return part.shape() == Shape{0}; });
  if (kept.empty())
    return convert(b, parts[0], dtype);

  size_t axis = wrapAxis(dim, kept[0].rank());
  Shape shape = replaced(kept[0].shape(), axis, 0);
  for (const Tensor &part : kept) {
    require(part.rank() == shape.size(), "the ranks ", part.rank(), " and ", shape.size(),
            " must be equal");
    for (size_t other = 0; other < shape.size(); ++other)
      shape[other] = other == axis ? shape[other] + part.size(other)
                                   : sameSize(b, shape[other], part.size(other));
  }
  std::erase_if(kept, [&](const Tensor &part) { return part.size(axis) == Expr(0); });
  if (kept.size() < 2)
    return kept.empty() ? full(b, shape, dtype, {}) : convert(b, kept[0], dtype);

  // Each element chooses among all parts, so many are joined a few at a time.
  constexpr size_t kMostJoined = 12;
  if (kept.size() > kMostJoined) {
    Tensors groups;
    for (size_t first = 0; first < kept.size(); first += kMostJoined) {
      Tensors group;
      for (size_t part = first; part < std::min(first + kMostJoined, kept.size()); ++part)
        group.push_back(convert(b, kept[part], dtype));
      groups.push_back(cat(b, group, static_cast<int64_t>(axis)));
    }
    return cat(b, groups, static_cast<int64_t>(axis));
  }

  return b.map(shape, dtype, [&](const Index &at) {
    auto elementOf = [&](const Tensor &part, Expr start) {
      return cast(part(replaced(at, axis, at[axis] - start)), computeType(dtype));
    };
    Scalar element = elementOf(kept[0], 0);
    Expr start = 0;
    for (size_t next = 1; next < kept.size(); ++next) {
      start += kept[next - 1].size(axis);
      element = select(holds(isLess(at[axis], start)), element, elementOf(kept[next], start));
    }
    return element;
  });
}

Tensor stack(Builder &b, const Tensors &parts, int64_t dim) {
  Tensors raised;
  for (const Tensor &part : parts)
    raised.push_back(unsqueeze(b, part, dim));
  return cat(b, raised, dim);
}

std::vector<std::string> withCopies(std::initializer_list<std::string_view> views,
                                    std::initializer_list<std::string_view> others) {
  std::vector<std::string> schemas;
  for (std::string_view schema : views) {
    schemas.emplace_back(schema);
    schemas.push_back(std::string(schema).insert(schema.find_first_of(".("), "_copy"));
  }
  schemas.insert(schemas.end(), others.begin(), others.end());
  return schemas;
}

} // namespace pumice::ops
