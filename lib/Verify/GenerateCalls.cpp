#include "GenerateCalls.h"

#include "pumice/IR/Builder.h"
#include "pumice/Support/Error.h"

#include <algorithm>
#include <cmath>
#include <random>

namespace pumice {
namespace {

/// A call fits if the CPU executor needs no more bytes and visits no more points than these.
constexpr double kMostBytes = 1e9;
constexpr double kMostPoints = 2e10;
/// Stands in for a missing bound. It is past the widest texture that every device has.
constexpr int64_t kLargestUnbounded = 4099;
constexpr int kMostTries = 4000;

/// A value for each of the inputs' symbols.
using Sizes = std::vector<int64_t>;

class SizeChooser {
public:
  explicit SizeChooser(const Graph &graph)
      : graph_(graph), live_(graph.liveValues()), symbols_(inputSymbolsOf(graph)) {}

  std::optional<int64_t> evaluate(Expr expr, const Sizes &sizes) const {
    return rewrite(expr,
                   [&](Expr part) -> std::optional<Expr> {
                     auto found = std::ranges::find(symbols_, part);
                     if (found == symbols_.end())
                       return std::nullopt;
                     return sizes[found - symbols_.begin()];
                   })
        .constant();
  }

  std::string nameOf(const Sizes &sizes) const {
    std::vector<std::string> parts;
    for (size_t i = 0; i < sizes.size(); ++i)
      parts.push_back(concat(symbols_[i], " = ", sizes[i]));
    return concat("generated call", parts.empty() ? "" : " with ", join(parts));
  }

  std::vector<Sizes> choose() const {
    Sizes smallest = cappedAt(1), largest = cappedAt(largestCap()), middle;
    for (size_t i = 0; i < symbols_.size(); ++i)
      middle.push_back(std::min((smallest[i] + (largest[i] - smallest[i]) / 2) | 1, largest[i]));
    std::vector<Sizes> chosen;
    for (const Sizes &wish : {smallest, middle, largest})
      if (std::optional<Sizes> sizes = allowedNear(wish);
          sizes && std::ranges::find(chosen, *sizes) == chosen.end())
        chosen.push_back(*sizes);
    return chosen;
  }

private:
  Sizes cappedAt(int64_t cap) const {
    Sizes sizes;
    for (Expr symbol : symbols_) {
      Interval range = symbol.range();
      sizes.push_back(std::clamp(range.hasUpper() ? cap : std::min(cap, kLargestUnbounded),
                                 range.lower, range.upper));
    }
    return sizes;
  }

  int64_t largestCap() const {
    int64_t fitting = 1;
    for (int64_t step = int64_t{1} << 24; step > 0 && !symbols_.empty(); step /= 2)
      fitting += fits(cappedAt(fitting + step)) ? step : 0;
    return fitting;
  }

  bool fits(const Sizes &sizes) const {
    auto count = [&](const Shape &shape) {
      double points = 1;
      for (Expr extent : shape)
        points *= static_cast<double>(evaluate(extent, sizes).value_or(1));
      return points;
    };
    double bytes = 0, points = 0;
    for (ValueId id : live_) {
      const Value &value = graph_[id];
      if (product(value.shape).constant() && product(value.inner).constant())
        continue;
      bytes += count(value.shape) * static_cast<double>(byteSize(value.dtype));
      points +=
          count(value.shape) * (value.primitive == Primitive::Scatter ? 1 : count(value.inner));
    }
    return bytes <= kMostBytes && points <= kMostPoints;
  }

  /// Guards can be anything, so sizes are drawn ever further from the wish until they pass.
  std::optional<Sizes> allowedNear(const Sizes &wish) const {
    std::mt19937_64 random(0);
    Sizes sizes = wish;
    for (int attempt = 0; attempt < kMostTries; ++attempt) {
      auto passes = [&](const Guard &guard) { return evaluate(guard.condition, sizes) != 0; };
      if (std::ranges::all_of(graph_.guards, passes))
        return sizes;
      int64_t reach = 1 + attempt / 8;
      for (size_t i = 0; i < sizes.size(); ++i) {
        Interval range = symbols_[i].range();
        auto shift = static_cast<int64_t>(random() % (2 * reach + 1)) - reach;
        sizes[i] = std::clamp(wish[i] + shift, range.lower, range.upper);
      }
    }
    return std::nullopt;
  }

  const Graph &graph_;
  std::vector<ValueId> live_;
  std::vector<Expr> symbols_;
};

/// The constant evaluator rounds the numbers to the dtype.
std::vector<std::byte> randomElements(DType dtype, int64_t count, std::mt19937 &random) {
  std::vector<float> numbers(count);
  for (float &number : numbers) {
    float unit = static_cast<float>(random()) * 0x1p-32F;
    number = isFloating(dtype) ? 4 * unit - 2 : std::round(unit);
  }
  Graph graph;
  Builder builder(graph);
  Tensor source = builder.weight("numbers", DType::F32, {count},
                                 {.bytes = std::as_bytes(std::span(numbers)), .strides = {1}});
  return ConstantEvaluator(graph).evaluate(builder.map({count}, dtype, source).id());
}

struct GeneratedInput {
  pumice_value value;
  std::vector<int64_t> shape;
  std::vector<std::byte> bytes;

  pumice_value view() const {
    return value.kind == PUMICE_TENSOR ? runtime::tensor(value.dtype, shape, std::span(bytes))
                                       : value;
  }
};

GeneratedInput generateTensor(const Value &tensor, const std::function<int64_t(Expr)> &evaluate,
                              std::mt19937 &random) {
  GeneratedInput input{{.kind = PUMICE_TENSOR, .dtype = static_cast<pumice_dtype>(tensor.dtype)}};
  int64_t count = 1;
  for (Expr extent : tensor.shape)
    count *= input.shape.emplace_back(std::max<int64_t>(evaluate(extent), 0));
  input.bytes = randomElements(tensor.dtype, count, random);
  return input;
}

} // namespace

std::vector<TestCall> generateCalls(const Graph &graph) {
  SizeChooser chooser(graph);
  std::mt19937 random(0);
  std::vector<TestCall> calls;
  for (const Sizes &sizes : chooser.choose()) {
    auto evaluate = [&](Expr size) { return chooser.evaluate(size, sizes).value_or(0); };
    std::map<size_t, GeneratedInput> inputs;
    for (size_t index = 0; index < graph.inputs.size(); ++index) {
      const Port &port = graph.inputs[index];
      if (port.kind == PortKind::Tensor)
        inputs[index] = generateTensor(graph[port.tensor], evaluate, random);
      else if (!symbolsOf(port.number).empty())
        inputs[index].value = {.kind = static_cast<pumice_kind>(port.kind),
                               .integer = evaluate(port.number)};
    }
    auto run = [inputs = std::move(inputs)](runtime::Instance &instance) {
      for (const auto &[index, input] : inputs)
        instance.setInput(index, input.view());
      instance.run();
    };
    calls.push_back({.name = chooser.nameOf(sizes), .run = std::move(run), .isGenerated = true});
  }
  return calls;
}

} // namespace pumice
