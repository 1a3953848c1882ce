#include "Kernels.h"
#include "Strided.h"

#include "pumice/IR/Rewrite.h"
#include "pumice/Symbolic/Analysis.h"

#include <bit>
#include <cmath>

namespace pumice::codegen {
namespace {

int64_t groupsOf(int64_t size, int64_t group) { return (size + group - 1) / group; }

// Both are constant, or attention would not have been recognised.
int64_t depthOf(const Kernel &kernel) {
  return typicalValue(kernel.inner.variables[1]->operands[0]);
}
int64_t featuresOf(const Kernel &kernel) {
  return typicalValue(kernel.columns.variables[0]->operands[0]);
}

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
    return operands + products + (threads + queries) * 4;
  }
};

/// The largest tile that fits, with fewer queries while there would be too few workgroups.
std::optional<AttentionTile> chooseAttentionTile(const Kernel &kernel, const Target &target,
                                                 std::optional<MatrixShape> fragment) {
  int64_t depth = depthOf(kernel), features = featuresOf(kernel);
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

Point queryOf(Block &block, const Kernel &kernel) {
  return Point(kernel)
      .moved(kernel.batch, block.variable("batch", kernel.batch.count()))
      .moved(kernel.rows, block.variable("query", kernel.rows.count()));
}

/// What every template needs.
void addCommonParts(ShaderWriter &writer, const Kernel &kernel, bool loadsEarly = false) {
  writer.defineRanges(kernel);
  writer.define("KEYS", writer.size(kernel.inner.variables[0]->operands[0]));
  writer.define("DEPTH", depthOf(kernel));
  writer.define("FEATURES", featuresOf(kernel));
  writer.define("ZERO_MASKED_ROWS",
                writer.graph()[kernel.members[0]].get<prim::Attention>().zeroMaskedRows);
  writer.define("LIMITS_KEYS", kernel.bodies.size() > 4 ? 1 : 0);
  if (kernel.bodies.size() > 4) {
    Block block(writer);
    block.line(
        concat("return ", block.value(queryOf(block, kernel).evaluate(kernel.bodies[4])), ";"));
    block.finish("int keyLimit(int batch, int query)");
  }
  addFinishHook(writer, kernel, loadsEarly);
}

void addVectorHooks(ShaderWriter &writer, const Kernel &kernel, bool halves) {
  LoopGroup keys{{kernel.inner.variables[0]}}, depths{{kernel.inner.variables[1]}, true};
  addOperandHook(writer, kernel,
                 {"loadQuery", kernel.bodies[0], kernel.rows, depths, false, halves});
  addOperandHook(writer, kernel, {"loadKey", kernel.bodies[1], keys, depths, false, halves});
  addOperandHook(writer, kernel,
                 {"loadValue", kernel.bodies[2], keys, kernel.columns, false, halves});

  keys.vectorized = true;
  Block block(writer);
  Point query = queryOf(block, kernel);
  Expr vector = block.variable("vector", floorDiv(keys.count(), kLanes));
  std::vector<std::string> scores;
  for (int64_t lane = 0; lane < kLanes; ++lane) {
    block.bindPartial(lane, concat("dots[", lane, "]"));
    Point key = query.moved(keys, vector * kLanes + lane);
    Scalar score = key.evaluate(renumberPartials(kernel.bodies[3], kLanes, lane));
    scores.push_back(block.value(select(holds(key.valid), score, -INFINITY)));
  }
  block.line(concat("return vec4(", join(scores), ");"));
  block.finish("vec4 score(int batch, int query, int vector, vec4 dots)");
}

ShaderWriter::GroupCount tilesOf(int64_t queries) {
  return [queries](const auto &positions) {
    return positions[0] * ceilDiv(positions[1], queries) * min(positions[2], 1);
  };
}

std::optional<Variant> writeWideAttention(ShaderWriter &writer, const Kernel &kernel, Expr chosen) {
  LoopGroup keys{{kernel.inner.variables[0]}}, depths{{kernel.inner.variables[1]}};
  std::optional<Strided> query = asStrided(writer, kernel, kernel.bodies[0], kernel.rows, depths);
  std::optional<Strided> key = asStrided(writer, kernel, kernel.bodies[1], keys, depths);
  std::optional<Strided> value = asStrided(writer, kernel, kernel.bodies[2], keys, kernel.columns);
  if (!hasWideMatrices(writer.target()) || !kernel.halfOperands || !query || !key || !value ||
      featuresOf(kernel) > 128 || depthOf(kernel) > 128)
    return std::nullopt;
  // The most queries that leave work for half of the compute units.
  int64_t queries = featuresOf(kernel) > 64 ? 64 : 128;
  while (queries > 32 &&
         2 * typicalValue(kernel.batch.count() * ceilDiv(kernel.rows.count(), queries)) <
             writer.target().computeUnits)
    queries /= 2;
  // With so little work, only latency counts, and the smaller tiles of subgroups have less.
  if (queries == 32 && provably(isAtMost(keys.count(), 128)))
    return std::nullopt;
  int64_t tileKeys = queries == 128 || featuresOf(kernel) > 64 ? 64 : 128;
  int64_t threads = queries == 128 ? 256 : 128;
  int64_t features = std::max<int64_t>(std::bit_ceil<uint64_t>(featuresOf(kernel)), 32);

  writer.useWideMatrices();
  addCommonParts(writer, kernel, true);
  writer.define("TILE_QUERIES", queries);
  writer.define("TILE_M", queries);
  writer.define("TILE_N", features);
  writer.define("TILE_KEYS", tileKeys);
  writer.define("TILE_DEPTH", groupsOf(depthOf(kernel), 16) * 16);
  writer.define("BAND_ROWS", wideBandRows(queries, features));
  writer.define("WHOLE_ROWS", provablyDivisible(kernel.rows.count(), queries));
  writer.define("WHOLE_COLUMNS", features == featuresOf(kernel));
  addStridedOperand(writer, kernel, "QUERY", *query);
  addStridedOperand(writer, kernel, "KEY", *key);
  addStridedOperand(writer, kernel, "VALUE", *value);

  Block block(writer);
  Point point = queryOf(block, kernel).moved(keys, block.variable("key", keys.count()));
  block.bindPartial(0, "dot");
  block.line(concat("return ", block.value(point.evaluate(kernel.bodies[3])), ";"));
  block.finish("float scoreOf(int batch, int query, int key, float dot)");
  for (const char *file : {"attention_limit.glsl", "wide_results.glsl", "wide_attention.glsl"})
    writer.add(glslFile(file));
  return writer.finish(concat("workgroup-matrix attention, ", queries, "x", tileKeys), threads,
                       wideBandVectors(queries, features) * 16 + queries * 4, tilesOf(queries),
                       chosen);
}

} // namespace

std::optional<Variant> writeSingleQueryAttention(ShaderWriter &writer, const Kernel &kernel,
                                                 Expr chosen) {
  const Target &target = writer.target();
  if (!hasShuffles(target))
    return std::nullopt;
  // Two vectors to each invocation of a team.
  int64_t vectors = groupsOf(std::max(depthOf(kernel), featuresOf(kernel)), 2 * kLanes);
  int64_t parts = std::min<int64_t>(std::bit_ceil<uint64_t>(vectors), target.subgroupSize);
  int64_t threads = std::min(largestWorkgroup(target), std::max(32 * parts, target.subgroupSize));
  auto sharedBytes = [&] {
    return threads / target.subgroupSize * (8 + groupsOf(featuresOf(kernel), kLanes) * 16);
  };
  while (sharedBytes() > target.maxComputeSharedMemorySize && threads > target.subgroupSize)
    threads /= 2;
  if (sharedBytes() > target.maxComputeSharedMemorySize)
    return std::nullopt;

  writer.useSubgroups();
  addCommonParts(writer, kernel);
  writer.define("PARTS", parts);
  writer.define("SUBGROUP_SIZE", target.subgroupSize);
  addVectorHooks(writer, kernel, false);
  writer.add(glslFile("attention_single.glsl"));
  return writer.finish("attention, a query to a workgroup", threads, sharedBytes(), tilesOf(1),
                       chosen);
}

Variant writeAttention(ShaderWriter &writer, const Kernel &kernel, Expr chosen) {
  if (std::optional<Variant> wide = writeWideAttention(writer, kernel, chosen))
    return *wide;
  const Target &target = writer.target();
  std::optional<AttentionTile> found;
  if (std::optional<MatrixShape> fragment = fragmentFor(target); fragment && kernel.halfOperands)
    found = chooseAttentionTile(kernel, target, fragment);
  if (!found)
    found = chooseAttentionTile(kernel, target, std::nullopt);
  if (!found)
    refuseSmallTarget(target, "attention");
  const AttentionTile &tile = *found;
  int64_t parts = tile.threads / tile.queries;
  bool halves = tile.fragment.has_value();
  bool shuffles = hasShuffles(target) && parts <= target.subgroupSize &&
                  tile.threads % target.subgroupSize == 0;
  if (tile.fragment)
    writer.useMatrices(*tile.fragment);
  if (shuffles)
    writer.useSubgroups();
  addCommonParts(writer, kernel);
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

  addVectorHooks(writer, kernel, halves);
  writer.add(glslFile("attention_limit.glsl"));
  writer.add(glslFile(halves ? "attention_matrices.glsl" : "attention_vectors.glsl"));
  writer.add(glslFile("attention.glsl"));
  return writer.finish(concat(halves ? "cooperative-matrix attention, " : "attention, ",
                              tile.queries, "x", tile.keys),
                       tile.threads, tile.sharedBytes(), tilesOf(tile.queries), chosen);
}

} // namespace pumice::codegen
