#include "Kernels.h"

#include "pumice/IR/Rewrite.h"

#include <cmath>

namespace pumice::codegen {
namespace {

Point queryOf(Block &block, const Kernel &kernel) {
  return Point(kernel)
      .moved(kernel.batch, block.variable("batch", kernel.batch.count()))
      .moved(kernel.rows, block.variable("query", kernel.rows.count()));
}

void addVectorScoreHook(ShaderWriter &writer, Scalar score) {
  LoopGroup keys{{writer.kernel().inner.variables[0]}, true};
  Block block(writer);
  Point query = queryOf(block, writer.kernel());
  Expr vector = block.variable("vector", floorDiv(keys.count(), kLanes));
  std::vector<std::string> scores;
  for (int64_t lane = 0; lane < kLanes; ++lane) {
    block.bindPartial(lane, concat("dots[", lane, "]"));
    Point key = query.moved(keys, vector * kLanes + lane);
    Scalar placed = key.evaluate(renumberPartials(score, kLanes, lane));
    scores.push_back(block.value(select(holds(key.valid), placed, -INFINITY)));
  }
  block.line(concat("return vec4(", join(scores), ");"));
  block.finish("vec4 score(int batch, int query, int vector, vec4 dots)");
}

void addSingleScoreHook(ShaderWriter &writer, Scalar score) {
  LoopGroup keys{{writer.kernel().inner.variables[0]}};
  Block block(writer);
  Point query = queryOf(block, writer.kernel());
  Point point = query.moved(keys, block.variable("key", keys.count()));
  block.bindPartial(0, "dot");
  block.line(concat("return ", block.value(point.evaluate(score)), ";"));
  block.finish("float scoreOf(int batch, int query, int key, float dot)");
}

} // namespace

void addAttentionHooks(ShaderWriter &writer) {
  const Kernel &kernel = writer.kernel();
  const auto &attention = kernel.get<prim::Attention>();
  writer.define("KEYS", writer.size(attention.keys));
  writer.define("DEPTH", writer.size(attention.depth));
  writer.define("FEATURES", writer.size(kernel.columns.variables[0]->operands[0]));
  writer.define("ZERO_MASKED_ROWS", attention.zeroMaskedRows);
  writer.define("LIMITS_KEYS", attention.keyLimit ? 1 : 0);
  if (attention.keyLimit) {
    Block block(writer);
    block.line(
        concat("return ", block.value(queryOf(block, kernel).evaluate(*attention.keyLimit)), ";"));
    block.finish("int keyLimit(int batch, int query)");
  }
  writer.add("// A template sets these before `finish`.\nfloat largestScore, totalWeight;\n");
  addFinishHook(writer);
  addOperandHooks(writer);
  if (writer.recipe().operands == OperandForm::Strided)
    addSingleScoreHook(writer, attention.score);
  else
    addVectorScoreHook(writer, attention.score);
}

} // namespace pumice::codegen
