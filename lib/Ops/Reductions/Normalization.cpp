// Batch, instance, group, layer and RMS normalization.
#include "Common/Lowering.h"

namespace pumice::ops {
namespace {

/// Applies whichever of a weight and a bias are given, each at `at`.
Scalar affine(Scalar x, const MaybeTensor &weight, const MaybeTensor &bias, const Index &at) {
  if (weight)
    x = x * cast((*weight)(at), x.type());
  return bias ? x + cast((*bias)(at), x.type()) : x;
}

void guardShapes(Builder &b, const std::vector<MaybeTensor> &tensors, const Shape &shape) {
  for (const MaybeTensor &tensor : tensors) {
    if (!tensor)
      continue;
    require(tensor->rank() == shape.size(), "a parameter has the shape ", tensor->shape(), ", not ",
            shape);
    for (size_t axis = 0; axis < shape.size(); ++axis)
      sameSize(b, tensor->size(axis), shape[axis]);
  }
}

struct Normalized {
  Tensor output;
  Tensor mean;
  /// The reciprocal of the standard deviation.
  Tensor scale;
};

/// Centres and scales each row of `rows`, then gives the element and its index to `finish`.
Normalized normalize(Builder &b, const Tensor &input, const Reduction &rows, Number eps,
                     const std::function<Scalar(Scalar, const Index &)> &finish) {
  Moments moments = momentsOf(b, input, rows);
  DType wide = moments.mean.dtype();
  auto scale = [&](const Index &row) {
    return rsqrt(moments.spread(row) / Scalar::of(rows.count(), wide) + eps.as(wide));
  };
  Tensor scales = b.map(rows.shape(), wide, scale);
  Tensor output = b.map(input.shape(), input.dtype(), [&](const Index &at) {
    Index row = rows.resultIndex(at);
    return finish((input(at) - moments.mean(row)) * scale(row), at);
  });
  Tensor means = b.map(rows.shape(), wide, [&](const Index &row) {
    return select(holds(isEqual(rows.count(), 0)), 0, moments.mean(row));
  });
  return {output, means, scales};
}

/// The output, the mean and the scale, as the native operators give them.
Tensors withStatistics(Builder &b, const Normalized &result, const Shape &shape,
                       const Recorded &recorded) {
  DType dtype = recorded.dtypes.size() > 1 ? recorded.dtypes[1] : result.output.dtype();
  return {result.output, reshape(b, convert(b, result.mean, dtype), shape),
          reshape(b, convert(b, result.scale, dtype), shape)};
}

Ints axesBetween(size_t first, size_t last) {
  Ints axes = firstAxes(last);
  axes.erase(axes.begin(), axes.begin() + static_cast<ptrdiff_t>(first));
  return axes;
}

/// The first of the trailing axes that `normalizedShape` spans.
size_t firstNormalizedAxis(Builder &b, const Tensor &input, const Shape &normalizedShape) {
  require(!normalizedShape.empty() && normalizedShape.size() <= input.rank(),
          "normalized_shape is ", normalizedShape, " for rank ", input.rank());
  size_t first = input.rank() - normalizedShape.size();
  for (size_t axis = first; axis < input.rank(); ++axis)
    sameSize(b, input.size(axis), normalizedShape[axis - first]);
  return first;
}

Tensors layerNorm(Builder &b, const Tensor &input, const Shape &normalizedShape,
                  const MaybeTensor &weight, const MaybeTensor &bias, Number eps,
                  const Recorded &recorded) {
  size_t first = firstNormalizedAxis(b, input, normalizedShape);
  guardShapes(b, {weight, bias}, normalizedShape);
  Reduction rows(input.shape(), axesBetween(first, input.rank()), false);
  Normalized result = normalize(b, input, rows, eps, [&](Scalar x, const Index &at) {
    return affine(x, weight, bias, axesFrom(at, first));
  });
  return withStatistics(b, result, joined(rows.shape(), Shape(normalizedShape.size(), 1)),
                        recorded);
}
const Op kLayerNorm(
    {"native_layer_norm(Tensor input, SymInt[] normalized_shape, Tensor? weight, Tensor? bias, "
     "float eps) -> (Tensor, Tensor, Tensor)",
     "layer_norm(Tensor input, SymInt[] normalized_shape, Tensor? weight=None, Tensor? bias=None, "
     "float eps=1e-05, bool cudnn_enable=True) -> Tensor"},
    {dtypes("input", kFloats), ranks("input", 1)}, layerNorm);

Tensors rmsNorm(Builder &b, const Tensor &input, const Shape &normalizedShape,
                const MaybeTensor &weight, std::optional<Number> eps) {
  size_t first = firstNormalizedAxis(b, input, normalizedShape);
  guardShapes(b, {weight}, normalizedShape);
  DType wide = computeType(input.dtype());
  Number roundoff{Expr::real(wide == DType::F64 ? 0x1p-52 : 0x1p-23)};
  Reduction rows(input.shape(), axesBetween(first, input.rank()), false);
  Tensor meanSquare = meanOf(b, rows, wide, [&](const Index &at) { return input(at) * input(at); });
  auto scale = [&](const Index &at) {
    return rsqrt(meanSquare(axesOf(at, 0, first)) + eps.value_or(roundoff).as(wide));
  };
  Tensor scales = b.map(joined(rows.shape(), Shape(normalizedShape.size(), 1)), wide, scale);
  return {b.map(input.shape(), input.dtype(),
                [&](const Index &at) {
                  return affine(input(at) * scale(at), weight, {}, axesFrom(at, first));
                }),
          scales};
}
const Op kRmsNorm({"rms_norm(Tensor input, SymInt[] normalized_shape, Tensor? weight=None, float? "
                   "eps=None) -> Tensor",
                   "_fused_rms_norm(Tensor input, int[] normalized_shape, Tensor? weight, float? "
                   "eps) -> (Tensor, Tensor)"},
                  {dtypes("input", kFloats), ranks("input", 1)}, rmsNorm);

Tensors groupNorm(Builder &b, const Tensor &input, int64_t groups, const MaybeTensor &weight,
                  const MaybeTensor &bias, Number eps, const Argument & /*cudnn*/,
                  const Recorded &recorded) {
  guardShapes(b, {weight, bias}, {input.size(1)});
  Shape split = inferSizes(b, {groups, -1}, input.size(1));
  Tensor grouped =
      reshape(b, input, joined(inserted(split, 0, input.size(0)), axesFrom(input.shape(), 2)));
  Reduction rows(grouped.shape(), axesBetween(2, grouped.rank()), false);
  Normalized result = normalize(b, grouped, rows, eps, [&](Scalar x, const Index &at) {
    return affine(x, weight, bias, {at[1] * split[1] + at[2]});
  });
  result.output = reshape(b, result.output, input.shape());
  return withStatistics(b, result, rows.shape(), recorded);
}
const Op
    kGroupNorm("group_norm(Tensor input, int num_groups, Tensor? weight=None, Tensor? bias=None, "
               "float eps=1e-05, bool cudnn_enabled=True) -> Tensor",
               {dtypes("input", kFloats), ranks("input", 2)}, groupNorm);
const Op kNativeGroupNorm(
    "native_group_norm(Tensor input, Tensor? weight, Tensor? bias, SymInt N, SymInt C, SymInt HxW, "
    "int group, float eps) -> (Tensor, Tensor, Tensor)",
    {dtypes("input", kFloats), ranks("input", 2)},
    [](Builder &b, const Tensor &input, const MaybeTensor &weight, const MaybeTensor &bias, Expr,
       Expr, Expr, int64_t groups, Number eps, const Recorded &recorded) {
      return groupNorm(b, input, groups, weight, bias, eps, {}, recorded);
    });

Tensor withRunningStatistics(Builder &b, const Tensor &input, const MaybeTensor &weight,
                             const MaybeTensor &bias, const Tensor &mean, const Tensor &variance,
                             Number eps) {
  DType wide = computeType(input.dtype());
  Tensor scale = b.map({input.size(1)}, wide, [&](const Index &at) {
    return affine(1 / sqrt(cast(variance(at), wide) + eps.as(wide)), weight, {}, at);
  });
  Tensor shift = b.map({input.size(1)}, wide, [&](const Index &at) {
    return affine(-cast(mean(at), wide) * scale(at), {}, bias, at);
  });
  return b.map(input.shape(), input.dtype(),
               [&](const Index &at) { return input(at) * scale({at[1]}) + shift({at[1]}); });
}

/// Normalizes each channel over the batch, or over each item of the batch alone.
Op channelNorm(std::initializer_list<std::string_view> schemas, bool spansBatch) {
  return {schemas,
          {dtypes("input", kFloats), ranks("input", 2)},
          [=](Builder &b, const Tensor &input, const MaybeTensor &weight, const MaybeTensor &bias,
              const MaybeTensor &mean, const MaybeTensor &variance, std::optional<bool> measures,
              const Argument & /*momentum*/, Number eps, const Argument & /*cudnn*/,
              const Recorded &recorded) {
            guardShapes(b, {weight, bias, mean, variance}, {input.size(1)});
            if (!measures.value_or(false) && mean && variance)
              return Tensors{withRunningStatistics(b, input, weight, bias, *mean, *variance, eps)};
            require(!mean && !variance,
                    "it updates running statistics, as in training; call eval() before exporting");
            Ints axes = axesBetween(2, input.rank());
            if (spansBatch)
              axes.push_back(0);
            require(!axes.empty(), "input has no spatial dimension");
            Reduction rows(input.shape(), axes, false);
            Normalized result = normalize(b, input, rows, eps, [&](Scalar x, const Index &at) {
              return affine(x, weight, bias, {at[1]});
            });
            return withStatistics(b, result, rows.shape(), recorded);
          }};
}
const Op kBatchNorm = channelNorm(
    {"batch_norm(Tensor input, Tensor? weight, Tensor? bias, Tensor? running_mean, Tensor? "
     "running_var, "
     "bool training, float momentum, float eps, bool cudnn_enabled) -> Tensor",
     "native_batch_norm(Tensor input, Tensor? weight, Tensor? bias, Tensor? running_mean, Tensor? "
     "running_var, "
     "bool training, float momentum, float eps) -> (Tensor, Tensor, Tensor)",
     "_native_batch_norm_legit(Tensor input, Tensor? weight, Tensor? bias, Tensor running_mean, "
     "Tensor running_var, bool training, float momentum, float eps) -> (Tensor, Tensor, Tensor)",
     "_native_batch_norm_legit.no_stats(Tensor input, Tensor? weight, Tensor? bias, bool training, "
     "float momentum, float eps) -> (Tensor, Tensor, Tensor)",
     "_native_batch_norm_legit_no_training(Tensor input, Tensor? weight, Tensor? bias, Tensor "
     "running_mean, "
     "Tensor running_var, float momentum, float eps) -> (Tensor, Tensor, Tensor)",
     "_batch_norm_no_update(Tensor input, Tensor? weight, Tensor? bias, Tensor? running_mean, "
     "Tensor? running_var, float momentum, float eps) -> (Tensor, Tensor, Tensor, Tensor)"},
    true);
const Op kInstanceNorm =
    channelNorm({"instance_norm(Tensor input, Tensor? weight, Tensor? bias, Tensor? running_mean, "
                 "Tensor? running_var, "
                 "bool use_input_stats, float momentum, float eps, bool cudnn_enabled) -> Tensor"},
                false);

} // namespace
} // namespace pumice::ops
