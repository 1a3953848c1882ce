#include "Kernels.h"

#include "pumice/Symbolic/Analysis.h"

#include <algorithm>
#include <cmath>

namespace pumice {
using namespace codegen;

namespace {

/// Numbers of rows for which a product of dynamic size gets a tile of its own.
constexpr std::array<int64_t, 3> kRowCounts = {16, 128, 2048};

Kernel vectorKernelOf(const PlacedKernel &placed) {
  if (placed.fewRows)
    return *placed.fewRows;
  Kernel kernel = asReduction(placed.kernel);
  if (multipliesBytes(placed.kernel))
    sumBytesAsIntegers(placed.kernel, kernel);
  return kernel;
}

class Generator {
public:
  Generator(const Graph &graph, const FusedGraph &fused, const Target &target,
            const CodeOptions &options)
      : graph_(graph), fused_(fused), target_(target), options_(options) {}

  Code run() {
    if (options_.previous)
      code_ = {.uniforms = options_.previous->uniforms, .failures = options_.previous->failures};
    for (const PlacedKernel &placed : fused_.kernels)
      code_.variants.push_back(variantsOf(placed));
    if (std::ssize(code_.uniforms) * 4 > target_.maxUniformBufferRange)
      fail(ErrorKind::Unsupported, "the kernels use ", code_.uniforms.size(),
           " different dynamic sizes, more than the target's maxUniformBufferRange holds; make "
           "fewer dimensions dynamic");
    return std::move(code_);
  }

private:
  ShaderWriter writerFor(const PlacedKernel &placed) {
    return {graph_, fused_, placed, target_, options_, code_};
  }

  std::vector<Variant> variantsOf(const PlacedKernel &placed) {
    const Kernel &kernel = placed.kernel;
    bool innerIsWork = kernel.kind >= KernelKind::Scan;
    if (kernel.batch.count() * kernel.rows.count() * kernel.columns.count() == 0 ||
        placed.skipped == 1 || (innerIsWork && kernel.inner.count() == 0))
      return {};
    ShaderWriter writer = writerFor(placed);
    switch (kernel.kind) {
    case KernelKind::Rows:
      return {writeRows(writer, kernel)};
    case KernelKind::Product:
      return productVariants(placed);
    case KernelKind::Attention:
      return attentionVariants(placed);
    case KernelKind::Scan:
      return {writeScan(writer, kernel)};
    case KernelKind::Sort:
      return {writeSort(writer, kernel)};
    case KernelKind::Scatter:
      break;
    }
    return {writeScatter(writer, kernel)};
  }

  std::vector<Variant> attentionVariants(const PlacedKernel &placed) {
    Expr few = hasFewRows(placed.kernel);
    std::optional<Variant> single;
    if (ShaderWriter writer = writerFor(placed); few != 0)
      single = writeSingleQueryAttention(writer, placed.kernel, few);
    std::vector<Variant> variants;
    if (ShaderWriter writer = writerFor(placed); !single || few != 1)
      variants.push_back(writeAttention(writer, placed.kernel, single ? negation(few) : 1));
    if (single)
      variants.push_back(std::move(*single));
    return variants;
  }

  Tile tileFor(const Problem &problem) {
    auto found = tiles_.find(toString(problem));
    if (found == tiles_.end())
      found =
          tiles_.emplace(toString(problem), chooseTile(problem, target_, options_.tileRank)).first;
    return found->second;
  }

  /// One variant for each range of rows that is best served in its own way.
  std::vector<Variant> productVariants(const PlacedKernel &placed) {
    const Kernel &kernel = placed.kernel;
    Expr rows = LoopGroup{kernel.rows.variables}.count();
    int64_t typical = typicalValue(rows), fewest = rows.range().lower,
            most = upperBound(rows).value_or(INT64_MAX);
    std::vector<Variant> variants;
    auto add = [&](Variant variant, int64_t from, int64_t to) {
      variants.insert(from <= typical && typical <= to ? variants.begin() : variants.end(),
                      std::move(variant));
    };
    if (fewest <= kMostVectorRows && placed.launches.size() == 1) {
      if (ShaderWriter writer = writerFor(placed); placed.skipped == 0)
        add(writeRows(writer, vectorKernelOf(placed), hasFewRows(kernel),
                      std::max<int64_t>(typical, 1)),
            fewest, kMostVectorRows);
      fewest = kMostVectorRows + 1;
    }
    if (fewest > most)
      return variants;
    if (multipliesBytes(kernel)) {
      ShaderWriter writer = writerFor(placed);
      if (std::optional<Variant> variant =
              writeIntegerProduct(writer, kernel, isAtMost(fewest, rows))) {
        add(std::move(*variant), fewest, most);
        return variants;
      }
    }

    Problem problem{.batch = std::max<int64_t>(typicalValue(kernel.batch.count()), 1),
                    .columns = typicalValue(kernel.columns.count()),
                    .inner = typicalValue(kernel.inner.count()),
                    .lhsAcross = kernel.rows.vectorized,
                    .rhsAcross = kernel.rhsAlongColumns,
                    .slides = kernel.inner.variables.size() > 1,
                    .strided = isStrided(writerFor(placed), kernel),
                    .fragment = kernel.halfOperands ? fragmentFor(target_) : std::nullopt};
    auto withRows = [&](int64_t count) {
      problem.rows = count;
      return problem;
    };
    std::set<int64_t> counts = {std::clamp(typical, fewest, most)};
    if (problem.fragment)
      for (int64_t count : kRowCounts)
        counts.insert(std::clamp(count, fewest, most));
    for (auto count = counts.begin(); count != counts.end(); ++count) {
      Tile tile = tileFor(withRows(*count));
      auto next = std::next(count);
      if (next != counts.end() && toString(tileFor(withRows(*next))) == toString(tile))
        continue;
      int64_t last = next == counts.end()
                         ? INT64_MAX
                         : std::llround(std::sqrt(*count) * std::sqrt(*next) - 0.5);
      ShaderWriter writer = writerFor(placed);
      add(writeProduct(writer, kernel, withRows(*count), tile,
                       both(isAtMost(fewest, rows), isAtMost(rows, last))),
          fewest, last);
      fewest = std::min(last, most - 1) + 1;
    }
    return variants;
  }

  const Graph &graph_;
  const FusedGraph &fused_;
  const Target &target_;
  const CodeOptions &options_;
  Code code_;
  std::map<std::string, Tile> tiles_;
};

} // namespace

Code generateShaders(const Graph &graph, const FusedGraph &fused, const Target &target,
                     const CodeOptions &options) {
  return Generator(graph, fused, target, options).run();
}

} // namespace pumice
