#include "Kernels.h"

#include "pumice/IR/Rewrite.h"
#include "pumice/Symbolic/Analysis.h"

#include <algorithm>

namespace pumice::codegen {
namespace {

/// Each takes a register for every vector of results that is in flight.
constexpr size_t kMostEarlyLoads = 3 * kLanes;

/// The lanes of the vector of results that a hook's arguments name.
struct ResultVector {
  Point row;
  std::vector<Point> lanes;

  ResultVector(Block &block, const Kernel &kernel) : row(kernel) {
    row = row.moved(kernel.batch, block.variable("batch", kernel.batch.count()));
    row = row.moved(kernel.rows, block.variable("row", kernel.rows.count()));
    Expr vector = block.variable("vector", floorDiv(kernel.columns.count(), kLanes));
    for (int64_t lane = 0; lane < kLanes; ++lane)
      lanes.push_back(row.moved(kernel.columns, vector * kLanes + lane));
  }
};

/// Adds the hook `loadEarly`, and returns what it loads.
std::vector<Scalar> addEarlyLoads(ShaderWriter &writer, const Kernel &kernel) {
  Block block(writer);
  ResultVector results(block, kernel);
  std::vector<Scalar> early;
  for (const Store &store : kernel.stores) {
    for (Scalar load : loadsOf(store.value)) {
      if (load.type() != DType::F32 || loadsOf(load).size() > 1)
        continue;
      for (const Point &lane : results.lanes)
        if (Scalar placed = lane.evaluate(load);
            early.size() < kMostEarlyLoads && std::ranges::count(early, placed) == 0)
          early.push_back(placed);
    }
  }
  writer.define("EARLY_LOADS", std::max<size_t>(early.size(), 1));
  for (size_t position = 0; position < early.size(); ++position)
    block.line(concat("early[", position, "] = ", block.value(early[position]), ";"));
  block.finish("void loadEarly(int batch, int row, int vector, out float early[EARLY_LOADS])");
  return early;
}

} // namespace

void addFinishHook(ShaderWriter &writer) {
  const Kernel &kernel = writer.kernel();
  bool loadsEarly = writer.recipe().loadsEarly;
  std::vector<Scalar> early = loadsEarly ? addEarlyLoads(writer, kernel) : std::vector<Scalar>();
  Block block(writer);
  ResultVector results(block, kernel);
  // The template may also pass rows of padding.
  if (!provably(results.row.valid))
    block.line(concat("if (!", block.condition(results.row.valid), ") return;"));
  for (int64_t lane = 0; lane < kLanes; ++lane) {
    block.bindPartial(lane, concat("sums[", lane, "]"));
    block.bindPartial(kLargestScore * kLanes + lane, "largestScore");
    block.bindPartial(kTotalWeight * kLanes + lane, "totalWeight");
  }
  for (size_t position = 0; position < early.size(); ++position)
    block.bindValue(early[position], concat("early[", position, "]"));
  for (const Store &store : kernel.stores)
    storeVector(block, store, results.lanes, kLanes, std::array<int64_t, kLanes>{0, 1, 2, 3});
  block.finish(concat("void finish(int batch, int row, int vector, vec4 sums",
                      loadsEarly ? ", float early[EARLY_LOADS])" : ")"));
}

} // namespace pumice::codegen
