// What a target offers to a schedule.
#include "Family.h"

namespace pumice::schedule {
namespace {

int64_t powerOfTwoWithin(int64_t value) {
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(std::max<int64_t>(value, 1))));
}

/// Each invocation has room for an int64 in shared memory.
int64_t largestWithoutSubgroups(const Target &target) {
  return powerOfTwoWithin(
      std::min({target.maxComputeWorkGroupInvocations, target.maxComputeWorkGroupSize[0],
                target.maxComputeSharedMemorySize / 8, int64_t{256}}));
}

int64_t largestInSubgroups(const Target &target) {
  return std::min(largestWithoutSubgroups(target),
                  powerOfTwoWithin(target.subgroupSize * target.maxComputeWorkgroupSubgroups));
}

} // namespace

bool hasWideMatrices(const Target &target) {
  return target.has(format::kCooperativeMatrix2) && fragmentFor(target) &&
         target.subgroupSize == 32 && largestWorkgroup(target) == 256 &&
         target.maxComputeSharedMemorySize >= format::kSharedBytesBesideMatrix2;
}

int64_t largestWorkgroup(const Target &target) {
  return hasShuffles(target) ? largestInSubgroups(target) : largestWithoutSubgroups(target);
}

bool hasShuffles(const Target &target) {
  // Shuffles are not worth workgroups that are smaller than this.
  constexpr int64_t kFewestInvocations = 64;
  return target.has(format::kSubgroupOperations) && target.subgroupSize > 1 &&
         largestInSubgroups(target) >=
             std::max(target.subgroupSize,
                      std::min(largestWithoutSubgroups(target), kFewestInvocations));
}

std::optional<MatrixShape> fragmentFor(const Target &target) {
  if (!target.has(format::kCooperativeMatrix) || !target.has(format::kShaderFloat16) ||
      !hasShuffles(target))
    return std::nullopt;
  std::optional<MatrixShape> best;
  // Tiles are moved in chunks of eight halves.
  auto suits = [](int64_t side) { return side == 8 || side == 16 || side == 32; };
  for (const MatrixShape &shape : target.matrixShapes)
    if (suits(shape.m) && suits(shape.n) && suits(shape.k) &&
        (!best || shape.m * shape.n * shape.k > best->m * best->n * best->k))
      best = shape;
  return best;
}

Needs withShuffles(Needs needs, const Target &target) {
  needs.subgroupSize = target.subgroupSize;
  needs.features.insert(format::kSubgroupOperations);
  return needs;
}

Needs withMatrices(Needs needs, const Target &target, MatrixShape fragment) {
  needs.matrixShape = fragment;
  needs.features.insert({format::kCooperativeMatrix, format::kShaderFloat16});
  return withShuffles(std::move(needs), target);
}

Needs withWideMatrices(Needs needs, const Target &target) {
  needs.features.insert(
      {format::kCooperativeMatrix, format::kCooperativeMatrix2, format::kShaderFloat16});
  return withShuffles(std::move(needs), target);
}

bool isWithinLimits(const Needs &needs, const Target &target) {
  bool isWide = needs.features.contains(format::kCooperativeMatrix2);
  return needs.invocations <= largestWorkgroup(target) &&
         needs.sharedBytes <=
             (isWide ? format::kSharedBytesBesideMatrix2 : target.maxComputeSharedMemorySize) &&
         (needs.subgroupSize == 0 || needs.invocations % needs.subgroupSize == 0);
}

double excessOf(const Needs &needs, const Target &target) {
  return std::max({1.0, real(needs.registers) / real(target.registerBudget),
                   real(needs.code) / real(target.codeBudget),
                   real(needs.longest) / real(target.stepBudget)});
}

int64_t Work::innerSteps(int64_t length) const {
  return groupsOf(std::min<int64_t>(step.mostPositions.value_or(inner), INT32_MAX), length);
}

double Work::resident(const Needs &needs) const {
  double invocations = real(needs.invocations);
  double most =
      std::min({rates().unitInvocations / invocations,
                rates().unitRegisters /
                    (real(std::min(needs.registers, target.registerBudget)) * invocations),
                rates().unitSharedBytes / (real(needs.sharedBytes) + rates().reservedSharedBytes)});
  return std::max(std::floor(most), 1.0);
}

int64_t mostSteps(Expr count, int64_t length) {
  return groupsOf(std::min<int64_t>(upperBound(count).value_or(typicalValue(count)), INT32_MAX),
                  length);
}

} // namespace pumice::schedule
