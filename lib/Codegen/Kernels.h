// A writer for each kind of kernel. Each supplies its template's constants and hooks.
#pragma once

#include "Block.h"
#include "Tiles.h"

namespace pumice::codegen {

/// `chosen` is the condition under which the variant has work.
/// Where it holds, the kernel has about `fewerBy` times fewer rows than is typical.
Variant writeRows(ShaderWriter &writer, const Kernel &kernel, Expr chosen = 1, int64_t fewerBy = 1);
Variant writeProduct(ShaderWriter &writer, const Kernel &kernel, const Problem &problem, Tile tile,
                     Expr chosen);
/// For a product that `multipliesBytes`. Gives nothing if the target is too small for its tile.
std::optional<Variant> writeIntegerProduct(ShaderWriter &writer, const Kernel &kernel, Expr chosen);
/// Whether workgroup-wide matrices can load both operands of a product.
bool isStrided(const ShaderWriter &writer, const Kernel &kernel);
Variant writeAttention(ShaderWriter &writer, const Kernel &kernel, Expr chosen);
/// A workgroup for each query. Gives nothing on a target without shuffles.
std::optional<Variant> writeSingleQueryAttention(ShaderWriter &writer, const Kernel &kernel,
                                                 Expr chosen);
Variant writeScan(ShaderWriter &writer, const Kernel &kernel);
Variant writeSort(ShaderWriter &writer, const Kernel &kernel);
Variant writeScatter(ShaderWriter &writer, const Kernel &kernel);

/// Whether both operands of a product are signed bytes, and its sums fit 32 bits.
bool multipliesBytes(const Kernel &kernel);
/// Makes `reduction`, which computes that product row by row, sum in integers too.
void sumBytesAsIntegers(const Kernel &product, Kernel &reduction);

/// Adds the hook `name(batch, line, step)` that loads a vec4, or a uvec4 of eight halves, of an
/// operand. The lanes run along `lines` if it is `across`, and otherwise along `steps`.
struct OperandHook {
  std::string name;
  Scalar body;
  LoopGroup lines;
  LoopGroup steps;
  bool across = false;
  bool halves = false;
};
void addOperandHook(ShaderWriter &writer, const Kernel &kernel, const OperandHook &hook);

/// Adds the hook `finish(batch, row, vector, sums)`: the epilogue and the stores. If it
/// `loadsEarly`, it also takes the array that the hook `loadEarly(batch, row, vector, early)`
/// fills: a bias and a residual, say, which a template can ask for long before it has the sums.
void addFinishHook(ShaderWriter &writer, const Kernel &kernel, bool loadsEarly = false);

} // namespace pumice::codegen
