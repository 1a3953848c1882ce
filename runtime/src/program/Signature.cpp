#include "program/Signature.h"

#include "program/Expressions.h"
#include "support/Failure.h"

#include <charconv>

namespace pumice::engine {
namespace {

static_assert(PUMICE_FLOAT64 == static_cast<int>(fb::DType::MAX));
static_assert(PUMICE_FLOAT8_E5M2FNUZ == static_cast<int>(fb::PortDType::MAX));
static_assert(PUMICE_NONE == static_cast<int>(fb::ValueKind::MAX));

template <class Table>
pumice_port namedPort(const Table &table, const fb::Plan &plan, uint32_t tensor) {
  pumice_port port{.name = text(table.name()),
                   .kind = static_cast<pumice_kind>(table.kind()),
                   .mutated_input = -1,
                   .storage_offset = -1};
  if (port.kind == PUMICE_TENSOR && table.dtype() != fb::PortDType::OfTensor)
    port.dtype = static_cast<pumice_dtype>(table.dtype());
  else if (port.kind == PUMICE_TENSOR)
    port.dtype = static_cast<pumice_dtype>(plan.host_tensors()->Get(tensor)->dtype());
  return port;
}

std::string describeRange(int64_t min, int64_t max) {
  if (min == max)
    return message(min);
  return message(min == INT64_MIN ? "" : message(min), "..",
                 max == PUMICE_UNBOUNDED ? "" : message(max));
}

} // namespace

Signature::Signature(const fb::EntryPoint &entryPoint, const fb::Plan &plan) {
  for (const fb::Input *input : list(entryPoint.inputs())) {
    pumice_port &port = inputs_.emplace_back(namedPort(*input, plan, input->tensor()));
    std::vector<int64_t> &min = shapes_.emplace_back();
    std::vector<int64_t> &max = shapes_.emplace_back();
    for (const fb::Dimension *dimension : list(input->dimensions())) {
      min.push_back(dimension->min());
      max.push_back(dimension->max());
    }
    port.rank = min.size();
    port.min_shape = min.data();
    port.max_shape = max.data();
    if (const auto &order = list(input->memory_order()); !order.empty())
      port.memory_order = shapes_.emplace_back(order.begin(), order.end()).data();
    port.storage_offset = input->storage_offset();
    if (input->baked())
      port.baked = &bakedValues_.emplace_back(pumice_value{.kind = port.kind,
                                                           .integer = input->baked_integer(),
                                                           .real = input->baked_real(),
                                                           .text = text(input->baked_text())});
  }

  Expressions constants(plan);
  for (const fb::Output *output : list(entryPoint.outputs())) {
    uint32_t result = plan.results()->Get(static_cast<uint32_t>(outputs_.size()));
    pumice_port &port = outputs_.emplace_back(namedPort(*output, plan, result));
    port.key = output->key() ? output->key()->c_str() : nullptr;
    port.mutated_input = output->mutated_input();
    if (port.kind != PUMICE_TENSOR)
      continue;
    std::vector<int64_t> &min = shapes_.emplace_back();
    for (uint32_t extent : list(plan.host_tensors()->Get(result)->shape()))
      min.push_back(constants.valueOf(extent).value_or(0));
    port.rank = list(output->max_shape()).size();
    port.min_shape = min.data();
    port.max_shape = list(output->max_shape()).data();
  }
}

std::string describeValue(const pumice_value &value) {
  switch (value.kind) {
  case PUMICE_INTEGER:
    return message(value.integer);
  case PUMICE_REAL: {
    std::array<char, 32> digits{};
    std::string shortest(digits.data(),
                         std::to_chars(&digits.front(), &digits.back(), value.real).ptr);
    return shortest.find_first_of(".en") == std::string::npos ? shortest + ".0" : shortest;
  }
  case PUMICE_BOOLEAN:
    return value.integer != 0 ? "True" : "False";
  case PUMICE_TEXT:
    return message("'", value.text ? value.text : "", "'");
  case PUMICE_NONE:
    return "None";
  case PUMICE_TENSOR:
    break;
  }
  return "a tensor";
}

std::string describePort(const pumice_port &port) {
  if (port.baked)
    return describeValue(*port.baked);
  std::string ranges;
  for (size_t axis = 0; axis < port.rank; ++axis)
    ranges += (axis > 0 ? ", " : "") + describeRange(port.min_shape[axis], port.max_shape[axis]);
  if (port.kind == PUMICE_TENSOR)
    return message(pumice_dtype_name(port.dtype), "[", ranges, "]");
  constexpr std::array kTypeNames = {"", "int", "float", "bool", "str", "None"};
  return message(kTypeNames[port.kind], ranges.empty() ? "" : " ", ranges);
}

} // namespace pumice::engine
