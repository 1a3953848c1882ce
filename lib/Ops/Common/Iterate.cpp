#include "Common/Iterate.h"

#include "Common/Constants.h"
#include "Common/ControlFlow.h"
#include "Common/Lowering.h"

namespace pumice::ops {
namespace {

Tensors followedBy(Tensors first, const Tensors &rest) {
  first.insert(first.end(), rest.begin(), rest.end());
  return first;
}

/// Each round has a graph of its own, so that memory does not grow with their number.
Tensors runRoundsNow(Builder &b, int64_t mostRounds, Tensors carried, Tensors fixed,
                     const Unfinished &unfinished, const Round &round) {
  std::unique_ptr<Graph> last;
  for (int64_t number = 0; number < mostRounds; ++number) {
    auto graph = std::make_unique<Graph>();
    Builder here(*graph);
    carried = storedAsWeights(here, last ? *last : b.graph(), carried);
    fixed = storedAsWeights(here, last ? *last : b.graph(), fixed);
    last = std::move(graph);
    Tensors state = followedBy(carried, fixed);
    if (unfinished && knownTruth(here, unfinished(here, state, number)) == false)
      break;
    carried = round(here, state, number);
  }
  return last ? storedAsWeights(b, *last, carried) : carried;
}

/// The last parameter of a loop's block is the number of the round.
Tensors stateWithin(Block &block, Tensors parameters, const Tensors &fixed) {
  parameters.pop_back();
  for (const Tensor &tensor : fixed)
    parameters.push_back(block.capture(tensor));
  return parameters;
}

} // namespace

Tensors iterate(Builder &b, Expr count, Tensors carried, const Tensors &fixed, const Round &round,
                int64_t mostUnrolled) {
  std::optional<int64_t> known = count.constant();
  if (known && *known <= mostUnrolled) {
    for (int64_t number = 0; number < *known; ++number)
      carried = round(b, followedBy(carried, fixed), number);
    return carried;
  }
  if (known && areConstant(b.graph(), followedBy(carried, fixed)))
    return runRoundsNow(b, *known, carried, fixed, {}, round);
  Tensor numbers =
      b.map({count}, DType::I32, [](const Index &at) { return Scalar::of(at[0], DType::I32); });
  return buildRepeat(b, carried, {numbers}, 0, [&](Block &block, const Tensors &parameters) {
    return round(block.builder(), stateWithin(block, parameters, fixed),
                 indirectIndex(parameters.back()({}), count));
  });
}

Tensors iterateWhile(Builder &b, int64_t mostRounds, Tensors carried, const Tensors &fixed,
                     const Unfinished &unfinished, const Round &round) {
  if (areConstant(b.graph(), followedBy(carried, fixed)))
    return runRoundsNow(b, mostRounds, carried, fixed, unfinished, round);
  auto test = [&](Block &block, const Tensors &parameters) {
    Scalar number = parameters.back()({});
    Scalar goesOn = unfinished(block.builder(), stateWithin(block, parameters, fixed),
                               indirectIndex(number, mostRounds));
    return block.builder().read(goesOn & isLess(number, mostRounds));
  };
  auto body = [&](Block &block, const Tensors &parameters) {
    Scalar number = parameters.back()({});
    Tensors next = round(block.builder(), stateWithin(block, parameters, fixed),
                         indirectIndex(number, mostRounds));
    next.push_back(block.builder().map({}, DType::I32, [&](const Index &) { return number + 1; }));
    return next;
  };
  carried.push_back(full(b, {}, DType::I32, {}));
  carried = buildWhile(b, carried, test, body);
  carried.pop_back();
  return carried;
}

} // namespace pumice::ops
