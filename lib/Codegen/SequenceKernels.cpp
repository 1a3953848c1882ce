// Scan, sort and scatter: the kernels in which the order along an axis matters.
#include "Kernels.h"

#include "pumice/IR/Rewrite.h"
#include "pumice/Symbolic/Analysis.h"

#include <algorithm>
#include <bit>

namespace pumice::codegen {
namespace {

constexpr int64_t kSmallestWorkgroup = 64;

/// Sets PARTS for rows that take `typicalSteps`, and returns it with the size of a workgroup.
std::pair<int64_t, int64_t> shareRows(ShaderWriter &writer, const Kernel &kernel,
                                      int64_t typicalSteps) {
  int64_t largest = largestWorkgroup(writer.target());
  auto parts = static_cast<int64_t>(
      std::bit_ceil(static_cast<uint64_t>(std::clamp<int64_t>(typicalSteps, 1, largest))));
  writer.defineRanges(kernel);
  writer.define("PARTS", parts);
  return {parts, std::min(std::max(parts, kSmallestWorkgroup), largest)};
}

Point rowOf(Block &block, const Kernel &kernel) {
  return Point(kernel).moved(kernel.rows, block.variable("row", kernel.rows.count()));
}

std::vector<Point> vectorOf(Block &block, const Kernel &kernel) {
  Point row = rowOf(block, kernel);
  Expr vector = block.variable("vector", floorDiv(kernel.inner.count(), kLanes));
  std::vector<Point> points;
  for (int64_t lane = 0; lane < kLanes; ++lane)
    points.push_back(row.moved(kernel.inner, vector * kLanes + lane));
  return points;
}

void addVectorStoreHook(ShaderWriter &writer, const Kernel &kernel, DType type) {
  Block block(writer);
  for (int64_t lane = 0; lane < kLanes; ++lane)
    block.bindPartial(lane, concat("results[", lane, "]"));
  storeVector(block, kernel.stores[0], vectorOf(block, kernel), kLanes,
              std::array<int64_t, kLanes>{0, 1, 2, 3});
  block.finish(concat("void finish(int row, int vector, ", glslType(type), " results[4])"));
}

/// Whether the last of a scatter's rows runs along whole vectors, which it simply replaces.
bool replacesVectors(const ShaderWriter &writer, const Kernel &kernel) {
  const Value &scatter = writer.graph()[kernel.members[0]];
  const std::vector<unsigned> &order = writer.storageOf(kernel.members[0]).order;
  if (scatter.get<prim::Scatter>().combine != Combine::Replace || order.empty() ||
      kernel.rows.variables.empty() || writer.isWindowed())
    return false;
  Expr lanes = kernel.rows.variables.back(), extent = scatter.shape[order.back()];
  Scalar packed = kernel.bodies[2 + order.back()];
  return packed == Scalar::of(lanes, packed.type()) && lanes->operands[0] == extent &&
         provablyDivisible(extent, kLanes) &&
         std::ranges::count_if(std::span(kernel.bodies).subspan(1),
                               [&](Scalar body) { return body.uses(lanes->number); }) == 1;
}

} // namespace

Variant writeScan(ShaderWriter &writer, const Kernel &kernel) {
  Combine combine = writer.graph()[kernel.members[0]].get<prim::Scan>().combine;
  DType type = kernel.bodies[0].type();
  auto [parts, threads] = shareRows(writer, kernel, typicalValue(kernel.inner.count()) / kLanes);
  Block terms(writer);
  writer.define("INNER", writer.size(kernel.inner.count()));
  writer.define("Term", glslType(type));
  writer.define("IDENTITY", terms.value(identityOf(combine, type)));

  int lane = 0;
  for (const Point &point : vectorOf(terms, kernel)) {
    Scalar term =
        select(holds(point.valid), point.evaluate(kernel.bodies[0]), identityOf(combine, type));
    terms.line(concat("terms[", lane++, "] = ", terms.value(term), ";"));
  }
  terms.finish("void loadTerms(int row, int vector, out Term terms[4])");
  addCombineFunction(writer, "combine", combine, type);
  addVectorStoreHook(writer, kernel, type);
  writer.add(glslFile("scan.glsl"));
  return writer.finish(
      "scan", threads, threads * 8,
      [&](const auto &positions) { return ceilDiv(positions[1], threads / parts); }, 1);
}

Variant writeSort(ShaderWriter &writer, const Kernel &kernel) {
  const Store &result = kernel.stores[0];
  LoopGroup slots{kernel.inner.variables};
  auto [parts, threads] = shareRows(writer, kernel, typicalValue(slots.count()) / 2);
  writer.useCoherentBuffers();
  writer.define("LENGTH", writer.size(slots.count()));
  addVectorStoreHook(writer, kernel, DType::I32);

  auto slotOf = [&](Block &block) {
    Point point = rowOf(block, kernel).moved(slots, block.variable("slot", slots.count()));
    return Rewriter::substituting(point.values)(result.at);
  };
  Block read(writer), write(writer), compare(writer);
  read.line(concat("return ", read.readElement(result.tensor, slotOf(read)), ";"));
  read.finish("int positionAt(int row, int slot)");
  write.writeElement(result.tensor, slotOf(write), "position");
  write.finish("void setPosition(int row, int slot, int position)");

  Point row = rowOf(compare, kernel);
  Scalar a = row.moved(slots, compare.variable("a", slots.count())).evaluate(kernel.bodies[0]);
  Scalar b = row.moved(slots, compare.variable("b", slots.count())).evaluate(kernel.bodies[0]);
  if (writer.graph()[kernel.members[0]].get<prim::Sort>().descending)
    std::swap(a, b);
  Scalar precedes = isFloating(a.type()) ? ~isNan(a) & (isNan(b) | isLess(a, b)) : isLess(a, b);
  compare.line(concat("return ", compare.value(precedes), ";"));
  compare.finish("bool precedes(int row, int a, int b)");

  writer.add(glslFile("sort.glsl"));
  return writer.finish(
      "sort", threads, 0,
      [&](const auto &positions) { return ceilDiv(positions[1], threads / parts); }, 1);
}

// Updates that could meet are applied by one invocation, in PyTorch's order, so sums repeat
// exactly.
Variant writeScatter(ShaderWriter &writer, const Kernel &kernel) {
  ValueId tensor = kernel.members[0];
  const Value &scatter = writer.graph()[tensor];
  int64_t threads = std::min(kSmallestWorkgroup, largestWorkgroup(writer.target()));
  writer.defineRanges(kernel);
  Block block(writer);
  int64_t lanes = replacesVectors(writer, kernel) ? kLanes : 1;
  block.line("int row = ROWS_BEGIN + WORKGROUP * THREADS + THREAD;");
  block.line(concat("if (row >= ROWS_END / ", lanes, ") return;"));
  Expr row = block.variable("row", floorDiv(kernel.rows.count(), lanes));
  block.open(concat("for (int step = 0; step < ", writer.size(kernel.inner.count()), "; ++step)"));
  Point step = Point(kernel).moved(kernel.inner, block.variable("step", kernel.inner.count()));
  Point point = step.moved(kernel.rows, row * lanes);

  Index destination;
  Expr inside = isLess(0, product(scatter.shape));
  for (Scalar position : std::span(kernel.bodies).subspan(2)) {
    Expr at = position.op() == ScalarOp::Symbolic ? position->index[0] : position->bits;
    destination.push_back(Rewriter::substituting(point.values)(at));
    inside = both(inside, isWithin(destination.back(), scatter.shape[destination.size() - 1]));
  }
  block.open(concat("if (", block.value(point.evaluate(kernel.bodies[1])), ")"));
  for (Expr position : destination)
    block.index(position); // For its checks, even if the tensor is empty.
  block.open(concat("if (", block.condition(inside), ")"));
  if (scatter.get<prim::Scatter>().combine != Combine::Replace)
    block.bindPartial(0, block.readElement(tensor, destination));
  std::vector<Scalar> results;
  for (int64_t lane = 0; lane < lanes; ++lane) {
    Scalar update = step.moved(kernel.rows, row * lanes + lane).evaluate(kernel.bodies[0]);
    results.push_back(cast(
        combined(scatter.get<prim::Scatter>().combine, Scalar::partial(0, scatter.dtype), update),
        scatter.dtype));
  }
  if (lanes == 1)
    block.writeElement(tensor, destination, block.value(results[0]));
  else
    block.store(tensor, destination, results, Index(lanes, 1));
  block.close();
  block.close();
  block.close();
  block.finish("void main()");
  return writer.finish(
      "scatter", threads, 0,
      [&](const auto &positions) { return ceilDiv(positions[1], threads * lanes); }, 1);
}

} // namespace pumice::codegen
