#include "Kernels.h"
#include "Strided.h"

#include "pumice/Symbolic/Analysis.h"

namespace pumice::codegen {
namespace {

/// Whether `body` is zero in the padding of `group` by itself, being a load along a packed axis.
bool isPaddedWithZeros(const ShaderWriter &writer, Scalar body, const LoopGroup &group) {
  if (body.op() != ScalarOp::Load || group.variables.empty())
    return false;
  const std::vector<unsigned> &order = writer.storageOf(body->tensor).order;
  Expr last = group.variables.back();
  return !order.empty() && body->index[order.back()] == last &&
         writer.graph()[body->tensor].shape[order.back()] == last->operands[0];
}

std::optional<Strided> stridedSide(const ShaderWriter &writer, const Kernel &kernel, size_t side) {
  return asStrided(writer, kernel, kernel.bodies[side], side == 0 ? kernel.rows : kernel.columns,
                   kernel.inner);
}

void addWideProduct(ShaderWriter &writer, const Kernel &kernel, const Tile &tile) {
  writer.useWideMatrices();
  writer.define("SLABS_AT_ONCE", tile.slabs);
  writer.define("BAND_ROWS", wideBandRows(tile.m, tile.n));
  for (size_t side = 0; side < 2; ++side)
    if (std::optional<Strided> operand = stridedSide(writer, kernel, side))
      addStridedOperand(writer, kernel, side == 0 ? "LHS" : "RHS", *operand);
  writer.add(glslFile("wide_results.glsl"));
  writer.add(glslFile("wide_product.glsl"));
}

void addStagedProduct(ShaderWriter &writer, const Kernel &kernel, const Problem &problem,
                      const Tile &tile, const TileNeeds &needs) {
  writer.define("LHS_ACROSS", problem.lhsAcross);
  writer.define("RHS_ACROSS", problem.rhsAcross);
  writer.define("SHARED_VECTORS", needs.sharedVectors);
  if (problem.fragment) {
    writer.useMatrices(*problem.fragment);
    writer.define("GROUPS_M", tile.partsM);
    writer.define("GROUPS_N", tile.partsN);
    writer.define("GROUPS_K", tile.partsK);
    writer.define("SLABS_KEPT", tile.slabs);
    writer.define("BAND_FRAGMENTS", needs.bandFragments);
    writer.define("WHOLE_INNER", provablyDivisible(kernel.inner.count(), tile.k));
  } else {
    writer.define("CELL_M", tile.m / tile.partsM);
    writer.define("SPLIT_K", tile.partsK);
  }
  bool halves = problem.fragment.has_value();
  addOperandHook(
      writer, kernel,
      {"loadLhs", kernel.bodies[0], kernel.rows, kernel.inner, problem.lhsAcross, halves});
  addOperandHook(
      writer, kernel,
      {"loadRhs", kernel.bodies[1], kernel.columns, kernel.inner, problem.rhsAcross, halves});
  writer.add(glslFile(halves ? "matrix_product.glsl" : "product.glsl"));
}

} // namespace

bool isStrided(const ShaderWriter &writer, const Kernel &kernel) {
  return kernel.halfOperands && hasWideMatrices(writer.target()) &&
         stridedSide(writer, kernel, 0) && stridedSide(writer, kernel, 1);
}

void addOperandHook(ShaderWriter &writer, const Kernel &kernel, const OperandHook &hook) {
  int64_t lanes = hook.halves ? 2 * kLanes : kLanes;
  int64_t lineLanes = hook.across ? lanes : 1, stepLanes = hook.across ? 1 : lanes;
  Block block(writer);
  Point start = Point(kernel).moved(kernel.batch, block.variable("batch", kernel.batch.count()));
  Expr line = block.variable("line", ceilDiv(hook.lines.count(), lineLanes)) * lineLanes;
  Expr step = block.variable("step", ceilDiv(hook.steps.count(), stepLanes)) * stepLanes;

  std::vector<Scalar> elements;
  for (int64_t lane = 0; lane < lanes; ++lane) {
    Expr position = step + (hook.across ? 0 : lane);
    Point term = start.moved(hook.steps, position);
    // Padding of the sum must add nothing. Padding of the lines gives results that are discarded.
    Expr counts = isPaddedWithZeros(writer, hook.body, hook.steps)
                      ? isLess(position, hook.steps.count())
                      : term.valid;
    Scalar element = term.moved(hook.lines, line + (hook.across ? lane : 0)).evaluate(hook.body);
    elements.push_back(select(holds(counts), element, 0));
  }
  std::vector<std::string> parts;
  for (size_t first = 0; first < elements.size(); first += hook.halves ? kLanes : 1)
    parts.push_back(hook.halves ? block.halves(std::span(elements).subspan(first, kLanes))
                                : block.value(elements[first]));
  std::string type = hook.halves ? "uvec4" : "vec4";
  block.line(concat("return ", type, "(", join(parts), ");"));
  block.finish(concat(type, " ", hook.name, "(int batch, int line, int step)"));
}

Variant writeProduct(ShaderWriter &writer, const Kernel &kernel, const Problem &problem, Tile tile,
                     Expr chosen) {
  TileNeeds needs = needsOf(tile, problem, writer.target());
  writer.defineRanges(kernel);
  writer.define("INNER", writer.size(kernel.inner.count()));
  writer.define("TILE_M", tile.m);
  writer.define("TILE_N", tile.n);
  writer.define("TILE_K", tile.k);
  writer.define("WHOLE_ROWS",
                !writer.isWindowed() && provablyDivisible(kernel.rows.count(), tile.m));
  writer.define("WHOLE_COLUMNS",
                !writer.isWindowed() && provablyDivisible(kernel.columns.count(), tile.n));
  addFinishHook(writer, kernel, problem.fragment.has_value());
  if (tile.wide)
    addWideProduct(writer, kernel, tile);
  else
    addStagedProduct(writer, kernel, problem, tile, needs);
  Variant variant = writer.finish(
      concat("product, ", problem, ", tile ", tile), needs.invocations, needs.sharedVectors * 16,
      [&](const auto &positions) {
        return positions[0] * ceilDiv(positions[1], tile.m) * ceilDiv(positions[2], tile.n);
      },
      chosen);
  variant.choice = {toString(problem), toString(tile)};
  return variant;
}

} // namespace pumice::codegen
