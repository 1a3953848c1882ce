// What the schedules of attention have in common.
#pragma once

#include "Family.h"

namespace pumice::schedule {

struct AttentionSizes {
  /// Guessed.
  int64_t keys;
  int64_t depth;
  int64_t features;

  explicit AttentionSizes(const Work &work)
      : keys(std::max<int64_t>(typicalValue(work.kernel.get<prim::Attention>().keys), 1)),
        depth(work.kernel.get<prim::Attention>().depth.constant().value_or(0)),
        features(work.kernel.columns.variables[0]->operands[0].constant().value_or(0)) {}
};

/// Whether it has a query or two, if only for each of the heads that share a part of the keys.
inline bool hasFewQueries(const Work &work) {
  const std::vector<Store> &stores = work.kernel.stores;
  return work.rows <= kMostVectorRows ||
         (!stores.empty() && stores.back().value == Scalar::partial(kTotalWeight, DType::F32));
}

inline int64_t mostKeyBlocks(const Work &work, int64_t keys) {
  return mostSteps(work.kernel.get<prim::Attention>().keys, keys);
}

inline Expr queryTilesIn(const Positions &positions, int64_t queries) {
  return positions.batch * ceilDiv(positions.rows, queries) * min(positions.columns, 1);
}

/// For a workgroup that takes `queries` by `keys` at a time. `perScore` are its operations for each
/// score besides the two products, and `waits` its barriers for each block of keys.
inline double costOfBlocks(const Work &work, const Needs &needs, int64_t queries, int64_t keys,
                           const ProductRates &rates, double perScore, double waits) {
  AttentionSizes sizes(work);
  double scores = real(queries * keys), width = real(sizes.depth + sizes.features);
  double blocks = real(groupsOf(sizes.keys, keys));
  double turns = std::ceil(real(work.batch * groupsOf(work.rows, queries)) / work.units());
  double block = scores * width / rates.products + scores * perScore / work.rates().lanes +
                 real(keys) * width * (work.fragment ? 2 : 4) / rates.fetch;
  double alone = blocks * std::hypot(rates.slabLatency + waits * rates.barrier,
                                     block * 256 / real(needs.invocations)) +
                 rates.start;
  return std::hypot(turns * blocks * block, std::ceil(turns / work.resident(needs)) * alone);
}

} // namespace pumice::schedule
