// A long scan takes blocks side by side, scans their totals, and adds those back.
#include "Families.h"

#include <cmath>

namespace pumice::algorithms {
namespace {

/// A workgroup scans so many terms at a time, which takes about as long as this many loads.
constexpr double kStretch = 512;
constexpr double kWaitsPerStretch = 3;

Tensor scanInBlocks(Builder &b, const Value &whole, int64_t length) {
  const auto &scan = whole.get<prim::Scan>();
  size_t axis = scan.axis;
  DType type = scan.term.type();
  Expr extent = whole.shape[axis];
  Scalar identity = identityOf(scan.combine, type);
  Shape blocks = replaced(whole.shape, axis, ceilDiv(extent, length));
  Tensor local =
      b.scan(scan.combine, joined(blocks, {length}), type, whole.rank(), [&](const Index &at) {
        Expr position = at[axis] * length + at.back(), inside = isLess(position, extent);
        Index place = replaced(erased(at, whole.rank()), axis, position);
        return select(holds(inside), checkedOnlyIf(substitute(scan.term, place), inside), identity);
      });
  // Each holds the total of the blocks before it.
  Tensor before = b.scan(scan.combine, blocks, type, axis, [&](const Index &at) {
    return local.loadOr(joined(replaced(at, axis, at[axis] - 1), {length - 1}), identity);
  });
  return b.map(whole.shape, type, [&](const Index &at) {
    Index block = replaced(at, axis, floorDiv(at[axis], length));
    return combined(scan.combine, before(block), local(joined(block, {mod(at[axis], length)})));
  });
}

} // namespace

Offers offersFor(const Job &job, const prim::Scan &scan) {
  double rows = likelyCount(erased(job.value.shape, scan.axis));
  int64_t extent = fearedLength(job.value.shape[scan.axis]);
  auto timeOf = [&](double groups, double length) {
    return std::hypot(job.waiting(groups, kWaitsPerStretch * std::ceil(length / kStretch)),
                      2 * job.streaming(groups * length));
  };
  Offers offers{concat("scan ", std::llround(rows), "x", extent)};
  // A row is the least that a window can hold.
  if (job.value.shape[scan.axis].range().lower <= job.target.maxStorageBufferRange / 8)
    offers.legal.push_back({{{"whole"}, timeOf(rows, static_cast<double>(extent))}});
  for (int64_t length = 4; length < extent && length <= 8192; length *= 2) {
    double blocks = std::ceil(static_cast<double>(extent) / static_cast<double>(length));
    double cycles = timeOf(rows * blocks, static_cast<double>(length)) + timeOf(rows, blocks) +
                    2 * (job.rates.dispatch + job.streaming(rows * static_cast<double>(extent)));
    offers.legal.push_back({{{"blocks", {{"length", length}}}, cycles}, [&job, length](Builder &b) {
                              return scanInBlocks(b, job.value, length);
                            }});
  }
  return offers;
}

} // namespace pumice::algorithms
