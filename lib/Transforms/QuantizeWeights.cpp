#include "pumice/Transforms/QuantizeWeights.h"

#include "ExactWeights.h"
#include "pumice/IR/Builder.h"
#include "pumice/IR/Edit.h"
#include "pumice/IR/Rewrite.h"
#include "pumice/Support/Error.h"
#include "pumice/Support/Pattern.h"

#include <algorithm>
#include <map>
#include <set>

namespace pumice {
namespace {

/// Half the size of a float, with all of its range.
constexpr DType kScaleType = DType::BF16;
/// Each refit lowers the error of 4-bit weights, by less than the one before.
constexpr int kRefits = 3;

/// Cuts the rows of a weight into groups. The last group of a row may be short.
class WeightGroups {
public:
  WeightGroups(Builder &b, const Tensor &weight, size_t axis, int64_t size)
      : b_(b), weight_(weight), axis_(axis), size_(size) {}

  Builder &builder() const { return b_; }
  const Tensor &weight() const { return weight_; }
  size_t axis() const { return axis_; }
  Index groupOf(const Index &at) const { return with(at, floorDiv(at[axis_], size_)); }
  /// `at`, with another position or size along the rows.
  Index with(Index at, Expr position) const {
    at[axis_] = position;
    return at;
  }

  /// Combines a function of each element and its group.
  Tensor reduce(Combine combine,
                const std::function<Scalar(Scalar element, const Index &group)> &term) const {
    Expr length = weight_.size(axis_);
    return b_.reduce(combine, with(weight_.shape(), ceilDiv(length, size_)), DType::F32, {size_},
                     [&](const Index &group, const Index &within) {
                       Expr position = group[axis_] * size_ + within[0];
                       return select(holds(isLess(position, length)),
                                     term(weight_(with(group, position)), group),
                                     identityOf(combine, DType::F32));
                     });
  }

private:
  Builder &b_;
  Tensor weight_;
  size_t axis_;
  int64_t size_;
};

/// The nearest of the levels from `lowest` to `highest` that lie `step` apart.
Scalar nearestLevel(Scalar distance, Scalar step, int lowest, int highest) {
  return min(max(round(select(isEqual(step, 0), 0, distance / step)), lowest), highest);
}

Tensor named(Builder &b, const Tensor &tensor, const std::string &name) {
  b.graph()[tensor.id()].name = name;
  return tensor;
}

/// weight = level * scale, with levels from -127 to 127.
Scalar encodeInt8(const WeightGroups &groups, const std::string &name) {
  constexpr int kLimit = 127;
  Builder &b = groups.builder();
  const Tensor &weight = groups.weight();
  Tensor largest = groups.reduce(Combine::Max, [](Scalar x, const Index &) { return abs(x); });
  Tensor scales = named(
      b, b.map(largest.shape(), kScaleType, [&](const Index &at) { return largest(at) / kLimit; }),
      name + ".scales");
  Tensor levels =
      named(b,
            b.map(weight.shape(), DType::I8,
                  [&](const Index &at) {
                    return nearestLevel(weight(at), scales(groups.groupOf(at)), -kLimit, kLimit);
                  }),
            name + ".int8");
  Index at = variablesFor(weight.shape());
  return cast(levels(at), DType::F32) * scales(groups.groupOf(at));
}

/// For each group, weight = level * scale + offset, with levels from 0 to 15.
struct Line {
  static constexpr int kHighest = 15;
  Tensor scales;
  Tensor offsets;

  Scalar levelOf(Scalar x, const Index &group) const {
    return nearestLevel(x - offsets(group), scales(group), 0, kHighest);
  }
};

/// Starts from each group's extremes, then alternates rounding with a least-squares fit.
Line fitLine(const WeightGroups &groups) {
  Builder &b = groups.builder();
  auto itself = [](Scalar x, const Index &) { return x; };
  Tensor lows = groups.reduce(Combine::Min, itself);
  Tensor highs = groups.reduce(Combine::Max, itself);
  Tensor sums = groups.reduce(Combine::Sum, itself);
  Tensor counts = groups.reduce(Combine::Sum,
                                [](Scalar, const Index &) { return Scalar::real(1, DType::F32); });
  const Shape &shape = lows.shape();
  auto mean = [&](const Index &at) { return sums(at) / counts(at); };
  Line line{b.map(shape, DType::F32,
                  [&](const Index &at) { return (highs(at) - lows(at)) / Line::kHighest; }),
            lows};
  for (int refit = 0; refit < kRefits; ++refit) {
    Tensor levels =
        groups.reduce(Combine::Sum, [&](Scalar x, const Index &at) { return line.levelOf(x, at); });
    Tensor squares = groups.reduce(Combine::Sum, [&](Scalar x, const Index &at) {
      return line.levelOf(x, at) * line.levelOf(x, at);
    });
    Tensor products = groups.reduce(Combine::Sum, [&](Scalar x, const Index &at) {
      return line.levelOf(x, at) * (x - mean(at));
    });
    DType dtype = refit + 1 == kRefits ? kScaleType : DType::F32;
    Tensor scales = b.map(shape, dtype, [&](const Index &at) {
      Scalar spread = squares(at) - levels(at) * levels(at) / counts(at);
      return select(isLess(0, spread), products(at) / spread, 0);
    });
    line = {scales, b.map(shape, dtype, [&](const Index &at) {
              return mean(at) - scales(at) * levels(at) / counts(at);
            })};
  }
  return line;
}

/// Four bytes hold eight levels: the first four in their low halves, the others in their high
/// halves. So four neighbouring weights come from one vector load and one shift.
Scalar encodeInt4(const WeightGroups &groups, const std::string &name) {
  constexpr int kLanes = 4;
  constexpr int kBits = 4;
  Builder &b = groups.builder();
  const Tensor &weight = groups.weight();
  size_t axis = groups.axis();
  Line line = fitLine(groups);
  named(b, line.scales, name + ".scales");
  named(b, line.offsets, name + ".offsets");
  Shape shape = groups.with(weight.shape(), ceilDiv(weight.size(axis), 2 * kLanes) * kLanes);
  Tensor bytes =
      named(b,
            b.map(shape, DType::U8,
                  [&](const Index &at) {
                    Index low = groups.with(at, at[axis] + floorDiv(at[axis], kLanes) * kLanes);
                    auto level = [&](const Index &place) {
                      return cast(line.levelOf(weight.loadOrZero(place), groups.groupOf(low)),
                                  DType::I32);
                    };
                    return level(low) | (level(groups.with(low, low[axis] + kLanes)) << kBits);
                  }),
            name + ".int4");

  Index at = variablesFor(weight.shape());
  Scalar byte =
      bytes(groups.with(at, floorDiv(at[axis], 2 * kLanes) * kLanes + mod(at[axis], kLanes)));
  Scalar shift = Scalar::of(mod(floorDiv(at[axis], kLanes), 2) * kBits, DType::I32);
  Index group = groups.groupOf(at);
  return cast((byte >> shift) & Line::kHighest, DType::F32) * line.scales(group) +
         line.offsets(group);
}

/// The load of a float weight that `body` is, through any views and changes of precision.
std::optional<Scalar> loadedWeight(const Graph &graph, Scalar body) {
  while (isFloating(body.type())) {
    if (body.op() == ScalarOp::Narrow) {
      body = body.operand(0);
      continue;
    }
    if (body.op() != ScalarOp::Load || body.type() != DType::F32)
      break;
    const Value &value = graph[body->tensor];
    if (value.is<prim::Weight>() && value.rank() >= 2 && product(value.shape) != 0)
      return body;
    if (!value.is<prim::Map>())
      break;
    body = substitute(elementOf(value), body->index);
  }
  return std::nullopt;
}

/// How a weight is used as a matrix or a table.
struct MatrixUse {
  ValueId weight;
  /// The axis that is summed over, or that a table's rows run along.
  size_t axis;
};

std::optional<MatrixUse> productUse(const Graph &graph, const Value &product) {
  if (product.inner().size() != 1)
    return std::nullopt;
  const auto &sum = product.get<prim::Contraction>();
  for (auto [factor, other] : {std::pair(sum.rhs, sum.lhs), std::pair(sum.lhs, sum.rhs)}) {
    std::optional<Scalar> load = loadedWeight(graph, factor);
    // A depthwise convolution's weight has no axis of its own.
    if (!load || ((*load)->variables & ~other->variables) == 0)
      continue;
    const Index &index = (*load)->index;
    if (auto summed = std::ranges::find(index, product.innerVariables()[0]); summed != index.end())
      return MatrixUse{(*load)->tensor, static_cast<size_t>(summed - index.begin())};
  }
  return std::nullopt;
}

std::optional<MatrixUse> matrixUse(const Module &module, const Value &user) {
  const Graph &graph = module.entry();
  if (user.is<prim::Contraction>())
    return productUse(graph, user);
  if (!user.is<prim::Map>() || elementOf(user).op() != ScalarOp::Load ||
      module.nodes[user.sources.back()].op != "aten.embedding.default")
    return std::nullopt;
  std::optional<Scalar> load = loadedWeight(graph, elementOf(user));
  if (!load)
    return std::nullopt;
  return MatrixUse{(*load)->tensor, (*load)->index.size() - 1};
}

struct Candidate {
  size_t axis;
  /// The nodes that use it as a matrix or a table.
  std::vector<NodeId> sources;
  bool needsInt8 = false;
};

/// The candidates that lie in, or are used in, the modules that `flag` names.
std::set<ValueId> weightsInModules(const Module &module,
                                   const std::map<ValueId, Candidate> &weights,
                                   const std::vector<std::string> &paths, std::string_view flag,
                                   const FlagUses &uses) {
  std::set<ValueId> found;
  for (const std::string &path : paths) {
    bool matched = false;
    auto isWithin = [&](NodeId node) { return liesWithin(module.nodes[node].module, path); };
    for (const auto &[id, candidate] : weights)
      if (liesWithin(module.entry()[id].name, path) ||
          std::ranges::any_of(candidate.sources, isWithin)) {
        found.insert(id);
        matched = true;
      }
    uses.note(concat(flag, " ", path), matched,
              ": no linear layer or embedding lies in that module; give a path as named_modules() "
              "prints it");
  }
  return found;
}

std::map<ValueId, Candidate> chooseWeights(const Module &module, const Quantization &quantization,
                                           const FlagUses &uses) {
  const Graph &graph = module.entry();
  std::map<ValueId, Candidate> chosen;
  std::vector<bool> isConstant = graph.constantValues();
  std::vector<bool> asIntegers = valuesUsedAsIntegers(graph);
  for (ValueId id : graph.liveValues()) {
    const Value &user = graph[id];
    std::optional<MatrixUse> use =
        isConstant[id] || user.sources.empty() ? std::nullopt : matrixUse(module, user);
    if (use && asIntegers[id])
      asIntegers[use->weight] = true;
    if (use)
      chosen.try_emplace(use->weight, use->axis)
          .first->second.sources.push_back(user.sources.back());
  }
  for (ValueId id :
       weightsInModules(module, chosen, quantization.int8Modules, "--int8-module", uses))
    chosen.at(id).needsInt8 = true;
  for (ValueId id :
       weightsInModules(module, chosen, quantization.excludedModules, "--no-quantize-module", uses))
    chosen.erase(id);
  std::erase_if(chosen, [&](const auto &entry) {
    return asIntegers[entry.first] || !toleratesRounding(graph[entry.first]);
  });
  uses.note("--quantize", !chosen.empty(),
            " would have no effect: the model has no linear layer or embedding with float weights "
            "that may be quantized. Buffers, constants and tables of masks or ids are left as they "
            "are");
  return chosen;
}

} // namespace

void quantizeWeights(Module &module, const Quantization &quantization, const FlagUses &uses) {
  Graph &graph = module.entry();
  Builder b(module, graph);
  for (const auto &[id, candidate] : chooseWeights(module, quantization, uses)) {
    Value original = graph[id];
    b.setSource(candidate.sources[0]);
    WeightGroups groups(b, Tensor(graph, graph.add(original)), candidate.axis,
                        quantization.groupSize);
    bool isInt8 = candidate.needsInt8 || quantization.format == WeightFormat::Int8;
    Scalar decoded = isInt8 ? encodeInt8(groups, original.name) : encodeInt4(groups, original.name);
    graph[id] = mapLike(original, original.dtype, original.shape, cast(decoded, original.dtype));
    graph[id].sources = {candidate.sources[0]};
  }
}

} // namespace pumice
