// Matches meaning, not operator names: maps are seen through, and the softmax's reductions must
// then hold the very same interned expression as the numerator.
#include "pumice/IR/Axes.h"
#include "pumice/IR/Edit.h"
#include "pumice/IR/Rewrite.h"
#include "pumice/Symbolic/Analysis.h"
#include "pumice/Transforms/Passes.h"

#include <algorithm>
#include <cmath>

namespace pumice {
namespace {

/// A decomposed softmax with its scale and masks is well under this many maps deep.
constexpr int kDeepestChain = 12;
/// The CPU gains nothing but memory, by taking so many a part at a time.
constexpr int64_t kManyScores = int64_t{1} << 25;

Scalar withoutRounding(Scalar scalar) {
  while (scalar.op() == ScalarOp::Narrow)
    scalar = scalar.operand(0);
  return scalar;
}

Scalar minusInfinity() { return Scalar::real(-INFINITY, DType::F32); }

std::optional<size_t> onlyLoop(const Shape &extents) {
  auto loops = [](Expr extent) { return extent != 1; };
  if (std::ranges::count_if(extents, loops) != 1)
    return std::nullopt;
  return std::ranges::find_if(extents, loops) - extents.begin();
}

class AttentionMatcher {
public:
  AttentionMatcher(Graph &graph, const std::vector<int> &depths, ValueId output)
      : graph_(graph), depths_(depths), output_(output), work_(graph[output]),
        second_(work_.get<prim::Contraction>()) {}

  void run(int64_t widestHead) {
    std::optional<size_t> loop = onlyLoop(second_.inner);
    if (!loop || work_.rank() == 0 || second_.addend.constant() != 0 ||
        second_.lhs.type() != DType::F32)
      return;
    key_ = work_.innerVariables()[*loop];
    Expr scores = product(erased(work_.shape, work_.rank() - 1)) * key_->operands[0];
    if (work_.onCpu && upperBound(scores).value_or(0) < kManyScores)
      return;
    std::optional<Scalar> score = scoreOfSoftmax(expand(second_.lhs));
    if (!score)
      return;
    for (Scalar load : loadsOf(*score))
      if (graph_[load->tensor].is<prim::Contraction>() && !load->zeroOutside &&
          isBeside(graph_[load->tensor]) && replace(*score, load, widestHead))
        return;
  }

private:
  bool isBeside(const Value &value) const { return value.onCpu == work_.onCpu; }

  /// Sees through the maps that lead back to a product or a reduction.
  Scalar expand(Scalar scalar) {
    return Rewriter([&](Scalar part) {
      if (part.op() != ScalarOp::Load || part->tensor >= depths_.size() ||
          depths_[part->tensor] <= 0 || depths_[part->tensor] > kDeepestChain ||
          !isBeside(graph_[part->tensor]))
        return part;
      absorb(graph_[part->tensor]);
      return expand(inlinedLoad(graph_, part));
    })(scalar);
  }

  /// The primitive that `load` reads, at that place, with `along` as its one loop.
  template <class Kind> Kind primitiveAt(Scalar load, Expr along) {
    const Value &value = graph_[load->tensor];
    Index values = load->index;
    for (Expr extent : value.inner())
      values.push_back(extent == 1 ? 0 : along);
    Rewriter placed = Rewriter::substituting(std::move(values));
    Primitive primitive = value.primitive;
    rewriteBodies(primitive, std::ref(placed));
    absorb(value);
    return std::get<Kind>(primitive);
  }

  void absorb(const Value &matched) {
    absorbSources(work_, matched);
    work_.keepsPrecision |= matched.keepsPrecision;
  }

  bool reducesOverKeys(Scalar load, Combine combine, Scalar term) {
    if (load.op() != ScalarOp::Load || load.uses(key_->number))
      return false;
    const Value &value = graph_[load->tensor];
    return value.is<prim::Reduce>() && value.get<prim::Reduce>().combine == combine &&
           isBeside(value) && onlyLoop(value.inner()) &&
           product(value.inner()) == key_->operands[0] &&
           expand(primitiveAt<prim::Reduce>(load, key_).term) == term;
  }

  std::optional<Scalar> scoreOfSoftmax(Scalar weight) {
    weight = withoutRounding(weight);
    std::optional<Scalar> emptyRow, occupiedRow;
    while (weight.op() == ScalarOp::Select) {
      bool zeroIfTrue = weight.operand(1).constant() == 0;
      std::optional<Scalar> &test = zeroIfTrue ? emptyRow : occupiedRow;
      if (test || (!zeroIfTrue && weight.operand(2).constant() != 0))
        return std::nullopt;
      test = weight.operand(0);
      weight = withoutRounding(weight.operand(zeroIfTrue ? 2 : 1));
    }
    if (weight.op() != ScalarOp::Div || weight.operand(0).op() != ScalarOp::Exp ||
        weight.operand(0).operand(0).op() != ScalarOp::Sub)
      return std::nullopt;
    Scalar shifted = weight.operand(0).operand(0);
    Scalar score = shifted.operand(0), largest = shifted.operand(1);
    bool matches = reducesOverKeys(largest, Combine::Max, score) &&
                   reducesOverKeys(weight.operand(1), Combine::Sum, weight.operand(0)) &&
                   (!emptyRow || *emptyRow == isEqual(largest, minusInfinity())) &&
                   (!occupiedRow ||
                    reducesOverKeys(*occupiedRow, Combine::Max, ~isEqual(score, minusInfinity())));
    zeroMaskedRows_ = emptyRow || occupiedRow;
    return matches ? std::optional(score) : std::nullopt;
  }

  /// Moves a uniform factor from an operand to the score, which leaves the operand a plain load.
  Scalar withoutFactor(Scalar operand, Scalar &dot) {
    if (operand.op() != ScalarOp::Load || !graph_[operand->tensor].is<prim::Map>())
      return operand;
    Scalar scaled = withoutRounding(inlinedLoad(graph_, operand));
    if (scaled.op() != ScalarOp::Mul || scaled.operand(1)->variables != 0 ||
        scaled.operand(0).op() != ScalarOp::Load || !isBeside(graph_[operand->tensor]))
      return operand;
    absorb(graph_[operand->tensor]);
    dot = dot * scaled.operand(1);
    return scaled.operand(0);
  }

  bool replace(Scalar score, Scalar product, int64_t widestHead) {
    const Value &scores = graph_[product->tensor];
    std::optional<int64_t> depth = pumice::product(scores.inner()).constant();
    if (!onlyLoop(scores.inner()) || !depth || *depth > widestHead || product.type() != DType::F32)
      return false;
    Shape extents = work_.extents();
    auto first = primitiveAt<prim::Contraction>(product, Expr::variable(extents.size(), *depth));
    Scalar dot = Scalar::partial(0, DType::F32), value = second_.rhs;
    Scalar query = withoutFactor(first.lhs, dot), key = withoutFactor(first.rhs, dot);
    if (query.uses(key_->number))
      return false;
    if (first.addend.constant() != 0)
      dot = dot + first.addend;
    score = Rewriter([&](Scalar part) { return part == product ? dot : part; })(score);

    std::optional<size_t> features, queries;
    for (size_t id = 0; id < work_.rank(); ++id) {
      if (value.uses(id) && !query.uses(id) && !key.uses(id) && !score.uses(id))
        features = id;
      if (query.uses(id) && !key.uses(id) && !value.uses(id))
        queries = id;
    }
    if (!features || extents[*features].constant().value_or(INT64_MAX) > widestHead)
      return false;

    // Reorder the axes to (batch..., queries, features); the old value becomes a view of that.
    Value attention = work_;
    attention.shape.clear();
    Index variables = variablesFor(extents), renamed(extents.size() + 1), at;
    auto addAxis = [&](std::optional<size_t> id) {
      if (id)
        renamed[*id] = Expr::variable(attention.rank(), extents[*id]);
      attention.shape.push_back(id ? extents[*id] : 1);
      at.push_back(id ? variables[*id] : 0);
    };
    for (size_t id = 0; id < work_.rank(); ++id)
      if (id != features && id != queries)
        addAxis(id);
    addAxis(queries);
    addAxis(features);
    Expr keys = key_->operands[0];
    renamed[key_->number] = Expr::variable(attention.rank(), keys);
    renamed.back() = Expr::variable(attention.rank() + 1, *depth);
    Rewriter rename = Rewriter::substituting(renamed);
    attention.primitive =
        prim::Attention{keys,          *depth, rename(query),  rename(key), rename(value),
                        rename(score), {},     zeroMaskedRows_};
    ValueId id = graph_.add(std::move(attention));
    graph_[output_] = mapLike(work_, work_.dtype, work_.shape, graph_.load(id, at));
    return true;
  }

  Graph &graph_;
  const std::vector<int> &depths_;
  ValueId output_;
  /// The second product, gathering the sources of all that is matched.
  Value work_;
  prim::Contraction second_;
  Expr key_;
  bool zeroMaskedRows_ = false;
};

} // namespace

void recognizeAttention(Graph &graph, const Target &target) {
  // The kernel keeps a few rows of queries, keys and values in shared memory.
  int64_t widestHead = std::min<int64_t>(256, target.maxComputeSharedMemorySize / 64);
  // For a map: the most maps between it and a product or reduction. Otherwise 0.
  std::vector<int> depths(graph.values.size());
  std::vector<bool> constant = graph.constantValues(), exponential(graph.values.size());
  for (ValueId id : graph.liveValues()) {
    const Value &value = graph[id];
    if (constant[id])
      continue;
    if (value.is<prim::Map>()) {
      exponential[id] = contains(elementOf(value), ScalarOp::Exp);
      for (Scalar load : loadsOf(value.bodies())) {
        const Value &operand = graph[load->tensor];
        exponential[id] = exponential[id] || exponential[load->tensor];
        if (depths[load->tensor] > 0 || operand.is<prim::Reduce>() ||
            (operand.is<prim::Contraction>() && !constant[load->tensor]))
          depths[id] = std::max(depths[id], depths[load->tensor] + 1);
      }
    } else if (value.is<prim::Contraction>()) {
      std::vector<Scalar> loads = loadsOf(value.get<prim::Contraction>().lhs);
      if (std::ranges::any_of(loads, [&](Scalar load) { return exponential[load->tensor]; }))
        AttentionMatcher(graph, depths, id).run(widestHead);
    }
  }
}

} // namespace pumice
