#include "program/NamedTensors.h"

#include "program/Signature.h"
#include "pumice/cpu/Executor.h"
#include "support/Failure.h"

#include <cmath>

namespace pumice::engine {
namespace {

constexpr size_t kMostNamesListed = 8;
/// The least that rounds to an infinite half.
constexpr float kOverflowsHalf = 65520;
/// Below this a half keeps fewer than eight bits.
constexpr float kFadesInHalf = 0x1p-17F;

/// Calls `copy` with the position of each run of elements: in the dense tensor, then in the place.
template <class Copy>
void forEachRun(const fb::Place &place, const fb::NamedTensor &tensor, const Copy &copy) {
  const auto &shape = list(tensor.shape());
  const auto &strides = list(place.strides());
  uint64_t count = denseSizeOf(tensor) / elementSize(tensor.dtype());
  uint32_t outer = shape.size();
  int64_t run = 1;
  for (; outer > 0 && (strides[outer - 1] == run || shape[outer - 1] == 1); --outer)
    run *= shape[outer - 1];

  std::vector<int64_t> index(outer);
  int64_t stored = 0;
  for (uint64_t dense = 0; dense < count; dense += run) {
    copy(dense, stored, run);
    for (uint32_t axis = outer; axis-- > 0;) {
      stored += strides[axis];
      if (++index[axis] < shape[axis])
        break;
      stored -= strides[axis] * std::exchange(index[axis], 0);
    }
  }
}

std::vector<std::byte> convertedTo(fb::DType dtype, cpu::Operand source) {
  std::vector<std::byte> bytes(source.bytes.size() / elementSize(source.dtype) *
                               elementSize(dtype));
  cpu::convert(source, {dtype, bytes});
  return bytes;
}

float largestFinite(Bytes floats) {
  float largest = 0;
  for (size_t offset = 0; offset < floats.size(); offset += sizeof(float))
    if (float size = std::abs(readAs<float>(floats.subspan(offset))); size < INFINITY)
      largest = std::max(largest, size);
  return largest;
}

void requireFitsHalves(const fb::NamedTensor &tensor, Bytes floats) {
  float largest = largestFinite(floats);
  bool fades = tensor.may_be_narrowed() && largest > 0 && largest < kFadesInHalf;
  if (largest >= kOverflowsHalf || fades)
    raise(PUMICE_ERROR_INPUT, "the values for '", text(tensor.name()), "' are too ",
          fades ? "small" : "large",
          " for halves, in which the program computes with them. Lower the model with its module "
          "in --fp32-module, or with --precision fp32.");
}

} // namespace

pumice_port portOf(const fb::NamedTensor &tensor) {
  const auto &shape = list(tensor.shape());
  return {.name = text(tensor.name()),
          .kind = PUMICE_TENSOR,
          .dtype = static_cast<pumice_dtype>(tensor.dtype()),
          .rank = shape.size(),
          .min_shape = shape.data(),
          .max_shape = shape.data(),
          .mutated_input = -1};
}

uint64_t denseSizeOf(const fb::NamedTensor &tensor) {
  uint64_t size = elementSize(tensor.dtype());
  for (int64_t extent : list(tensor.shape()))
    if (__builtin_mul_overflow(size, extent, &size))
      malformed("tensor ", text(tensor.name()), " is too large to address");
  return size;
}

NamedTensors::NamedTensors(const NamedTensorList *tensors, const char *noun, const char *ifNone)
    : tensors_(list(tensors)), noun_(noun), ifNone_(ifNone) {
  for (const fb::NamedTensor *tensor : tensors_)
    ports_.push_back(portOf(*tensor));
}

const fb::NamedTensor &NamedTensors::find(std::string_view name) const {
  std::vector<std::string> known;
  for (const fb::NamedTensor *tensor : tensors_) {
    if (name == text(tensor->name()))
      return *tensor;
    if (known.size() < kMostNamesListed)
      known.emplace_back(text(tensor->name()));
  }
  if (known.size() < tensors_.size())
    known.push_back(message("and ", tensors_.size() - known.size(), " more"));
  raise(PUMICE_ERROR_INPUT, "the program has no ", noun_, " '", name, "'. ",
        known.empty() ? ifNone_ : message("It has ", joined(known, ", "), "."));
}

Bytes NamedTensors::elementsOf(const fb::NamedTensor &tensor, const pumice_value &value) const {
  pumice_port port = portOf(tensor);
  if (value.kind != PUMICE_TENSOR || pumice_dtype_size(value.dtype) == 0 ||
      (value.rank > 0 && !value.shape))
    raise(PUMICE_ERROR_USAGE, "the value for the ", noun_, " '", port.name, "' is not a tensor");
  if (value.dtype != port.dtype ||
      !std::ranges::equal(std::span(value.shape, value.rank), std::span(port.max_shape, port.rank)))
    raise(PUMICE_ERROR_INPUT, "the ", noun_, " '", port.name, "' is ", describePort(port),
          ", but its new value is ",
          describePort({.kind = PUMICE_TENSOR,
                        .dtype = value.dtype,
                        .rank = value.rank,
                        .min_shape = value.shape,
                        .max_shape = value.shape}),
          ".");
  if (value.size != denseSizeOf(tensor) || (value.size > 0 && !value.data))
    raise(PUMICE_ERROR_INPUT, "the value for the ", noun_, " '", port.name, "' has ",
          value.data ? value.size : 0, " bytes of data, not ", denseSizeOf(tensor), ".");
  return {static_cast<const std::byte *>(value.data), value.size};
}

std::vector<std::byte> packInto(const fb::Place &place, const fb::NamedTensor &tensor,
                                Bytes dense) {
  if (tensor.dtype() == fb::DType::F32 &&
      (place.dtype() == fb::DType::F16 || tensor.may_be_narrowed()))
    requireFitsHalves(tensor, dense);
  if (tensor.dtype() == fb::DType::BF16 && place.dtype() == fb::DType::F16)
    requireFitsHalves(tensor, convertedTo(fb::DType::F32, {tensor.dtype(), dense}));
  std::vector<std::byte> converted;
  if (place.dtype() != tensor.dtype())
    dense = converted = convertedTo(place.dtype(), {tensor.dtype(), dense});

  std::vector<std::byte> stored(place.size());
  size_t width = elementSize(place.dtype());
  forEachRun(place, tensor, [&](uint64_t from, uint64_t to, uint64_t count) {
    copyBytes(&stored[to * width], dense.subspan(from * width, count * width));
  });
  return stored;
}

void unpackFrom(const fb::Place &place, const fb::NamedTensor &tensor, Bytes stored,
                MutableBytes dense) {
  size_t width = elementSize(place.dtype());
  std::vector<std::byte> gathered(dense.size() / elementSize(tensor.dtype()) * width);
  forEachRun(place, tensor, [&](uint64_t to, uint64_t from, uint64_t count) {
    copyBytes(&gathered[to * width], stored.subspan(from * width, count * width));
  });
  cpu::convert({place.dtype(), gathered}, {tensor.dtype(), dense});
}

} // namespace pumice::engine
