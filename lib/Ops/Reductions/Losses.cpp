// Losses.
#include "Common/Lowering.h"
#include "Elementwise/Families.h"
#include "pumice/Symbolic/Analysis.h"

#include <numbers>

namespace pumice::ops {
namespace {

/// PyTorch's numbering of a loss's `reduction`.
constexpr int64_t kUnreduced = 0;
constexpr int64_t kAveraged = 1;
constexpr int64_t kSummed = 2;

/// `terms` are in the compute type of `dtype`.
Tensor finishLoss(Builder &b, const Tensor &terms, int64_t reduction, DType dtype) {
  require(kUnreduced <= reduction && reduction <= kSummed, "reduction is ", reduction);
  Reduction all(terms.shape(), {}, false);
  if (reduction == kUnreduced)
    return convert(b, terms, dtype);
  if (reduction == kAveraged)
    return meanOf(b, all, dtype, terms);
  return all.apply(b, Combine::Sum, dtype, terms);
}

Tensor lossOf(Builder &b, const Operands &operands, int64_t reduction,
              const std::function<Scalar(const Scalars &)> &term) {
  DType dtype = floatingType(resultType(operands));
  return finishLoss(b, pointwise(b, operands, computeType(dtype), computeType(dtype), term),
                    reduction, dtype);
}

Op plainLoss(std::string_view name, BinaryFunction term) {
  return {concat(name, "(Tensor self, Tensor target, int reduction=Mean) -> Tensor"),
          {outputDTypes(0, kFloats)},
          [=](Builder &b, const Tensor &self, const Tensor &target, int64_t reduction) {
            return lossOf(b, {self, target}, reduction,
                          [=](const Scalars &x) { return term(x[0], x[1]); });
          }};
}
const Op kL1Loss = plainLoss("l1_loss", [](Scalar x, Scalar y) { return abs(x - y); });
const Op kMseLoss = plainLoss("mse_loss", [](Scalar x, Scalar y) { return (x - y) * (x - y); });
const Op kSoftMarginLoss =
    plainLoss("soft_margin_loss", [](Scalar x, Scalar y) { return softplus(-x * y); });

/// A loss of the absolute error and a threshold.
Op robustLoss(std::string_view schema, BinaryFunction term) {
  return {schema,
          {outputDTypes(0, kFloats)},
          [=](Builder &b, const Tensor &self, const Tensor &target, int64_t reduction,
              Number threshold) {
            return lossOf(b, {self, target, threshold}, reduction,
                          [=](const Scalars &x) { return term(abs(x[0] - x[1]), x[2]); });
          }};
}
const Op kSmoothL1Loss = robustLoss(
    "smooth_l1_loss(Tensor self, Tensor target, int reduction=Mean, float beta=1.0) -> Tensor",
    [](Scalar error, Scalar beta) {
      return select(isLess(error, beta), 0.5 * error * error / beta, error - 0.5 * beta);
    });
const Op kHuberLoss = robustLoss(
    "huber_loss(Tensor self, Tensor target, int reduction=Mean, float delta=1.0) -> Tensor",
    [](Scalar error, Scalar delta) {
      return select(isLess(error, delta), 0.5 * error * error, delta * (error - 0.5 * delta));
    });

Operand weightOrOne(const MaybeTensor &weight) { return weight ? Operand(*weight) : Number{1}; }

const Op kBinaryCrossEntropy(
    "binary_cross_entropy(Tensor self, Tensor target, Tensor? weight=None, int reduction=Mean) -> "
    "Tensor",
    {dtypes("self", kFloats)},
    [](Builder &b, const Tensor &self, const Tensor &target, const MaybeTensor &weight,
       int64_t reduction) {
      return lossOf(b, {self, target, weightOrOne(weight)}, reduction, [&](const Scalars &x) {
        Scalar p =
            b.check(x[0], isAtMost(0, x[0]) & isAtMost(x[0], 1), "an input is outside [0, 1]");
        return ((x[1] - 1) * max(log1p(-p), -100) - x[1] * max(log(p), -100)) * x[2];
      });
    });
const Op kBinaryCrossEntropyWithLogits(
    "binary_cross_entropy_with_logits(Tensor self, Tensor target, Tensor? weight=None, "
    "Tensor? pos_weight=None, int reduction=Mean) -> Tensor",
    {dtypes("self", kFloats), dtypes("target", kFloats), dtypes("pos_weight", kWideNumbers)},
    [](Builder &b, const Tensor &self, const Tensor &target, const MaybeTensor &weight,
       const MaybeTensor &positiveWeight, int64_t reduction) {
      Tensor loss =
          lossOf(b, {self, target, weightOrOne(weight), weightOrOne(positiveWeight)}, reduction,
                 [](const Scalars &x) {
                   return ((1 - x[1]) * x[0] + ((x[3] - 1) * x[1] + 1) * softplus(-x[0])) * x[2];
                 });
      return convert(b, loss, target.dtype());
    });

const Op kKlDiv(
    "kl_div(Tensor self, Tensor target, int reduction=Mean, *, bool log_target=False) -> Tensor",
    {dtypes("self", kFloats), dtypes("target", kFloats)},
    [](Builder &b, const Tensor &self, const Tensor &target, int64_t reduction, bool isLog) {
      return lossOf(b, {self, target}, reduction, [=](const Scalars &x) {
        return isLog ? exp(x[1]) * (x[1] - x[0])
                     : timesLogarithm(x[1], log(x[1]), x[1]) - x[1] * x[0];
      });
    });

Tensor poissonLoss(Builder &b, const Tensor &input, const Tensor &target, bool isLog,
                   bool addsStirling, Number eps, int64_t reduction) {
  DType common = resultType({input, target}), floating = floatingType(input.dtype());
  Operands operands{convert(b, input, isLog ? promoteTypes(floating, common) : floating), target,
                    eps};
  // A product of integers wraps.
  bool wraps = isLog && !isFloating(common);
  if (wraps)
    operands.emplace_back(combined(b, ScalarOp::Mul, target, input));
  return lossOf(b, operands, reduction, [=](const Scalars &x) {
    Scalar count = x[1];
    Scalar loss =
        isLog ? exp(x[0]) - (wraps ? x[3] : count * x[0]) : x[0] - count * log(x[0] + x[2]);
    Scalar stirling = count * log(count) - count + 0.5 * log(2 * std::numbers::pi * count);
    return addsStirling ? loss + select(isAtMost(count, 1), 0, stirling) : loss;
  });
}
const Op kPoissonLoss("poisson_nll_loss(Tensor input, Tensor target, bool log_input, bool full, "
                      "float eps, int reduction) -> Tensor",
                      {outputDTypes(0, kFloats)}, poissonLoss);

const Op kMarginRankingLoss("margin_ranking_loss(Tensor input1, Tensor input2, Tensor target, "
                            "float margin=0.0, int reduction=Mean) -> Tensor",
                            {dtypes("input1", kWideNumbers), dtypes("target", kWideNumbers)},
                            [](Builder &b, const Tensor &first, const Tensor &second,
                               const Tensor &target, Number margin, int64_t reduction) {
                              Tensor lead = combined(b, ScalarOp::Mul, target,
                                                     combined(b, ScalarOp::Sub, second, first));
                              return lossOf(b, {lead, margin}, reduction,
                                            [](const Scalars &x) { return max(x[0] + x[1], 0); });
                            });
const Op kHingeEmbeddingLoss("hinge_embedding_loss(Tensor self, Tensor target, float margin=1.0, "
                             "int reduction=Mean) -> Tensor",
                             {dtypes("self", kFloats)},
                             [](Builder &b, const Tensor &self, const Tensor &target, Number margin,
                                int64_t reduction) {
                               return lossOf(b, {self, convert(b, target, self.dtype()), margin},
                                             reduction, [](const Scalars &x) {
                                               return select(isEqual(x[1], 1), 0,
                                                             max(x[2] - x[0], 0)) +
                                                      select(isEqual(x[1], -1), 0, x[0]);
                                             });
                             });

Tensor cosineEmbeddingLoss(Builder &b, const Tensor &first, const Tensor &second,
                           const Tensor &target, Number margin, int64_t reduction) {
  DType dtype = promoteTypes(floatingType(first.dtype()), floatingType(second.dtype()));
  auto dot = [&](const Tensor &x, const Tensor &y) {
    Tensor terms = isFloating(resultType({x, y}))
                       ? pointwise(b, {x, y}, dtype, computeType(dtype),
                                   [](const Scalars &pair) { return pair[0] * pair[1]; })
                       : combined(b, ScalarOp::Mul, x, y);
    return sumOver(b, terms, {-1}, false, {});
  };
  Operands operands{dot(first, second), dot(first, first), dot(second, second), target, margin};
  Tensor terms =
      pointwise(b, operands, computeType(dtype), computeType(dtype), [](const Scalars &x) {
        Scalar cosine = x[0] / sqrt((x[1] + 1e-12) * (x[2] + 1e-12));
        return select(isEqual(x[3], 1), 1 - cosine,
                      select(isEqual(x[3], -1), max(cosine - x[4], 0), 0));
      });
  return finishLoss(b, terms, reduction, dtype);
}
const Op kCosineEmbeddingLoss("cosine_embedding_loss(Tensor input1, Tensor input2, Tensor target, "
                              "float margin=0.0, int reduction=Mean) -> Tensor",
                              {ranks("input1", 1, 2), ranks("input2", 1, 2), ranks("target", 0, 1)},
                              cosineEmbeddingLoss);

const Op kTripletMarginLoss(
    "triplet_margin_loss(Tensor anchor, Tensor positive, Tensor negative, float margin=1.0, float "
    "p=2.0, "
    "float eps=1e-06, bool swap=False, int reduction=Mean) -> Tensor",
    {dtypes("anchor", kWideNumbers), dtypes("positive", kWideNumbers)},
    [](Builder &b, const Tensor &anchor, const Tensor &positive, const Tensor &negative,
       Number margin, double p, Number eps, bool swaps, int64_t reduction) {
      auto between = [&](const Tensor &x, const Tensor &y) {
        return distance(b, x, y, p, eps, {-1}, false);
      };
      Tensor far = between(anchor, negative);
      return lossOf(
          b, {margin, between(anchor, positive), far, swaps ? between(positive, negative) : far},
          reduction, [](const Scalars &x) { return max(x[0] + x[1] - min(x[2], x[3]), 0); });
    });

Tensor multiMarginLoss(Builder &b, const Tensor &self, const Tensor &target, double p,
                       Number margin, const MaybeTensor &weight, int64_t reduction) {
  Tensor scores = atLeast(b, {self}, 2)[0];
  Tensor labels = reshape(b, target, {scores.size(0)});
  DType wide = computeType(self.dtype());
  Tensor terms = meanOf(b, {scores.shape(), {1}, false}, wide, [&](const Index &at) {
    Expr label = b.checkedIndex(labels({at[0]}), scores.size(1), false);
    Scalar excess = margin.as(wide) - scores({at[0], label}) + scores(at);
    Scalar term = powerOf(excess, p);
    return select(~holds(isEqual(at[1], label)) & isLess(0, excess),
                  weight ? term * flatten(b, *weight)({label}) : term, 0);
  });
  return finishLoss(b, reshape(b, terms, target.shape()), reduction, self.dtype());
}
const Op
    kMultiMarginLoss("multi_margin_loss(Tensor self, Tensor target, Scalar p=1, Scalar margin=1, "
                     "Tensor? weight=None, int reduction=Mean) -> Tensor",
                     {dtypes("self", kFloats), ranks("self", 0, 2), dtypes("target", {DType::I64}),
                      ranks("target", 0, 1)},
                     multiMarginLoss);

/// With more, it pays to tell the host how long the longest list of classes is.
constexpr int64_t kMostClassesUncounted = 256;

/// Each row of `target` lists classes, up to its first negative item.
Tensors multilabelMarginLoss(Builder &b, const Tensor &self, const Tensor &target,
                             int64_t reduction) {
  Tensor scores = atLeast(b, {self}, 2)[0];
  Tensor labels = reshape(b, target, scores.shape());
  Expr classes = scores.size(1);
  DType wide = computeType(self.dtype());
  Tensor isListed = b.scan(Combine::Min, labels.shape(), DType::Bool, 1,
                           [&](const Index &at) { return isAtMost(0, labels(at)); });
  auto labelAt = [&](const Index &item) {
    return b.checkedIndex(select(isListed(item), labels(item), 0), classes, false);
  };
  Tensor isTarget = b.scatter(
      Combine::Replace, scores.shape(), DType::Bool,
      [](const Index &) { return Scalar::boolean(false); }, labels.shape(),
      [&](const Index &item) {
        return Builder::Update{{item[0], labelAt(item)}, Scalar::boolean(true), isListed(item)};
      });
  Expr longest = classes;
  if (!provably(isAtMost(classes, kMostClassesUncounted))) {
    Tensor last = b.reduce(Combine::Max, {}, DType::I64, labels.shape(),
                           [&](const Index &, const Index &item) {
                             return select(isListed(item), Scalar::of(item[1] + 1, DType::I64), 0);
                           });
    longest = min(b.read(max(last({}), 0), {.lower = 0}), classes);
  }
  Tensor terms = b.reduce(Combine::Sum, {scores.size(0)}, wide, {longest, classes},
                          [&](const Index &row, const Index &pair) {
                            Index item{row[0], pair[0]};
                            Index other{row[0], pair[1]};
                            Scalar excess = 1 - scores({row[0], labelAt(item)}) + scores(other);
                            return select(isListed(item) & ~isTarget(other) & isLess(0, excess),
                                          excess / Scalar::of(classes, wide), 0);
                          });
  return {finishLoss(b, reshape(b, terms, self.rank() < 2 ? Shape() : terms.shape()), reduction,
                     self.dtype()),
          reshape(b, convert(b, isTarget, self.dtype()), target.shape())};
}
const Op kMultilabelMarginLoss(
    {"multilabel_margin_loss(Tensor self, Tensor target, int reduction=Mean) -> Tensor",
     "multilabel_margin_loss_forward(Tensor self, Tensor target, int reduction) -> (Tensor output, "
     "Tensor is_target)"},
    {dtypes("self", kFloats), ranks("self", 0, 2), dtypes("target", {DType::I64})},
    multilabelMarginLoss);

/// The likelihood loss of each item's class, mixed with that of all classes by `smoothing`.
/// Gives the total weight too.
Tensors classLoss(Builder &b, const Tensor &logShares, const Tensor &target,
                  const MaybeTensor &weight, int64_t reduction, Expr ignored, double smoothing) {
  size_t axis = logShares.rank() > 1 ? 1 : 0;
  Expr classes = logShares.size(axis);
  DType wide = computeType(logShares.dtype());
  Tensor labels = reshape(b, convert(b, target, DType::I64), erased(logShares.shape(), axis));
  auto weightOf = [&](Expr label) { return weightOrOne(weight)({label}, {classes}, wide); };
  auto counts = [&](const Index &at) {
    return ~isEqual(labels(at), Scalar::of(ignored, DType::I64));
  };
  auto labelAt = [&](const Index &at) {
    return b.checkedIndex(select(counts(at), labels(at), 0), classes, false);
  };
  Reduction items(logShares.shape(), {static_cast<int64_t>(axis)}, false);
  Tensor uniform =
      meanOf(b, items, wide, [&](const Index &at) { return logShares(at) * weightOf(at[axis]); });
  Tensor terms = b.map(labels.shape(), wide, [&](const Index &at) {
    Scalar own = logShares(inserted(at, axis, labelAt(at))) * weightOf(labelAt(at));
    return select(counts(at),
                  smoothing == 0 ? -own : (smoothing - 1) * own - smoothing * uniform(at), 0);
  });
  Tensor total =
      Reduction(labels.shape(), {}, false).apply(b, Combine::Sum, wide, [&](const Index &at) {
        return select(counts(at), weightOf(labelAt(at)), 0);
      });
  Tensor totalWeight = convert(b, total, logShares.dtype());
  if (reduction == kUnreduced && labels.rank() > 0)
    totalWeight = full(b, {}, logShares.dtype(), {});
  if (reduction != kAveraged)
    return {finishLoss(b, terms, reduction, logShares.dtype()), totalWeight};
  Tensor sum = finishLoss(b, terms, kSummed, wide);
  return {b.map({}, logShares.dtype(), [&](const Index &) { return sum({}) / total({}); }),
          totalWeight};
}
const Op kNllLoss({"nll_loss(Tensor self, Tensor target, Tensor? weight=None, int reduction=Mean, "
                   "SymInt ignore_index=-100) -> Tensor",
                   "nll_loss2d(Tensor self, Tensor target, Tensor? weight=None, int "
                   "reduction=Mean, SymInt ignore_index=-100) -> Tensor",
                   "nll_loss_nd(Tensor self, Tensor target, Tensor? weight=None, int "
                   "reduction=Mean, SymInt ignore_index=-100) -> Tensor",
                   "nll_loss_forward(Tensor self, Tensor target, Tensor? weight, int reduction, "
                   "SymInt ignore_index) -> (Tensor output, Tensor total_weight)"},
                  {dtypes("self", kFloats), ranks("self", 1), dtypes("target", kIntegers),
                   ranks("weight", 1, 1)},
                  [](Builder &b, const Tensor &self, const Tensor &target,
                     const MaybeTensor &weight, int64_t reduction, Expr ignored) {
                    return classLoss(b, self, target, weight, reduction, ignored, 0);
                  });

/// `target` holds either classes or the probability of each class.
Tensor crossEntropy(Builder &b, const Tensor &self, const Tensor &target, const MaybeTensor &weight,
                    int64_t reduction, Expr ignored, double smoothing) {
  size_t axis = self.rank() > 1 ? 1 : 0;
  DType wide = computeType(self.dtype());
  Tensor logShares = logSoftmax(b, self, static_cast<int64_t>(axis), wide);
  if (!isFloating(target.dtype()))
    return convert(b, classLoss(b, logShares, target, weight, reduction, ignored, smoothing)[0],
                   self.dtype());
  Tensor shares = expand(b, convert(b, target, wide), self.shape());
  Reduction items(self.shape(), {static_cast<int64_t>(axis)}, false);
  Tensor terms = items.apply(b, Combine::Sum, wide, [&](const Index &at) {
    Scalar share = shares(at) * (1 - smoothing) + smoothing / Scalar::of(items.count(), wide);
    return -logShares(at) * share * weightOrOne(weight)({at[axis]}, items.inner(), wide);
  });
  return finishLoss(b, terms, reduction, promoteTypes(self.dtype(), target.dtype()));
}
const Op kCrossEntropy(
    "cross_entropy_loss(Tensor self, Tensor target, Tensor? weight=None, int reduction=Mean, "
    "SymInt ignore_index=-100, float label_smoothing=0.0) -> Tensor",
    {dtypes("self", kFloats), ranks("self", 1), ranks("weight", 1, 1)}, crossEntropy);

} // namespace
} // namespace pumice::ops
