// Einstein summation.
#include "Common/Lowering.h"
#include "Common/Products.h"

#include <algorithm>
#include <map>

namespace pumice::ops {
namespace {

constexpr std::string_view kEllipsis = "...";

/// A letter is its own label. The axes under an ellipsis get negative ones, counted from the back.
Labels labelsOf(std::string term, size_t ellipsisRank) {
  size_t dots = term.find(kEllipsis);
  if (dots != std::string::npos)
    term.erase(dots, kEllipsis.size());
  Labels labels(term.begin(), term.end());
  for (size_t axis = 1; dots != std::string::npos && axis <= ellipsisRank; ++axis)
    labels.insert(labels.begin() + static_cast<ptrdiff_t>(dots), -static_cast<int64_t>(axis));
  return labels;
}

struct Equation {
  std::vector<Labelled> operands;
  Labels result;
};

Equation parseEquation(std::string text, const Tensors &tensors) {
  std::erase(text, ' ');
  size_t arrow = text.find("->");
  std::string inputs = text.substr(0, arrow) + ",";
  require(std::cmp_equal(std::ranges::count(inputs, ','), tensors.size()), "the equation '", text,
          "' does not have ", tensors.size(), " operands");
  Equation equation;
  std::map<int64_t, int> uses;
  size_t ellipsisRank = 0;
  for (const Tensor &tensor : tensors) {
    std::string term = inputs.substr(0, inputs.find(','));
    inputs.erase(0, term.size() + 1);
    size_t hidden = tensor.rank() - std::min(labelsOf(term, 0).size(), tensor.rank());
    Labels labels = labelsOf(term, hidden);
    require(labels.size() == tensor.rank(), "'", term, "' does not fit an operand of rank ",
            tensor.rank());
    ellipsisRank = std::max(ellipsisRank, hidden);
    for (int64_t label : labels)
      ++uses[label];
    equation.operands.push_back({tensor, labels});
  }
  if (arrow != std::string::npos)
    equation.result = labelsOf(text.substr(arrow + 2), ellipsisRank);
  else
    for (auto [label, count] : uses)
      if (label < 0 || count == 1)
        equation.result.push_back(label);
  return equation;
}

/// The labels of two operands that the result or one of the other operands still needs.
Labels neededLabels(const Labelled &lhs, const Labelled &rhs, const Equation &rest) {
  Labels needed;
  for (const Labelled *operand : {&lhs, &rhs})
    for (int64_t label : operand->labels) {
      auto isIn = [&](const Labels &labels) { return std::ranges::count(labels, label) > 0; };
      if (!isIn(needed) &&
          (isIn(rest.result) || std::ranges::any_of(rest.operands, isIn, &Labelled::labels)))
        needed.push_back(label);
    }
  return needed;
}

/// A permutation, a diagonal or a sum, with nothing to multiply.
Tensor sumOfOne(Builder &b, const Labelled &operand, const Labels &result) {
  Labels order = result;
  Ints summed;
  for (int64_t label : operand.labels)
    if (std::ranges::count(order, label) == 0) {
      summed.push_back(std::ssize(order));
      order.push_back(label);
    }
  auto positionIn = [](const Labels &labels, int64_t label) {
    return static_cast<size_t>(std::ranges::find(labels, label) - labels.begin());
  };
  Shape shape;
  for (int64_t label : order)
    shape.push_back(operand.tensor.size(positionIn(operand.labels, label)));
  Tensor arranged = view(b, operand.tensor, shape, [&](const Index &at) {
    Index source;
    for (int64_t label : operand.labels) {
      sameSize(b, operand.tensor.size(source.size()), shape[positionIn(order, label)]);
      source.push_back(at[positionIn(order, label)]);
    }
    return source;
  });
  return summed.empty() ? arranged : sumOver(b, arranged, summed, false, {});
}

/// Contracts from left to right, or in the order of `path`: pairs of positions among the operands
/// that remain, to whose end each product goes.
Tensor solve(Builder &b, Equation equation, DType dtype, const Ints &path) {
  std::vector<Labelled> &operands = equation.operands;
  if (operands.size() == 1)
    return sumOfOne(b, operands[0], equation.result);
  bool followsPath = path.size() == 2 * (operands.size() - 1);
  for (size_t step = 0; operands.size() > 1; step += 2) {
    auto [first, second] =
        followsPath ? std::pair(path[step], path[step + 1]) : std::pair<int64_t, int64_t>(0, 1);
    require(first != second, "path pairs an operand with itself");
    Labelled lhs = operands.at(std::min(first, second));
    Labelled rhs = operands.at(std::max(first, second));
    operands.erase(operands.begin() + std::max(first, second));
    operands.erase(operands.begin() + std::min(first, second));
    Labels labels = operands.empty() ? equation.result : neededLabels(lhs, rhs, equation);
    operands.insert(followsPath ? operands.end() : operands.begin(),
                    {contractLabels(b, lhs, rhs, labels, dtype), labels});
  }
  return operands[0].tensor;
}
const Op kEinsum("einsum(str equation, Tensor[] tensors, *, int[]? path=None) -> Tensor",
                 kIsProduct, {},
                 [](Builder &b, const std::string &text, const Tensors &tensors, const Ints &path) {
                   return solve(b, parseEquation(text, tensors),
                                resultType({tensors.begin(), tensors.end()}), path);
                 });

/// What `bilinear` decomposes to. Each operand lacks the axes that its list names.
Tensor trilinear(Builder &b, const Tensor &first, const Tensor &second, const Tensor &third,
                 const Ints &firstLacks, const Ints &secondLacks, const Ints &thirdLacks,
                 const Ints &summed) {
  size_t rank = first.rank() + firstLacks.size();
  auto without = [&](const Ints &axes) {
    Labels labels = firstAxes(rank);
    for (int64_t axis : axes)
      std::erase(labels, static_cast<int64_t>(wrapAxis(axis, rank)));
    return labels;
  };
  Equation equation{
      {{first, without(firstLacks)}, {second, without(secondLacks)}, {third, without(thirdLacks)}},
      without(summed)};
  Labels unseen = firstAxes(rank);
  for (const Labelled &operand : equation.operands) {
    require(operand.labels.size() == operand.tensor.rank(),
            "its operands differ in rank once expanded");
    for (int64_t label : operand.labels)
      std::erase(unseen, label);
  }
  require(unseen.empty(), "all three operands lack an axis");
  return solve(b, equation, first.dtype(), {});
}
const Op kTrilinear("_trilinear(Tensor i1, Tensor i2, Tensor i3, int[] expand1, int[] expand2, "
                    "int[] expand3, int[] sumdim, int unroll_dim=1) -> Tensor",
                    {dtypes("i1", kNumbers)}, trilinear);

} // namespace
} // namespace pumice::ops
