// Non-maximum suppression. A box survives unless a surviving box with a higher score overlaps it.
// That rule has one solution, which applying it to all boxes at once reaches in a few passes.
#include "Common/FullPrecision.h"
#include "Common/Iterate.h"
#include "Indexing/Positions.h"

#include <cmath>

namespace pumice::ops {
namespace {

/// Boxes are settled so many at a time, so that memory does not grow with their number squared.
constexpr int64_t kBoxesAtOnce = 2048;
constexpr int64_t kBoxesPerWord = 32;
constexpr int kPassesBetweenTests = 4;

Scalar overlapsMoreThan(const Tensor &boxes, Expr first, Expr second, Number threshold) {
  auto area = [&](Expr box) {
    return (boxes({box, 2}) - boxes({box, 0})) * (boxes({box, 3}) - boxes({box, 1}));
  };
  auto shared = [&](int axis) {
    return max(min(boxes({first, axis + 2}), boxes({second, axis + 2})) -
                   max(boxes({first, axis}), boxes({second, axis})),
               0);
  };
  // torchvision compares in double precision, so a float that was rounded up is above it.
  if (std::optional<double> known = threshold.constant(); known && boxes.dtype() != DType::F64) {
    auto single = static_cast<float>(*known);
    threshold = {Expr::real(single > *known ? std::nextafter(single, -INFINITY) : single)};
  }
  Scalar intersection = shared(0) * shared(1);
  return isLess(threshold.as(boxes.dtype()),
                intersection / (area(first) + area(second) - intersection));
}

/// Words of i32 along a new last axis, with a bit for each of `count` boxes.
Tensor packBoxBits(Builder &b, const Shape &rows, Expr count,
                   const std::function<Scalar(const Index &at, Expr box)> &isSet) {
  return b.reduce(Combine::Sum, joined(rows, {ceilDiv(count, kBoxesPerWord)}), DType::I32,
                  {kBoxesPerWord}, [&](const Index &at, const Index &bit) {
                    Expr box = at.back() * kBoxesPerWord + bit[0];
                    return select(holds(isLess(box, count)) & isSet(at, box),
                                  1 << Scalar::of(bit[0], DType::I32), 0);
                  });
}

/// The bits of the `candidates` that survive each other. `rivals` has the bits of the earlier
/// boxes that overlap each one.
Tensor settleCandidates(Builder &b, const Tensor &candidates, const Tensor &rivals) {
  enum : uint8_t { Latest, Previous, Candidates, Rivals };
  Expr count = candidates.size(0);
  auto changed = [](Builder &here, const Tensors &state, Expr) {
    return Reduction(state[Latest].shape(), {}, false)
        .apply(here, Combine::Max, DType::Bool, [&](const Index &at) {
          return ~isEqual(state[Latest](at), state[Previous](at));
        })({});
  };
  auto applyRule = [&](Builder &here, const Tensors &state, Expr) {
    Tensor latest = state[Latest], previous = latest;
    for (int pass = 0; pass < kPassesBetweenTests; ++pass) {
      previous = latest;
      Tensor beaten =
          here.reduce(Combine::Max, {count}, DType::Bool, previous.shape(),
                      [&](const Index &at, const Index &word) {
                        return ~isEqual(state[Rivals]({at[0], word[0]}) & previous(word), 0);
                      });
      latest = packBoxBits(here, {}, count, [&](const Index &, Expr box) {
        return state[Candidates]({box}) & ~beaten({box});
      });
    }
    return Tensors{latest, previous};
  };
  Tensor all =
      packBoxBits(b, {}, count, [&](const Index &, Expr box) { return candidates({box}); });
  // Each pass settles at least one more box.
  return iterateWhile(b, kBoxesAtOnce, {all, full(b, all.shape(), DType::I32, {})},
                      {candidates, rivals}, changed, applyRule)[Latest];
}

Tensor suppressOverlaps(Builder &b, const Tensor &given, const Tensor &scores, Number threshold) {
  FullPrecision precise(b);
  b.guard(isEqual(given.size(1), 4), "a box must have 4 coordinates");
  Expr count = sameSize(b, given.size(0), scores.size(0));
  Expr length = min(count, kBoxesAtOnce);
  bool isOneBlock = provably(isAtMost(count, kBoxesAtOnce));

  auto settleBlock = [&](Builder &here, const Tensors &state, Expr block) {
    const Tensor &kept = state[0];
    const Tensor &boxes = state[1];
    Expr start = block * kBoxesAtOnce;
    Tensor beaten = here.reduce(
        Combine::Max, {length}, DType::Bool,
        {isOneBlock ? 0 : max(count - 1, 0) - mod(max(count - 1, 0), kBoxesAtOnce)},
        [&](const Index &at, const Index &earlier) {
          return kept(earlier) & overlapsMoreThan(boxes, earlier[0], start + at[0], threshold);
        });
    Tensor candidates = here.map({length}, DType::Bool, [&](const Index &at) {
      return holds(isLess(start + at[0], count)) & ~beaten(at);
    });
    Tensor rivals = packBoxBits(here, {length}, length, [&](const Index &at, Expr box) {
      return holds(isLess(box, at[0])) &
             overlapsMoreThan(boxes, start + box, start + at[0], threshold);
    });
    Tensor words = settleCandidates(here, candidates, rivals);
    return Tensors{here.map({count}, DType::Bool, [&](const Index &at) {
      Scalar word = words.loadOrZero(
          {floorDiv(at[0], kBoxesPerWord) - block * (kBoxesAtOnce / kBoxesPerWord)});
      return kept(at) |
             cast((word >> Scalar::of(mod(at[0], kBoxesPerWord), DType::I32)) & 1, DType::Bool);
    })};
  };
  Tensor order = b.sort({count}, 0, true, scores);
  Tensor kept =
      iterate(b, isOneBlock ? 1 : ceilDiv(count, kBoxesAtOnce), {full(b, {count}, DType::Bool, {})},
              {pickAlong(b, given, 0, order)}, settleBlock, /*mostUnrolled=*/1)[0];
  return convert(b, pickAlong(b, order, 0, nonzeroPositions(b, kept)), DType::I64);
}
const Op
    kSuppressOverlaps("torchvision::nms(Tensor dets, Tensor scores, float iou_threshold) -> Tensor",
                      {dtypes("dets", kFloats), ranks("dets", 2, 2), ranks("scores", 1, 1)},
                      suppressOverlaps);

} // namespace
} // namespace pumice::ops
