// Products whose operands are both signed bytes, as `useIntegerProducts` leaves them.
#include "Kernels.h"

#include "pumice/IR/Rewrite.h"
#include "pumice/Symbolic/Analysis.h"
#include "pumice/format/features.h"

namespace pumice::codegen {
namespace {

constexpr int64_t kInvocations = 128;
constexpr int64_t kTileColumns = 32;
/// Of four bytes each.
constexpr int64_t kSlabWords = 16;
constexpr int64_t kRowCells = kInvocations / (kTileColumns / kLanes);
constexpr int64_t kMostCellRows = 4;

int64_t sharedBytesFor(int64_t cellRows) {
  return (cellRows * kRowCells + kTileColumns) * (kSlabWords + 1) * 4;
}

bool isWidenedByte(Scalar body) {
  return body.op() == ScalarOp::Convert && body.operand(0)->stored == DType::I8;
}

void addByteHook(ShaderWriter &writer, const Kernel &kernel, const std::string &name, Scalar body,
                 const LoopGroup &lines) {
  Block block(writer);
  Point start = Point(kernel).moved(kernel.batch, block.variable("batch", kernel.batch.count()));
  Expr line = block.variable("line", lines.count());
  Expr step = block.variable("step", ceilDiv(kernel.inner.count(), kLanes)) * kLanes;
  std::vector<Scalar> lanes;
  for (int64_t lane = 0; lane < kLanes; ++lane) {
    Point term = start.moved(kernel.inner, step + lane);
    Scalar level = term.moved(lines, line).evaluate(body.operand(0));
    lanes.push_back(select(holds(term.valid), level, 0));
  }
  block.line(concat("return ", block.bytes(lanes), ";"));
  block.finish(concat("uint ", name, "(int batch, int line, int step)"));
}

} // namespace

bool multipliesBytes(const Kernel &kernel) {
  return isWidenedByte(kernel.bodies[0]) && isWidenedByte(kernel.bodies[1]) &&
         provably(isAtMost(kernel.inner.count(), INT32_MAX >> 14));
}

void sumBytesAsIntegers(const Kernel &product, Kernel &reduction) {
  reduction.reductions[0].term = product.bodies[0].operand(0) * product.bodies[1].operand(0);
  Rewriter widen([](Scalar part) {
    return part.op() == ScalarOp::Partial ? cast(Scalar::partial(0, DType::I32), part.type())
                                          : part;
  });
  for (Store &store : reduction.stores)
    store.value = widen(store.value);
}

std::optional<Variant> writeIntegerProduct(ShaderWriter &writer, const Kernel &kernel,
                                           Expr chosen) {
  const Target &target = writer.target();
  if (largestWorkgroup(target) < kInvocations ||
      sharedBytesFor(kMostCellRows) > target.maxComputeSharedMemorySize)
    return std::nullopt;
  auto groups = [](const std::array<Expr, 3> &positions, int64_t cellRows) {
    return positions[0] * ceilDiv(positions[1], cellRows * kRowCells) *
           ceilDiv(positions[2], kTileColumns);
  };
  // Taller cells reuse more, as long as enough workgroups remain to fill the device.
  std::array counts = {kernel.batch.count(), kernel.rows.count(), kernel.columns.count()};
  int64_t cellRows = kMostCellRows;
  while (cellRows > 1 && typicalValue(groups(counts, cellRows)) < 2 * target.computeUnits)
    cellRows /= 2;

  bool packed = target.has(format::kIntegerDotProduct);
  if (packed)
    writer.usePackedDots();
  writer.defineRanges(kernel);
  writer.define("PACKED_DOT", packed ? 1 : 0);
  writer.define("INNER", writer.size(kernel.inner.count()));
  writer.define("CELL", cellRows);
  writer.define("TILE_M", cellRows * kRowCells);
  writer.define("TILE_N", kTileColumns);
  writer.define("WORDS_K", kSlabWords);
  addByteHook(writer, kernel, "loadLhs", kernel.bodies[0], kernel.rows);
  addByteHook(writer, kernel, "loadRhs", kernel.bodies[1], kernel.columns);
  addFinishHook(writer, kernel);
  writer.add(glslFile("integer_product.glsl"));
  return writer.finish(
      concat("int8 product, ", cellRows * kRowCells, "x", kTileColumns,
             packed ? ", packed dots" : ""),
      kInvocations, sharedBytesFor(cellRows),
      [&](const auto &positions) { return groups(positions, cellRows); }, chosen);
}

} // namespace pumice::codegen
