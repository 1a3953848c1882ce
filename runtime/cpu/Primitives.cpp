#include "Primitives.h"

#include "Functions.h"

#include <algorithm>
#include <limits>
#include <numeric>

namespace pumice::cpu {
namespace {

using fb::CpuCombine;

/// Terms are combined as i64 or f64, so a long sum needs no tree to stay accurate.
template <class Visit> void withWideType(DType type, Visit visit) {
  if (isFloat(type))
    visit(double{}, DType::F64);
  else
    visit(int64_t{}, DType::I64);
}

template <class T, class Visit> void withCombiner(CpuCombine combine, Visit visit) {
  switch (combine) {
  case CpuCombine::Sum:
    return visit([](T a, T b) { return sum(a, b); });
  case CpuCombine::Product:
    return visit([](T a, T b) { return product(a, b); });
  case CpuCombine::Max:
    return visit([](T a, T b) { return larger(a, b); });
  default:
    return visit([](T a, T b) { return smaller(a, b); });
  }
}

template <class Wide> Wide identityFor(CpuCombine combine, DType type) {
  if (combine == CpuCombine::Sum || combine == CpuCombine::Product)
    return combine == CpuCombine::Sum ? 0 : 1;
  Wide identity{};
  withLaneType(type, [&]<class T>(T) {
    using Limits = std::numeric_limits<std::conditional_t<std::is_same_v<T, Flag>, bool, T>>;
    T highest = Limits::has_infinity ? Limits::infinity() : Limits::max();
    T lowest = Limits::has_infinity ? -highest : Limits::min();
    identity = static_cast<Wide>(combine == CpuCombine::Max ? lowest : highest);
  });
  return identity;
}

/// Calls `visit(first position, stride, length)` for each line along the kernel's axis.
template <class Visit> void forEachLine(const Invocation &invocation, Visit visit) {
  int64_t stride = invocation.outerStrides()[invocation.kernel.axis()];
  int64_t length = invocation.space[invocation.kernel.axis()].size;
  int64_t count = pointCount(invocation.outerSpace());
  for (int64_t slab = 0; slab < count; slab += stride * length)
    for (int64_t first = slab; first < slab + stride; ++first)
      visit(first, stride, length);
}

void combineIntoElement(CpuCombine combine, const void *update, Result element) {
  DType type = computeTypeOf(element.dtype);
  alignas(int64_t) std::array<std::byte, sizeof(int64_t)> value{};
  if (combine != CpuCombine::Replace) {
    constexpr std::array kFunctions = {CpuOp::Add, CpuOp::Mul, CpuOp::Max, CpuOp::Min};
    int64_t position = 0;
    gatherLanes({element.dtype, element.bytes}, &position, 1, value.data());
    applyFunction(kFunctions[static_cast<size_t>(combine)], type,
                  {{value.data(), update}, value.data(), 1});
    update = value.data();
  }
  castLanes(type, update, element.dtype, element.bytes.data(), 1);
}

template <class T>
void reduceBlock(const Invocation &invocation, const Space &block, BodyEvaluator &term, DType wide,
                 std::vector<T> &totals) {
  Strides strides = invocation.outerStrides();
  std::vector<T> terms(kMaxLanes);
  forEachBox(block, term.bestOrder(block), [&](const Box &box) {
    term.evaluate(box);
    convertLanes(term.type(), term.lanes(box), wide, terms.data(), box.lanes);
    Affine position = Affine::position(box, invocation.space, strides);
    int64_t length = box.sizes.back();
    int64_t step = position.steps.back();
    withCombiner<T>(invocation.kernel.combine(), [&](auto combiner) {
      forEachRun(box, position, [&](int64_t first, int64_t lane) {
        const T *run = terms.data() + lane;
        if (step == 0)
          totals[first] = std::accumulate(run, run + length, totals[first], combiner);
        else
          for (int64_t i = 0; i < length; ++i)
            totals[first + i * step] = combiner(totals[first + i * step], run[i]);
      });
    });
  });
}

} // namespace

void runMap(Invocation &invocation) { invocation.fill(0, invocation.result); }

void runReduce(Invocation &invocation) {
  // A helper cannot be stopped within a block, so longer sums are left to the calling thread.
  constexpr int64_t kMostSharedTerms = int64_t{1} << 20;
  // Neighbouring results may share cache lines of their terms.
  constexpr int64_t kFewestResults = 16;
  DType type = invocation.bodies[0].type();
  CpuCombine combine = invocation.kernel.combine();
  int64_t terms = pointCount(along(invocation.space, ~invocation.outerAxes));
  Blocks blocks(invocation.space);
  if (terms > 0 && terms <= kMostSharedTerms)
    blocks.cut(invocation.outerAxes, std::max(kBlockPoints / terms, kFewestResults));
  withWideType(type, [&]<class T>(T, DType wide) {
    std::vector<T> totals(pointCount(invocation.outerSpace()), identityFor<T>(combine, type));
    invocation.share(blocks, workersFor(static_cast<double>(pointCount(invocation.space))),
                     [&](const Space &block, std::vector<BodyEvaluator> &bodies, size_t) {
                       reduceBlock(invocation, block, bodies[0], wide, totals);
                     });
    invocation.finish(totals, wide);
  });
}

void runScan(Invocation &invocation) {
  withWideType(invocation.bodies[0].type(), [&]<class T>(T, DType wide) {
    std::vector<T> terms = invocation.tabulate<T>(0, wide);
    withCombiner<T>(invocation.kernel.combine(), [&](auto combiner) {
      forEachLine(invocation, [&](int64_t first, int64_t stride, int64_t length) {
        for (int64_t at = first + stride; at < first + length * stride; at += stride)
          terms[at] = combiner(terms[at - stride], terms[at]);
      });
    });
    invocation.finish(terms, wide);
  });
}

void runSort(Invocation &invocation) {
  bool descending = invocation.kernel.descending();
  withWideType(invocation.bodies[0].type(), [&]<class T>(T, DType wide) {
    std::vector<T> keys = invocation.tabulate<T>(0, wide);
    std::vector<int32_t> positions(keys.size());
    std::vector<int32_t> line;
    forEachLine(invocation, [&](int64_t first, int64_t stride, int64_t length) {
      line.resize(length);
      std::iota(line.begin(), line.end(), 0);
      std::stable_sort(line.begin(), line.end(), [&](int32_t i, int32_t j) {
        T before = keys[first + (descending ? j : i) * stride];
        T after = keys[first + (descending ? i : j) * stride];
        return before < after || (std::isnan(after) && !std::isnan(before));
      });
      for (int64_t i = 0; i < length; ++i)
        positions[first + i * stride] = line[i];
    });
    invocation.finish(positions, DType::I32);
  });
}

void runScatter(Invocation &invocation) {
  runMap(invocation);
  BodyEvaluator &body = invocation.bodies[1];
  Result result = invocation.result;
  int64_t size = sizeOf(result.dtype);
  int64_t count = std::ssize(result.bytes) / size;
  forEachBox(along(invocation.space, ~invocation.outerAxes), Order::RowMajor, [&](const Box &box) {
    body.evaluate(box);
    const auto *updates = static_cast<const std::byte *>(body.lanes(box, 0));
    const auto *mask = static_cast<const Flag *>(body.lanes(box, 1));
    const auto *positions = static_cast<const int64_t *>(body.lanes(box, 2));
    for (int64_t i = 0; i < box.lanes; ++i)
      if (mask[i] != 0 && positions[i] >= 0 && positions[i] < count)
        combineIntoElement(invocation.kernel.combine(), updates + i * sizeOf(body.type()),
                           {result.dtype, result.bytes.subspan(positions[i] * size, size)});
  });
}

} // namespace pumice::cpu
