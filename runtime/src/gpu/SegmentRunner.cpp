#include "gpu/SegmentRunner.h"

#include "support/Failure.h"

#include <bit>

namespace pumice::engine {
namespace {

constexpr size_t kRecordingsPerSegment = 16;

uint32_t uniformWord(fb::UniformKind kind, int64_t value) {
  switch (kind) {
  case fb::UniformKind::Int32:
    if (value < INT32_MIN || value > INT32_MAX)
      raise(PUMICE_ERROR_INPUT, "for these inputs a size or an offset is ", value,
            ", past the 32 bits that kernels index with. Call the model with smaller sizes.");
    break;
  case fb::UniformKind::Low32:
    break;
  case fb::UniformKind::High32:
    return static_cast<uint32_t>(value >> 32);
  case fb::UniformKind::Float32:
    return std::bit_cast<uint32_t>(static_cast<float>(std::bit_cast<double>(value)));
  }
  return static_cast<uint32_t>(value);
}

} // namespace

SegmentRunner::SegmentRunner(const GpuPlan &gpu, const Resources &resources,
                             const Expressions &expressions, const pumice_instance_options &options)
    : gpu_(gpu), resources_(resources), expressions_(expressions), options_(options),
      caches_(gpu.segmentCount()) {}

const Recording &SegmentRunner::prepare(const fb::Segment &segment) {
  const SegmentVariables &variables = gpu_.variables(segment);
  Cache &cache = caches_[variables.index];
  auto &recordings = cache.recordings;
  if (cache.version == expressions_.version())
    return recordings.front().second;

  writeUniforms();
  writeGrids(variables);
  resources_.parameters->flush(0, gpu_.parametersSize());

  auto found = std::ranges::find(recordings, key_, &std::pair<Key, Recording>::first);
  if (found != recordings.end()) {
    recordings.splice(recordings.begin(), recordings, found);
  } else {
    if (recordings.size() == kRecordingsPerSegment)
      recordings.pop_back();
    recordings.emplace_front(std::piecewise_construct, std::tie(key_),
                             std::tie(gpu_, segment, resources_, expressions_, options_));
  }
  cache.version = expressions_.version();
  return recordings.front().second;
}

void SegmentRunner::dropRecordings() {
  for (Cache &cache : caches_) {
    cache.version = 0;
    cache.recordings.clear();
  }
}

void SegmentRunner::writeUniforms() {
  if (uniformsVersion_ == expressions_.version())
    return;
  std::byte *next = resources_.parameters->mapped().data();
  for (const fb::Uniform *uniform : list(gpu_.plan().uniforms())) {
    uint32_t word =
        uniformWord(uniform->kind(), expressions_.valueOf(uniform->value()).value_or(0));
    copyBytes(std::exchange(next, next + sizeof word), bytesOf(word));
  }
  uniformsVersion_ = expressions_.version();
}

void SegmentRunner::writeGrids(const SegmentVariables &variables) {
  key_.clear();
  for (uint32_t expression : variables.recorded)
    key_.push_back(expressions_.valueOf(expression));
  for (const auto &[extents, grid] : variables.grids) {
    VkDispatchIndirectCommand command = evaluateGrid(gpu_, expressions_, *grid.dispatch);
    copyBytes(resources_.parameters->mapped().data() + grid.offset, bytesOf(command));
    key_.emplace_back(command.x != 0);
  }
}

} // namespace pumice::engine
