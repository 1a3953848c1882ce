#include "GenerateCalls.h"

#include "Traits.h"
#include "pumice/Cpu/KernelEncoder.h"
#include "pumice/Support/Text.h"
#include "pumice/cpu/Executor.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <llvm/ADT/StringRef.h>

namespace pumice {
namespace {

constexpr double kQuietScale = 0x1p-10;
/// Integers are drawn as floats, which count exactly up to here.
constexpr int64_t kLargestDrawn = (1 << 24) - 1;

Interval sampleRange(DType dtype) {
  if (dtype == DType::I8)
    return {INT8_MIN, INT8_MAX};
  return dtype == DType::I16 ? Interval{INT16_MIN, INT16_MAX} : Interval{0, UINT8_MAX};
}

std::pair<double, double> floatsFor(Level level, bool isTame) {
  double highest = (isTame ? 1 : 2) * (level == Level::Quiet ? kQuietScale : 1);
  return {isTame || level == Level::Offset ? 0 : -highest, highest};
}

std::vector<std::byte> roundedTo(DType dtype, std::span<const float> numbers) {
  std::vector<std::byte> elements(numbers.size() * byteSize(dtype));
  cpu::convert({fb::DType::F32, std::as_bytes(numbers)}, {encoded(dtype), elements});
  return elements;
}

struct GeneratedInputs {
  std::deque<std::vector<int64_t>> shapes;
  std::deque<std::vector<std::byte>> elements;
};

} // namespace

CallGenerator::CallGenerator(const Graph &graph, const SizeSpace &space)
    : graph_(graph), space_(space), indexedExtents_(extentsIndexedByInputs(graph)),
      isPosition_(positionInputs(graph)) {}

/// Nothing in a graph says so, but a mask has that name, or the shape of the ids beside it.
bool CallGenerator::isMask(size_t input) const {
  const Value &tensor = graph_[graph_.inputs[input].tensor];
  if (tensor.dtype == DType::Bool ||
      llvm::StringRef(graph_.inputs[input].name).contains_insensitive("mask"))
    return true;
  for (size_t other = 0; other < graph_.inputs.size(); ++other)
    if (indexedExtents_[input].empty() && !indexedExtents_[other].empty() &&
        graph_[graph_.inputs[other].tensor].shape == tensor.shape)
      return true;
  return false;
}

/// Whether it holds measurements, such as pixels or sound.
bool CallGenerator::isSample(size_t input) const {
  const Port &port = graph_.inputs[input];
  return port.kind == PortKind::Tensor && isInteger(graph_[port.tensor].dtype) &&
         byteSize(graph_[port.tensor].dtype) <= 2 && !isMask(input);
}

bool CallGenerator::feels(Level level) const {
  for (size_t input = 0; input < graph_.inputs.size(); ++input) {
    const Port &port = graph_.inputs[input];
    if (level == Level::Loud
            ? isSample(input)
            : port.kind == PortKind::Tensor && isFloating(graph_[port.tensor].dtype))
      return true;
  }
  return false;
}

Interval CallGenerator::integersFor(size_t input, const SizeChoice &sizes, Level level) const {
  if (isMask(input))
    return {0, 1};
  Interval range = sampleRange(graph_[graph_.inputs[input].tensor].dtype);
  if (!indexedExtents_[input].empty()) {
    range = {0, isSample(input) ? range.upper : kLargestDrawn};
    for (Expr extent : indexedExtents_[input])
      range.upper =
          std::clamp<int64_t>(space_.evaluate(extent, sizes).value_or(2) - 1, 0, range.upper);
  }
  if (level == Level::Loud && isSample(input))
    range.lower = range.upper - range.upper / 8;
  return range;
}

std::vector<float> CallGenerator::draw(bool asIntegers, int64_t count, double lowest,
                                       double highest) {
  std::vector<float> numbers(count);
  for (float &number : numbers) {
    double unit = (static_cast<double>(random_()) + 0.5) * 0x1p-32;
    number = static_cast<float>(asIntegers ? std::floor(std::lerp(lowest, highest + 1, unit))
                                           : std::lerp(lowest, highest, unit));
  }
  return numbers;
}

TestCall CallGenerator::generate(const SizeChoice &sizes, Level level, int attempt) {
  constexpr std::array kLevels = {"", " of small values", " of large integers", "", ""};
  TestCall call{concat("generated call", kLevels[static_cast<size_t>(level)],
                       sizes.empty() ? "" : " with ", join(space_.nameSizes(sizes)))};
  auto evaluate = [&](Expr size) { return space_.evaluate(size, sizes).value_or(0); };
  auto storage = std::make_shared<GeneratedInputs>();
  for (size_t input = 0; input < graph_.inputs.size(); ++input) {
    const Port &port = graph_.inputs[input];
    if (port.kind != PortKind::Tensor) {
      if (!symbolsOf(port.number).empty())
        call.inputs[input] = {.kind = static_cast<pumice_kind>(port.kind),
                              .integer = evaluate(port.number)};
      continue;
    }
    const Value &tensor = graph_[port.tensor];
    std::vector<int64_t> &shape = storage->shapes.emplace_back();
    int64_t count = 1;
    for (Expr extent : tensor.shape)
      count *= shape.emplace_back(std::max<int64_t>(evaluate(extent), 0));

    auto [lowest, highest] = floatsFor(level, attempt % 2 == 1);
    if (!isFloating(tensor.dtype)) {
      Interval range = integersFor(input, sizes, level);
      if (attempt >= 2)
        range = {0, std::min<int64_t>(range.upper, 1)};
      if (level == Level::Typical && attempt == 0 && isMask(input))
        range = {1, 1};
      lowest = static_cast<double>(range.lower);
      highest = static_cast<double>(range.upper);
    }
    std::vector<float> numbers = draw(!isFloating(tensor.dtype), count, lowest, highest);
    for (int64_t i = 0; level == Level::Typical && isPosition_[input] && i < count; ++i)
      numbers[i] = static_cast<float>(position_ + (shape.empty() ? 0 : i % shape.back()));
    std::span elements(storage->elements.emplace_back(roundedTo(tensor.dtype, numbers)));
    if (port.encoding == Encoding::Complex)
      shape.pop_back();
    call.inputs[input] = runtime::tensor(
        static_cast<pumice_dtype>(publicDType(tensor.dtype, port.encoding)), shape, elements);
  }
  call.run = [storage, inputs = call.inputs](runtime::Instance &instance) {
    for (const auto &[index, value] : inputs)
      instance.setInput(index, value);
    instance.run();
  };
  return call;
}

} // namespace pumice
