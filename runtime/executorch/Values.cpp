#include "Values.h"

#include "pumice/pumice.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <executorch/runtime/core/exec_aten/util/tensor_util.h>
#include <string>
#include <utility>

namespace pumice::delegate {
namespace {

using executorch::aten::ScalarType;
using executorch::aten::SizesType;
using executorch::aten::Tensor;
using executorch::runtime::EValue;

constexpr std::array<std::pair<ScalarType, pumice_dtype>, 10> kDTypes = {{
    {ScalarType::Bool, PUMICE_BOOL},
    {ScalarType::Byte, PUMICE_UINT8},
    {ScalarType::Char, PUMICE_INT8},
    {ScalarType::Short, PUMICE_INT16},
    {ScalarType::Int, PUMICE_INT32},
    {ScalarType::Long, PUMICE_INT64},
    {ScalarType::Half, PUMICE_FLOAT16},
    {ScalarType::BFloat16, PUMICE_BFLOAT16},
    {ScalarType::Float, PUMICE_FLOAT32},
    {ScalarType::Double, PUMICE_FLOAT64},
}};

[[noreturn]] void refuse(const pumice_port &port, const std::string &problem) {
  throw runtime::Error(PUMICE_ERROR_INPUT, "'" + std::string(port.name) + "' " + problem);
}

pumice_dtype dtypeOf(const Tensor &tensor, const pumice_port &port) {
  for (auto [theirs, ours] : kDTypes)
    if (theirs == tensor.scalar_type())
      return ours;
  refuse(port, "has a dtype that the delegate does not take; export the model again");
}

void requireMemory(const Tensor &tensor, const pumice_port &port) {
  if (!tensor.const_data_ptr() && tensor.numel() > 0)
    refuse(port, "has no memory; plan it when exporting, or set it before the call");
}

bool isRowMajor(const Tensor &tensor) {
  ssize_t expected = 1;
  for (ssize_t axis = tensor.dim() - 1; axis >= 0; --axis) {
    if (tensor.size(axis) != 1 && tensor.strides()[axis] != expected)
      return tensor.numel() == 0;
    expected *= tensor.size(axis);
  }
  return true;
}

/// Calls `visit` with each element's place in the tensor's memory, in row-major order.
template <class Visit>
void forEachPlace(const Tensor &tensor, Visit &visit, ssize_t axis = 0, size_t start = 0) {
  size_t extent = tensor.size(axis);
  size_t stride = tensor.strides()[axis];
  if (axis + 1 < tensor.dim())
    for (size_t index = 0; index < extent; ++index)
      forEachPlace(tensor, visit, axis + 1, start + index * stride);
  else
    for (size_t index = 0; index < extent; ++index)
      visit(start + index * stride);
}

enum class Direction : uint8_t { ToRowMajor, FromRowMajor };

template <Direction kDirection, size_t kWidth>
void reorderElements(const Tensor &tensor, const std::byte *from, std::byte *to) {
  size_t next = 0;
  auto move = [&](size_t place) {
    auto [source, target] =
        kDirection == Direction::ToRowMajor ? std::pair(place, next) : std::pair(next, place);
    std::memcpy(to + target * kWidth, from + source * kWidth, kWidth);
    ++next;
  };
  forEachPlace(tensor, move);
}

template <Direction kDirection> void reorder(const Tensor &tensor, const void *from, void *to) {
  size_t width = tensor.element_size();
  auto *function = width == 1   ? reorderElements<kDirection, 1>
                   : width == 2 ? reorderElements<kDirection, 2>
                   : width == 4 ? reorderElements<kDirection, 4>
                                : reorderElements<kDirection, 8>;
  function(tensor, static_cast<const std::byte *>(from), static_cast<std::byte *>(to));
}

void resize(const Tensor &tensor, const pumice_value &result, const pumice_port &port) {
  std::span<const int64_t> shape(result.shape, result.rank);
  if (std::ranges::equal(shape, tensor.sizes()))
    return;
  std::vector<SizesType> sizes(shape.begin(), shape.end());
  if (std::ranges::equal(shape, sizes) &&
      executorch::runtime::resize_tensor(tensor, {sizes.data(), sizes.size()}) ==
          executorch::runtime::Error::Ok)
    return;
  std::string listed;
  for (int64_t size : shape)
    listed += (listed.empty() ? "" : ", ") + std::to_string(size);
  refuse(port, "has the shape [" + listed +
                   "], which ExecuTorch planned no memory for; export the model with a range "
                   "for each dynamic size that holds this call");
}

} // namespace

pumice_value InputReader::read(const EValue &argument, const pumice_port &port) {
  if (argument.isInt())
    return {.kind = PUMICE_INTEGER, .integer = argument.toInt()};
  if (argument.isBool())
    return {.kind = PUMICE_BOOLEAN, .integer = argument.toBool()};
  if (argument.isDouble())
    return {.kind = PUMICE_REAL, .real = argument.toDouble()};
  if (!argument.isTensor())
    refuse(port, "is neither a tensor nor a number; export the model again");

  const Tensor &tensor = argument.toTensor();
  pumice_dtype dtype = dtypeOf(tensor, port);
  requireMemory(tensor, port);
  shape_.assign(tensor.sizes().begin(), tensor.sizes().end());
  const void *data = tensor.const_data_ptr();
  if (!isRowMajor(tensor)) {
    rowMajor_.resize(tensor.nbytes());
    reorder<Direction::ToRowMajor>(tensor, data, rowMajor_.data());
    data = rowMajor_.data();
  }
  return {PUMICE_TENSOR, dtype, shape_.size(), shape_.data(), data, tensor.nbytes()};
}

void writeResult(const pumice_value &result, const pumice_port &port, EValue &argument) {
  if (result.kind != PUMICE_TENSOR || !argument.isTensor() ||
      dtypeOf(argument.toTensor(), port) != result.dtype)
    refuse(port, "is not a tensor of the dtype that ExecuTorch expects; export the model again");
  const Tensor &tensor = argument.toTensor();
  resize(tensor, result, port);
  requireMemory(tensor, port);
  if (!isRowMajor(tensor))
    reorder<Direction::FromRowMajor>(tensor, result.data, tensor.mutable_data_ptr());
  else if (result.size > 0)
    std::memmove(tensor.mutable_data_ptr(), result.data, result.size);
}

} // namespace pumice::delegate
