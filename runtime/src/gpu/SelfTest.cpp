#include "gpu/SelfTest.h"

#include "gpu/Commands.h"
#include "gpu/OwnKernel.h"
#include "gpu/Requirements.h"
#include "pumice/format/features.h"

#include <algorithm>
#include <numeric>

namespace pumice::engine {
namespace {

constexpr auto kSubgroupTest = std::to_array<uint32_t>(
#include "test_subgroups.spirv"
);
constexpr auto kMatrixTest = std::to_array<uint32_t>(
#include "test_matrices.spirv"
);
constexpr auto kWideMatrixTest = std::to_array<uint32_t>(
#include "test_wide_matrices.spirv"
);
constexpr auto kQuadFragmentTest = std::to_array<uint32_t>(
#include "test_quad_fragments.spirv"
);

/// Small whole numbers without a short period, so that sums are exact in any order.
size_t scrambled(size_t position, size_t count) { return (position * 2654435761U >> 13) % count; }

bool gives(const Device &device, const PipelineSource &source, uint32_t workgroups, Bytes given,
           const std::vector<float> &answer) {
  Bytes wanted = std::as_bytes(std::span(answer));
  auto input = std::make_shared<const Buffer>(device, given.size(), Placement::Upload);
  auto output = std::make_shared<const Buffer>(device, wanted.size(), Placement::Readback);
  copyBytes(input->mapped().data(), given);
  fillBytes(output->mapped(), kPoisonByte);
  input->flush(0, input->size());
  output->flush(0, output->size());

  OwnKernel kernel(device, source);
  kernel.bind(0, input);
  kernel.bind(1, output);
  CommandPool pool(device);
  VkCommandBuffer commands = pool.allocate();
  pool.begin(commands);
  kernel.record(commands, {}, workgroups);
  recordBarrier(device, commands, kKernels, kHostReads);
  pool.end(commands);
  Submitter(device).run(commands);

  output->invalidate(0, output->size());
  std::vector<float> got(answer.size());
  std::memcpy(got.data(), output->mapped().data(), wanted.size());
  return got == answer;
}

bool subgroupsWork(const Device &device, uint32_t size) {
  constexpr uint32_t kWorkgroups = 3;
  // Two subgroups, if every device has room for them.
  uint32_t invocations = size <= 64 ? 2 * size : size;
  std::vector<float> given(size_t{kWorkgroups} * invocations);
  for (size_t at = 0; at < given.size(); ++at)
    given[at] = static_cast<float>(scrambled(at, 1000));
  std::vector<float> answer;
  for (size_t at = 0; at < given.size(); ++at) {
    std::span subgroup = std::span(given).subspan(at / size * size, size);
    float sum = std::accumulate(subgroup.begin(), subgroup.end(), 0.0F);
    answer.insert(answer.end(), {sum, subgroup[(at + 1) % size], sum, std::ranges::max(subgroup)});
  }
  const std::array constants = {invocations, size};
  return gives(device, {"the test of subgroups", kSubgroupTest, size, constants}, kWorkgroups,
               std::as_bytes(std::span(given)), answer);
}

bool matricesWork(const Device &device, std::span<const uint32_t> spirv, uint32_t subgroupSize,
                  std::array<uint32_t, 3> shape) {
  constexpr auto kValues = std::to_array<std::pair<uint16_t, float>>(
      {{0xC200, -3}, {0xBC00, -1}, {0x3800, 0.5}, {0x4000, 2}, {0x5640, 100}});
  auto valueAt = [&](size_t at) { return kValues[scrambled(at, kValues.size())]; };
  auto [m, n, k] = shape;
  std::vector<uint16_t> given(size_t{m + n} * k);
  for (size_t at = 0; at < given.size(); ++at)
    given[at] = valueAt(at).first;
  // The sums need more bits than a half has.
  std::vector<float> answer(size_t{m} * n);
  for (size_t at = 0; at < answer.size(); ++at)
    for (size_t term = 0; term < k; ++term)
      answer[at] +=
          2 * valueAt((at / n * k) + term).second * valueAt(((m + (at % n)) * k) + term).second;
  const std::array constants = {subgroupSize, m, n, k};
  return gives(device, {"the test of matrices", spirv, subgroupSize, constants}, 1,
               std::as_bytes(std::span(given)), answer);
}

} // namespace

std::vector<std::string> failedSelfTests(const fb::Plan &plan, const Device &device) {
  std::vector<std::string> failed;
  auto require = [&](const std::string &subject, const std::function<bool()> &test) {
    auto passes = [&] {
      try {
        return test();
      } catch (const runtime::Error &error) {
        // A driver that cannot compile the test has failed it.
        if (error.status() != PUMICE_ERROR_DEVICE)
          throw;
        return false;
      }
    };
    if (!device.remember(subject, passes))
      failed.push_back(message("working ", subject, " (they failed a test with a known answer)"));
  };

  std::set<uint32_t> sizes;
  for (const fb::Kernel *kernel : list(plan.kernels()))
    sizes.insert(kernel->subgroup_size());
  sizes.erase(0);
  Names features = requiredFeatures(plan);
  for (uint32_t size : sizes) {
    if (features.contains(format::kSubgroupOperations))
      require(message("subgroups of ", size), [&] { return subgroupsWork(device, size); });
    if (!features.contains(format::kCooperativeMatrix) ||
        !features.contains(format::kShaderFloat16))
      continue;
    for (const fb::MatrixShape *shape : list(plan.requirements()->matrix_shapes()))
      require(message("matrices of ", shape->m(), "x", shape->n(), "x", shape->k(),
                      " in subgroups of ", size),
              [&] {
                return matricesWork(device, kMatrixTest, size,
                                    {shape->m(), shape->n(), shape->k()});
              });
    if (features.contains(format::kQuadFragments))
      require("fragments in a known order", [&] {
        return size == 32 && matricesWork(device, kQuadFragmentTest, size, {16, 16, 16});
      });
    if (features.contains(format::kCooperativeMatrix2))
      require("workgroup matrices", [&] {
        return matricesWork(device, kWideMatrixTest, size, format::kMatrix2Granularity);
      });
  }
  return failed;
}

} // namespace pumice::engine
