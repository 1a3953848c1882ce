#include "pumice/IR/Axes.h"

#include "pumice/Support/Error.h"

namespace pumice {

Index replaced(Index index, size_t axis, Expr value) {
  index.at(axis) = value;
  return index;
}

Index inserted(Index index, size_t axis, Expr value) {
  Index back = axesFrom(index, axis);
  index.resize(axis);
  index.push_back(value);
  return joined(std::move(index), back);
}

Index erased(Index index, size_t axis) {
  Index back = axesFrom(index, axis + 1);
  index.resize(axis);
  return joined(std::move(index), back);
}

Index axesOf(const Index &index, size_t first, size_t last) {
  if (first > last || last > index.size())
    fail(ErrorKind::Unsupported, "an operand of rank ", index.size(), " has too few dimensions");
  return {index.begin() + static_cast<ptrdiff_t>(first),
          index.begin() + static_cast<ptrdiff_t>(last)};
}

Index axesFrom(const Index &index, size_t first) { return axesOf(index, first, index.size()); }

Index joined(Index front, const Index &back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

} // namespace pumice
