#include "Primitives.h"

#include <algorithm>

namespace pumice::cpu {
namespace {

/// Only the calling thread may be asked whether to stop.
class WithoutCheckpoints final : public Expressions {
public:
  explicit WithoutCheckpoints(const Expressions &values) : values_(values) {}
  std::optional<int64_t> valueOf(uint32_t expression) const override {
    return values_.valueOf(expression);
  }

private:
  const Expressions &values_;
};

} // namespace

int64_t Invocation::positionOf(const Space &block) const {
  int64_t position = 0;
  for (size_t axis = 0; axis < space.size() && cpu::holds(outerAxes, axis); ++axis)
    position = position * space[axis].size + block[axis].begin - space[axis].begin;
  return position;
}

void Invocation::share(const Blocks &blocks, size_t workers, const BlockWork &work) {
  WithoutCheckpoints values(expressions);
  std::vector<std::vector<BodyEvaluator>> helpers(workers - 1);
  forEachTask(blocks.count(), workers, [&](int64_t number, size_t worker) {
    std::vector<BodyEvaluator> &own = worker == 0 ? bodies : helpers[worker - 1];
    if (own.empty())
      for (const fb::CpuBody *body : *kernel.bodies())
        own.emplace_back(*body, operands, values);
    work(blocks[number], own, worker);
  });
}

void Invocation::fill(size_t body, Result destination) {
  Space whole = outerSpace();
  Strides strides = outerStrides();
  int64_t points = pointCount(whole);
  if (points <= kBlockPoints)
    return bodies[body].fill(whole, strides, destination);
  // A transposed load needs several rows to use whole cache lines.
  constexpr int64_t kFewestRows = 16;
  int64_t row = whole[kernel.shape()->size() - 1].size;
  int64_t capacity = kBlockPoints * std::clamp<int64_t>(kFewestRows * row / kBlockPoints, 1, 16);
  share(Blocks(whole).cut(outerAxes, capacity), workersFor(static_cast<double>(points)),
        [&](const Space &block, std::vector<BodyEvaluator> &own, size_t) {
          auto bytes = destination.bytes.subspan(positionOf(block) * sizeOf(destination.dtype));
          own[body].fill(block, strides, {destination.dtype, bytes});
        });
}

} // namespace pumice::cpu
