#include "SampleInputs.h"

#include "Call.h"

#include "engine/Program.h"
#include "pumice/Support/Error.h"
#include "pumice/Symbolic/Search.h"

#include <bit>
#include <random>

namespace pumice::cli {
namespace {

using engine::list;

constexpr int64_t kUsualSize = 16;

/// Gives the slots modest sizes that the program accepts, if it finds any.
bool settleSizes(const fb::EntryPoint &entryPoint, engine::Expressions &expressions) {
  // Sizes that must be equal move as one.
  std::vector<std::pair<const fb::Dimension *, size_t>> dimensions;
  std::map<uint32_t, size_t> positions;
  std::vector<Interval> ranges;
  SizeChoice wish;
  for (const fb::Input *input : list(entryPoint.inputs())) {
    for (const fb::Dimension *dimension : list(input->dimensions())) {
      auto [entry, isNew] = positions.try_emplace(dimension->expected(), ranges.size());
      dimensions.emplace_back(dimension, entry->second);
      if (isNew) {
        ranges.push_back({dimension->min(), dimension->max()});
        wish.push_back(std::min(std::max(kUsualSize, dimension->min()), dimension->max()));
      }
    }
  }

  auto breaches = [&](const SizeChoice &sizes) {
    for (auto [dimension, position] : dimensions)
      expressions.setSlot(dimension->slot(), sizes[position]);
    expressions.update();
    size_t count = 0;
    for (auto [dimension, position] : dimensions) {
      engine::Number derived = expressions.valueOf(dimension->expected());
      count += derived && ranges[position].contains(*derived) ? 0 : 1;
      expressions.setSlot(dimension->slot(), derived);
    }
    expressions.update();
    for (const fb::Guard *guard : list(engine::baselineOf(entryPoint).guards()))
      count += expressions.valueOf(guard->condition()).value_or(0) == 0 ? 1 : 0;
    return count;
  };
  std::optional<SizeChoice> sizes = admittedNear(ranges, wish, breaches);
  return sizes && breaches(*sizes) == 0;
}

Array sampleTensor(pumice_dtype dtype, std::vector<int64_t> shape, uint8_t fill,
                   std::minstd_rand &random) {
  dtype = dtype == PUMICE_BFLOAT16 ? PUMICE_FLOAT32 : dtype;
  Array array{numpyType(dtype), std::move(shape)};
  size_t count = 1;
  if (dtype == PUMICE_COMPLEX64 || dtype == PUMICE_COMPLEX128) {
    dtype = dtype == PUMICE_COMPLEX64 ? PUMICE_FLOAT32 : PUMICE_FLOAT64;
    count = 2;
  }
  for (int64_t size : array.shape)
    count *= size;
  for (size_t index = 0; index < count; ++index) {
    uint64_t bits = fill;
    double real = std::uniform_real_distribution(-1.0, 1.0)(random);
    if (dtype == PUMICE_FLOAT64)
      bits = std::bit_cast<uint64_t>(real);
    else if (dtype == PUMICE_FLOAT32)
      bits = std::bit_cast<uint32_t>(static_cast<float>(real));
    else if (dtype == PUMICE_FLOAT16) // Either sign, and a magnitude in [1/4, 1).
      bits = (real < 0 ? 0xB400 : 0x3400) + (random() % 0x800);
    array.data.append(reinterpret_cast<const char *>(&bits), pumice_dtype_size(dtype));
  }
  return array;
}

} // namespace

Arrays sampleInputs(const std::string &programPath, uint8_t fill,
                    const std::optional<std::string> &entryPointName) {
  engine::ProgramFile file(programPath);
  const fb::EntryPoint &entryPoint = *file.program().entry_points()->Get(
      entryPointName ? engine::entryPointNamed(file.program(), *entryPointName) : 0);
  const fb::Plan &plan = engine::baselineOf(entryPoint);
  engine::Expressions expressions(plan);
  if (!settleSizes(entryPoint, expressions))
    fail(ErrorKind::BadInput, programPath,
         ": found no sizes that the program accepts. Give a CALL.npz.");

  Arrays arrays;
  std::minstd_rand random; // The same each time.
  for (const fb::Input *input : list(entryPoint.inputs())) {
    std::vector<int64_t> sizes;
    for (const fb::Dimension *dimension : list(input->dimensions()))
      sizes.push_back(expressions.valueOf(dimension->expected()).value_or(0));
    const char *name = engine::text(input->name());
    if (input->kind() == fb::ValueKind::Tensor) {
      fb::DType dtype = plan.host_tensors()->Get(input->tensor())->dtype();
      arrays[name] = sampleTensor(static_cast<pumice_dtype>(dtype), sizes, fill, random);
    } else if (!input->baked()) {
      arrays[name] = {"i8", {}, {reinterpret_cast<const char *>(sizes.data()), sizeof(int64_t)}};
    }
  }
  return arrays;
}

} // namespace pumice::cli
