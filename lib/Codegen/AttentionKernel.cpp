#include "Kernels.h"

#include "pumice/Symbolic/Analysis.h"

#include <cmath>

namespace pumice::codegen {
namespace {

int64_t groupsOf(int64_t size, int64_t group) { return (size + group - 1) / group; }

struct AttentionTile {
  std::optional<MatrixShape> fragment;
  int64_t queries, keys, threads;
  /// In chunks: eight halves on cooperative matrices, and otherwise four floats.
  int64_t depth, features;

  int64_t resultPitch() const { return std::max(keys, features * 8) / 4 + 2; }
  int64_t sharedBytes() const {
    int64_t operands = ((queries + keys) * (depth + 1) + keys * (features + 1)) * 16;
    int64_t products =
        fragment ? queries * ((keys / 4 + 2) * 8 + resultPitch() * 16) : queries * keys * 4;
    return operands + products + threads * 4;
  }
};

/// The largest tile that fits, with fewer queries while there would be too few workgroups.
std::optional<AttentionTile> chooseAttentionTile(const Kernel &kernel, const Target &target,
                                                 std::optional<MatrixShape> fragment) {
  int64_t depth = typicalValue(kernel.inner.variables[1]->operands[0]);
  int64_t features = typicalValue(kernel.columns.variables[0]->operands[0]);
  int64_t queries = typicalValue(kernel.rows.count()), batch = typicalValue(kernel.batch.count());
  int64_t keys = upperBound(kernel.inner.variables[0]->operands[0]).value_or(INT64_MAX);
  AttentionTile tile{fragment,
                     32,
                     64,
                     std::min<int64_t>(largestWorkgroup(target), 128),
                     groupsOf(depth, 4),
                     groupsOf(features, 4)};
  int64_t fewestQueries = 4, fewestKeys = 4;
  if (fragment) {
    tile.keys = 128;
    tile.threads = std::min(largestWorkgroup(target), 8 * target.subgroupSize);
    tile.depth = groupsOf(depth, fragment->k) * fragment->k / 8;
    tile.features = groupsOf(features, fragment->n) * fragment->n / 8;
    fewestQueries = fragment->m;
    fewestKeys = std::max(fragment->n, fragment->k);
  }
  while (tile.queries > fewestQueries &&
         (tile.queries >= 2 * queries ||
          batch * groupsOf(queries, tile.queries) < target.computeUnits))
    tile.queries /= 2;
  while (tile.keys > fewestKeys && tile.keys / 2 >= keys)
    tile.keys /= 2;
  while (tile.sharedBytes() > target.maxComputeSharedMemorySize) {
    if (tile.keys > fewestKeys && (tile.keys >= tile.queries || tile.queries == fewestQueries))
      tile.keys /= 2;
    else if (tile.queries > fewestQueries)
      tile.queries /= 2;
    else
      return std::nullopt;
  }
  tile.threads = std::min(tile.threads, tile.queries * (fragment ? target.subgroupSize : 16));
  return tile.threads >= tile.queries ? std::optional(tile) : std::nullopt;
}

void addScoreHook(ShaderWriter &writer, const Kernel &kernel, const LoopGroup &keys) {
  Block block(writer);
  Point query = Point(kernel)
                    .moved(kernel.batch, block.variable("batch", kernel.batch.count()))
                    .moved(kernel.rows, block.variable("query", kernel.rows.count()));
  Expr vector = block.variable("vector", floorDiv(keys.count(), kLanes));
  std::vector<std::string> scores;
  for (int64_t lane = 0; lane < kLanes; ++lane) {
    block.bindPartial(lane, concat("dots[", lane, "]"));
    Point key = query.moved(keys, vector * kLanes + lane);
    Scalar score = key.evaluate(withPartialsOfLane(kernel.bodies[3], kLanes, lane));
    scores.push_back(block.value(select(holds(key.valid), score, -INFINITY)));
  }
  block.line(concat("return vec4(", join(scores), ");"));
  block.finish("vec4 score(int batch, int query, int vector, vec4 dots)");
}

} // namespace

Variant writeAttention(ShaderWriter &writer, const Kernel &kernel) {
  const Target &target = writer.target();
  std::optional<AttentionTile> chosen;
  if (std::optional<MatrixShape> fragment = fragmentFor(target); fragment && kernel.halfOperands)
    chosen = chooseAttentionTile(kernel, target, fragment);
  if (!chosen)
    chosen = chooseAttentionTile(kernel, target, std::nullopt);
  if (!chosen)
    fail(ErrorKind::Unsupported, "the target ", target.name,
         " has too little shared memory for attention");
  const AttentionTile &tile = *chosen;

  Expr key = kernel.inner.variables[0], depth = kernel.inner.variables[1];
  int64_t parts = tile.threads / tile.queries;
  bool halves = tile.fragment.has_value();
  bool shuffles = hasShuffles(target) && parts <= target.subgroupSize &&
                  tile.threads % target.subgroupSize == 0;
  if (tile.fragment)
    writer.useMatrices(*tile.fragment);
  if (shuffles)
    writer.useSubgroups();
  writer.defineRanges(kernel);
  writer.define("KEYS", writer.size(key->operands[0]));
  writer.define("DEPTH", writer.size(depth->operands[0]));
  writer.define("FEATURES", writer.size(kernel.columns.variables[0]->operands[0]));
  writer.define("ZERO_MASKED_ROWS", writer.graph()[kernel.members[0]].zeroMaskedRows);
  writer.define("TILE_QUERIES", tile.queries);
  writer.define("TILE_KEYS", tile.keys);
  writer.define("PARTS", parts);
  writer.define("SHUFFLES", shuffles ? 1 : 0);
  writer.define("SUBGROUP_SIZE", target.subgroupSize);
  writer.define("DEPTH_CHUNKS", tile.depth);
  writer.define("DEPTH_PITCH", tile.depth + 1);
  writer.define("FEATURE_CHUNKS", tile.features);
  writer.define("FEATURE_PITCH", tile.features + 1);
  writer.define("RESULT_PITCH", tile.resultPitch());
  writer.define("KEY_FETCHES", groupsOf(tile.keys * tile.depth, tile.threads));
  writer.define("VALUE_FETCHES", groupsOf(tile.keys * tile.features, tile.threads));

  LoopGroup keys{{key}}, depths{{depth}, true};
  addOperandHook(writer, kernel,
                 {"loadQuery", kernel.bodies[0], kernel.rows, depths, false, halves});
  addOperandHook(writer, kernel, {"loadKey", kernel.bodies[1], keys, depths, false, halves});
  addOperandHook(writer, kernel,
                 {"loadValue", kernel.bodies[2], keys, kernel.columns, false, halves});
  addScoreHook(writer, kernel, {{key}, true});
  addFinishHook(writer, kernel);
  writer.add(glslFile(halves ? "attention_matrices.glsl" : "attention_vectors.glsl"));
  writer.add(glslFile("attention.glsl"));
  return writer.finish(
      concat(halves ? "cooperative-matrix attention, " : "attention, ", tile.queries, "x",
             tile.keys),
      tile.threads, tile.sharedBytes(),
      [&](const auto &positions) {
        return positions[0] * ceilDiv(positions[1], tile.queries) * min(positions[2], 1);
      },
      1);
}

} // namespace pumice::codegen
