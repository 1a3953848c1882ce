// Random operators. They follow PyTorch's distributions, but not its sequence of numbers.
#include "Indexing/Positions.h"
#include "Ordering/Sorted.h"
#include "Random/Stream.h"

#include <numbers>

namespace pumice::ops {
namespace {

using MaybeDType = std::optional<DType>;
using Sampler = std::function<Scalar(const RandomStream &, const Index &at)>;

Tensor drawElements(Builder &b, const Shape &shape, DType dtype, const Sampler &sample) {
  for (Expr size : shape)
    b.guard(isAtMost(0, size), "a size must not be negative");
  RandomStream stream(b, shape);
  return b.map(shape, dtype, [&](const Index &at) { return sample(stream, at); });
}

using Standard = Scalar (RandomStream::*)(const Index &, DType) const;

auto standardOfSize(Standard distribution) {
  return [=](Builder &b, const Shape &size, MaybeDType given) {
    DType dtype = given.value_or(DType::F32);
    return drawElements(b, size, dtype, [&](const RandomStream &stream, const Index &at) {
      return (stream.*distribution)(at, dtype);
    });
  };
}
auto standardLike(Standard distribution) {
  return [=](Builder &b, const Tensor &self, MaybeDType given) {
    return standardOfSize(distribution)(b, self.shape(), given.value_or(self.dtype()));
  };
}
const Op kRand("rand(SymInt[] size, *, ScalarType? dtype=None, Layout? layout=None, "
               "Device? device=None, bool? pin_memory=None) -> Tensor",
               {outputDTypes(0, kFloats)}, standardOfSize(&RandomStream::uniform));
const Op kRandn("randn(SymInt[] size, *, ScalarType? dtype=None, Layout? layout=None, "
                "Device? device=None, bool? pin_memory=None) -> Tensor",
                {outputDTypes(0, kFloats)}, standardOfSize(&RandomStream::normal));
const Op kRandLike("rand_like(Tensor self, *, ScalarType? dtype=None, Layout? layout=None, "
                   "Device? device=None, bool? pin_memory=None, MemoryFormat? memory_format=None) "
                   "-> Tensor",
                   {outputDTypes(0, kFloats)}, standardLike(&RandomStream::uniform));
const Op kRandnLike("randn_like(Tensor self, *, ScalarType? dtype=None, Layout? layout=None, "
                    "Device? device=None, bool? pin_memory=None, MemoryFormat? memory_format=None) "
                    "-> Tensor",
                    {outputDTypes(0, kFloats)}, standardLike(&RandomStream::normal));

/// From `low` up to, but without, `high`.
Tensor drawIntegers(Builder &b, const Shape &shape, DType dtype, Expr low, Expr high) {
  b.guard(isLess(low, high), "the range of a random integer must not be empty");
  return drawElements(b, shape, dtype, [&](const RandomStream &stream, const Index &at) {
    Scalar first = Scalar::of(low, DType::I64);
    return stream.integer(at) % (Scalar::of(high, DType::I64) - first) + first;
  });
}
const Op kRandintRange("randint.low(SymInt low, SymInt high, SymInt[] size, *, "
                       "ScalarType? dtype=long, Layout? layout=None, Device? device=None, "
                       "bool? pin_memory=None) -> Tensor",
                       {},
                       [](Builder &b, Expr low, Expr high, const Shape &size, MaybeDType dtype) {
                         return drawIntegers(b, size, dtype.value_or(DType::F32), low, high);
                       });
const Op kRandint("randint(SymInt high, SymInt[] size, *, ScalarType? dtype=long, "
                  "Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor",
                  {}, [](Builder &b, Expr high, const Shape &size, MaybeDType dtype) {
                    return drawIntegers(b, size, dtype.value_or(DType::F32), 0, high);
                  });
const Op kRandintRangeLike(
    "randint_like.low_dtype(Tensor self, SymInt low, SymInt high, *, ScalarType? dtype=None, "
    "Layout? layout=None, Device? device=None, bool? pin_memory=None, "
    "MemoryFormat? memory_format=None) -> Tensor",
    {}, [](Builder &b, const Tensor &self, Expr low, Expr high, MaybeDType dtype) {
      return drawIntegers(b, self.shape(), dtype.value_or(self.dtype()), low, high);
    });
const Op kRandintLike(
    "randint_like(Tensor self, SymInt high, *, ScalarType? dtype=None, Layout? layout=None, "
    "Device? device=None, bool? pin_memory=None, MemoryFormat? memory_format=None) -> Tensor",
    {}, [](Builder &b, const Tensor &self, Expr high, MaybeDType dtype) {
      return drawIntegers(b, self.shape(), dtype.value_or(self.dtype()), 0, high);
    });
const Op kRandomRange(
    "random.from(Tensor self, int from, int? to, *, Generator? generator=None) -> Tensor", {},
    [](Builder &b, const Tensor &self, Expr from, std::optional<Expr> to) {
      require(to.has_value(), "to is None; give the end of the range");
      return drawIntegers(b, self.shape(), self.dtype(), from, to.value_or(0));
    });
const Op kRandomBelow("random.to(Tensor self, int to, *, Generator? generator=None) -> Tensor", {},
                      [](Builder &b, const Tensor &self, Expr to) {
                        return drawIntegers(b, self.shape(), self.dtype(), 0, to);
                      });

Tensor randomPermutation(Builder &b, Expr n, MaybeDType dtype) {
  Tensor keys = drawElements(b, {n}, DType::I64, &RandomStream::integer);
  return convert(b, b.sort({n}, 0, false, keys), dtype.value_or(DType::I64));
}
const Op kRandperm("randperm(SymInt n, *, ScalarType? dtype=long, Layout? layout=None, "
                   "Device? device=None, bool? pin_memory=None) -> Tensor",
                   {outputDTypes(0, kNumbers)}, randomPermutation);

Tensor drawNormal(Builder &b, const Shape &shape, DType dtype, const Operand &mean,
                  const Operand &deviation) {
  return drawElements(b, shape, dtype, [&](const RandomStream &stream, const Index &at) {
    return stream.normal(at, dtype) * deviation(at, shape, dtype) + mean(at, shape, dtype);
  });
}
const Op kNormal(
    {"normal.Tensor_Tensor(Tensor mean, Tensor std, *, Generator? generator=None) -> Tensor",
     "normal.Tensor_float(Tensor mean, float std=1, *, Generator? generator=None) -> Tensor",
     "normal.float_Tensor(float mean, Tensor std, *, Generator? generator=None) -> Tensor"},
    {dtypes("mean", kFloats), dtypes("std", kFloats)},
    [](Builder &b, const Operand &mean, const Operand &deviation) {
      return drawNormal(b, broadcastShapes(b, mean.shape(), deviation.shape()),
                        mean.tensor() ? mean.dtype() : deviation.dtype(), mean, deviation);
    });
const Op kNormalOfSize(
    "normal.float_float(float mean, float std, SymInt[] size, *, Generator? generator=None, "
    "ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) "
    "-> Tensor",
    {outputDTypes(0, kFloats)},
    [](Builder &b, Number mean, Number deviation, const Shape &size, const Argument &,
       MaybeDType dtype) {
      return drawNormal(b, size, dtype.value_or(DType::F32), mean, deviation);
    });

/// An operator that fills a tensor like `self` from a distribution with two parameters.
template <class Distribution> auto fillingLike(Distribution sample) {
  return [=](Builder &b, const Tensor &self, Number first, Number second) {
    DType dtype = self.dtype();
    return drawElements(b, self.shape(), dtype, [&](const RandomStream &stream, const Index &at) {
      return sample(stream, at, dtype, first.as(dtype), second.as(dtype));
    });
  };
}
const Op kUniform(
    "uniform(Tensor self, float from=0, float to=1, *, Generator? generator=None) -> Tensor",
    {dtypes("self", kFloats)},
    fillingLike([](const RandomStream &stream, const Index &at, DType dtype, Scalar from,
                   Scalar to) { return stream.uniform(at, dtype) * (to - from) + from; }));
const Op kNormalLike(
    "normal_functional(Tensor self, float mean=0, float std=1, *, Generator? generator=None) "
    "-> Tensor",
    {dtypes("self", kFloats)},
    fillingLike([](const RandomStream &stream, const Index &at, DType dtype, Scalar mean,
                   Scalar deviation) { return stream.normal(at, dtype) * deviation + mean; }));
const Op kLogNormal(
    "log_normal(Tensor self, float mean=1, float std=2, *, Generator? generator=None) -> Tensor",
    {dtypes("self", kFloats)},
    fillingLike([](const RandomStream &stream, const Index &at, DType dtype, Scalar mean,
                   Scalar deviation) { return exp(stream.normal(at, dtype) * deviation + mean); }));
const Op kCauchy(
    "cauchy(Tensor self, float median=0, float sigma=1, *, Generator? generator=None) -> Tensor",
    {dtypes("self", kFloats)},
    fillingLike([](const RandomStream &stream, const Index &at, DType dtype, Scalar median,
                   Scalar sigma) {
      return median +
             sigma * tan(std::numbers::pi * (stream.uniform(at, computeType(dtype)) - 0.5));
    }));
const Op
    kExponential("exponential(Tensor self, float lambd=1, *, Generator? generator=None) -> Tensor",
                 {dtypes("self", kFloats)}, [](Builder &b, const Tensor &self, Number rate) {
                   return drawElements(b, self.shape(), self.dtype(),
                                       [&](const RandomStream &stream, const Index &at) {
                                         return stream.exponential(at, self.dtype()) /
                                                rate.as(self.dtype());
                                       });
                 });
const Op kGeometric("geometric(Tensor self, float p, *, Generator? generator=None) -> Tensor",
                    {dtypes("self", kNumbers)}, [](Builder &b, const Tensor &self, Number p) {
                      return drawElements(b, self.shape(), self.dtype(),
                                          [&](const RandomStream &stream, const Index &at) {
                                            return ceil(stream.exponential(at, DType::F32) /
                                                        -log1p(-p.as(DType::F32)));
                                          });
                    });

Tensor bernoulli(Builder &b, const Tensor &self, const Operand &p) {
  guardBroadcast(b, p.shape(), self.shape());
  return drawElements(b, self.shape(), self.dtype(), [&](const RandomStream &s, const Index &at) {
    Scalar chance = p(at, self.shape(), DType::F32);
    return b.check(isLess(s.uniform(at, DType::F32), chance),
                   isAtMost(0, chance) & isAtMost(chance, 1), "a probability must be from 0 to 1");
  });
}
const Op
    kBernoulli({"bernoulli.Tensor(Tensor self, Tensor p, *, Generator? generator=None) -> Tensor",
                "bernoulli.p(Tensor self, float p, *, Generator? generator=None) -> Tensor"},
               {}, bernoulli);
const Op kBernoulliOfSelf("bernoulli(Tensor self, *, Generator? generator=None) -> Tensor",
                          {dtypes("self", kFloats)},
                          [](Builder &b, const Tensor &self) { return bernoulli(b, self, self); });

Tensor multinomial(Builder &b, const Tensor &self, Expr samples, bool replacement) {
  size_t axis = self.rank() - 1;
  Expr classes = self.size(axis);
  Shape shape = replaced(self.shape(), axis, samples);
  DType real = computeType(self.dtype());
  Tensor totals = b.scan(Combine::Sum, self.shape(), real, axis, [&](const Index &at) {
    return b.check(self(at), isAtMost(0, self(at)) & ~isInfinite(self(at)),
                   "a probability is negative, infinite or NaN");
  });
  b.graph()[totals.id()].keepsPrecision = true;
  auto total = [&](const Index &at) {
    Scalar sum = totals(replaced(at, axis, classes - 1));
    return b.check(sum, isLess(0, sum), "the probabilities sum to zero");
  };
  if (replacement || samples == 1)
    return drawElements(b, shape, DType::I64, [&](const RandomStream &stream, const Index &at) {
      // In (0, total], so that a class of probability zero is never the first to reach it.
      Scalar point = (1 - stream.uniform(at, real)) * total(at);
      return partitionPoint(classes - 1, [&](Expr position) {
        return isLess(totals(replaced(at, axis, position)), point);
      });
    });

  // Each class waits an exponential time at its own rate, and the first to arrive are drawn.
  b.guard(isAtMost(samples, classes), "more samples than classes need replacement");
  Tensor speeds =
      drawElements(b, self.shape(), real, [&](const RandomStream &stream, const Index &at) {
        return self(at) / total(at) / stream.exponential(at, real);
      });
  b.graph()[speeds.id()].keepsPrecision = true;
  Sorted arrivals(b, speeds, -1, true);
  return b.map(shape, DType::I64, [&](const Index &at) { return arrivals.origin(at); });
}
const Op kMultinomial("multinomial(Tensor self, SymInt num_samples, bool replacement=False, *, "
                      "Generator? generator=None) -> Tensor",
                      {dtypes("self", kFloats), ranks("self", 1, 2)}, multinomial);

} // namespace
} // namespace pumice::ops
