// Scan and sort: the kernels in which the order along an axis matters.
#include "Kernels.h"

#include "pumice/IR/Ordering.h"

namespace pumice::codegen {
namespace {

Point rowOf(Block &block, const Kernel &kernel) {
  return Point(kernel).moved(kernel.rows, block.variable("row", kernel.rows.count()));
}

std::vector<Point> vectorOf(Block &block, const Kernel &kernel, const LoopGroup &along) {
  Point row = rowOf(block, kernel);
  Expr vector = block.variable("vector", floorDiv(along.count(), kLanes));
  std::vector<Point> points;
  for (int64_t lane = 0; lane < kLanes; ++lane)
    points.push_back(row.moved(along, vector * kLanes + lane));
  return points;
}

void addVectorStoreHook(ShaderWriter &writer, const LoopGroup &along, DType type) {
  Block block(writer);
  for (int64_t lane = 0; lane < kLanes; ++lane)
    block.bindPartial(lane, concat("results[", lane, "]"));
  for (const Store &store : writer.kernel().stores)
    storeVector(block, store, vectorOf(block, writer.kernel(), along), kLanes,
                std::array<int64_t, kLanes>{0, 1, 2, 3});
  block.finish(concat("void finish(int row, int vector, ", glslType(type), " results[4])"));
}

} // namespace

void addScanHooks(ShaderWriter &writer) {
  const Kernel &kernel = writer.kernel();
  const auto &scan = kernel.get<prim::Scan>();
  DType type = scan.term.type();
  Scalar identity = identityOf(scan.combine, type);
  Block terms(writer);
  writer.define("Term", glslType(type));
  writer.define("IDENTITY", terms.value(identity));
  int lane = 0;
  for (const Point &point : vectorOf(terms, kernel, kernel.inner)) {
    Scalar term = select(holds(point.valid), point.evaluate(scan.term), identity);
    terms.line(concat("terms[", lane++, "] = ", terms.value(term), ";"));
  }
  terms.finish("void loadTerms(int row, int vector, out Term terms[4])");
  addCombineFunction(writer, "combine", scan.combine, type);
  addVectorStoreHook(writer, kernel.inner, type);
}

void addSortHooks(ShaderWriter &writer) {
  const Kernel &kernel = writer.kernel();
  const auto &sort = kernel.get<prim::Sort>();
  Scalar key = sortingKey(sort.key, sort.descending);
  writer.define("Key", glslType(key.type()));

  Block load(writer), compare(writer);
  Point row = rowOf(load, kernel);
  Point point = row.moved(kernel.inner, load.variable("position", kernel.inner.count()));
  load.line(concat("return ", load.value(point.evaluate(key)), ";"));
  load.finish("Key keyAt(int row, int position)");

  compare.bindPartial(0, "a");
  compare.bindPartial(1, "b");
  Scalar precedes = isLess(Scalar::partial(0, key.type()), Scalar::partial(1, key.type()));
  compare.line(concat("return ", compare.value(precedes), ";"));
  compare.finish("bool precedes(Key a, Key b)");
  addVectorStoreHook(writer, kernel.columns, DType::I32);
}

} // namespace pumice::codegen
