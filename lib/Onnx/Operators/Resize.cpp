// Resize and Upsample, one axis at a time.
#include "Reader/Node.h"

namespace pumice::onnx {
namespace {

struct ResizedAxis {
  int64_t axis;
  Expr input;
  Expr output;
  /// A float with no axes.
  Value scale;
};

class Resizer {
public:
  explicit Resizer(Node &node)
      : node_(node), writer_(node.writer()), isOld_(node.opset() < 11 || node.op() == "Upsample"),
        mode_(node.text("mode", "nearest")),
        coordinates_(
            node.text("coordinate_transformation_mode", isOld_ ? "asymmetric" : "half_pixel")),
        rounding_(node.text("nearest_mode", isOld_ ? "" : "round_prefer_floor")) {
    if (mode_ == "bilinear")
      mode_ = "linear";
    expect(mode_ == "nearest" || mode_ == "linear" || mode_ == "cubic", "its mode is '", mode_,
           "'");
    require(node.opset() >= 7, "before opset 7 it has other attributes");
    findAxes();
  }

  Value run() {
    Value x = node_[0];
    if (MaybeValue result = asInterpolation(x))
      return *result;
    if (mode_ != "nearest") {
      require(isFloating(x.dtype()), "it interpolates ", x.dtype(),
              ", which ONNX Runtime and the standard round differently");
      x = widened(x);
    }
    for (size_t entry = 0; entry < axes_.size(); ++entry)
      if (isCropped() || !isUnchanged(axes_[entry]))
        x = resize(x, axes_[entry], entry);
    return to(x, node_[0].dtype());
  }

private:
  Value real(Expr number) const { return writer_.scalar(DType::F32, number); }
  bool isCropped() const { return coordinates_ == "tf_crop_and_resize"; }
  static bool isUnchanged(const ResizedAxis &axis) { return Arg(axis.scale).constant() == 1; }

  MaybeValue given(size_t position) {
    MaybeValue input = node_.optional(position);
    return input && input->numel() != 0 ? input : std::nullopt;
  }

  void findAxes() {
    Value x = node_[0];
    Ints axes = node_.integers("axes", axesBetween(0, x.rank()));
    MaybeValue scales = given(isOld_ ? 1 : 2);
    if (node_.has("scales")) {
      Shape elements;
      for (double scale : node_.reals("scales"))
        elements.push_back(Expr::real(scale));
      scales = writer_.literal({DType::F32, {elements.size()}}, elements);
    }
    Shape sizes = given(3) ? readAll(node_[3]) : Shape();
    expect(scales.has_value() == sizes.empty(), "it must have either scales or sizes");
    require(!scales || (*scales)->elements || coordinates_ != "align_corners",
            "with align_corners its scales must be constants, since ONNX Runtime and the standard "
            "differ where they give a fractional size");
    for (size_t entry = 0; entry < axes.size(); ++entry) {
      Expr input = x.size(axes[entry]);
      Value scale = scales
                        ? pick(*scales, 0, entry)
                        : (sizes.at(entry) == input ? real(1) : real(sizes[entry]) / real(input));
      Expr output = scales ? writer_.read(to(real(input) * scale, DType::I64)) : sizes[entry];
      axes_.push_back({x.wrap(axes[entry]), input, output, scale});
    }
    if (scales && !isCropped())
      ignoreScalesThatChangeNoSize();
    if (std::string policy = node_.text("keep_aspect_ratio_policy", "stretch");
        !scales && policy != "stretch")
      shareOneScale(policy == "not_larger");
  }

  /// As ONNX Runtime does.
  void ignoreScalesThatChangeNoSize() {
    Expr allStay = 1;
    for (const ResizedAxis &axis : axes_)
      allStay = both(allStay, isEqual(axis.input, axis.output));
    for (ResizedAxis &axis : axes_)
      axis.scale = where(writer_.scalar(DType::Bool, allStay), 1, axis.scale);
  }

  void shareOneScale(bool takesSmallest) {
    Value scale = axes_.at(0).scale;
    for (const ResizedAxis &axis : axes_)
      scale = takesSmallest ? minimum(scale, axis.scale) : maximum(scale, axis.scale);
    for (ResizedAxis &axis : axes_) {
      axis.scale = scale;
      axis.output = writer_.read(to(real(axis.input) * scale + 0.5, DType::I64));
    }
  }

  /// The same from torch.nn.functional.interpolate, where that has the same meaning.
  MaybeValue asInterpolation(const Value &x) {
    bool isLinear = mode_ == "linear" && (x.rank() == 4 || x.rank() == 5);
    bool isCubic = mode_ == "cubic" && x.rank() == 4 && !node_.flag("exclude_outside") &&
                   node_.real("cubic_coeff_a", -0.75) == -0.75;
    bool aligns = coordinates_ == "align_corners";
    if ((!isLinear && !isCubic) || !isFloating(x.dtype()) || node_.flag("antialias") ||
        (!aligns && coordinates_ != "half_pixel" && coordinates_ != "pytorch_half_pixel"))
      return std::nullopt;
    Shape sizes = sizesBetween(x.shape(), 2, x.rank());
    Args factors(sizes.size(), 1.0);
    for (const ResizedAxis &axis : axes_) {
      if (isUnchanged(axis))
        continue;
      if (axis.axis < 2 || !axis.scale.only() ||
          (coordinates_ == "pytorch_half_pixel" && isEqual(axis.output, 1) != 0))
        return std::nullopt;
      // ATen leaves an axis alone whose size stays, whatever its scale.
      if (!given(3) && isEqual(axis.input, axis.output) != 0)
        return std::nullopt;
      sizes[axis.axis - 2] = axis.output;
      factors[axis.axis - 2] = toReal(*axis.scale.only());
    }
    Args arguments = {x, sizes, aligns};
    if (!given(3) || node_.text("keep_aspect_ratio_policy", "stretch") != "stretch")
      arguments.insert(arguments.end(), factors.begin(), factors.end());
    return call(isCubic ? "upsample_bicubic2d"
                        : (x.rank() == 4 ? "upsample_bilinear2d" : "upsample_trilinear3d"),
                arguments);
  }

  /// Where each output lies in the input.
  Value sourcesOf(const ResizedAxis &axis, size_t entry) {
    Value at = arange(writer_, axis.output, DType::F32);
    Expr last = axis.input - 1, steps = max(axis.output - 1, 1);
    Value isLone = writer_.scalar(DType::Bool, isEqual(axis.output, 1));
    if (coordinates_ == "asymmetric")
      return at / axis.scale;
    if (coordinates_ == "align_corners")
      return at * last / steps;
    if (isCropped()) {
      Value start = to(pick(node_[1], 0, entry), DType::F32);
      Value end = to(pick(node_[1], 0, entry + axes_.size()), DType::F32);
      return where(isLone, (start + end) * 0.5 * last,
                   start * last + at * (end - start) * last / steps);
    }
    Value centres = (at + 0.5) / axis.scale;
    if (coordinates_ == "tf_half_pixel_for_nn")
      return centres;
    if (coordinates_ == "pytorch_half_pixel")
      return where(isLone, 0, centres - 0.5);
    if (coordinates_ == "half_pixel_symmetric")
      return real(axis.input) / 2 * (1 - axis.output / (axis.scale * axis.input)) + centres - 0.5;
    expect(coordinates_ == "half_pixel", "its coordinates are '", coordinates_, "'");
    return centres - 0.5;
  }

  Value resize(const Value &x, const ResizedAxis &axis, size_t entry) {
    bool repeats = coordinates_ == "asymmetric"
                       ? isOld_ || rounding_ == "floor"
                       : coordinates_ == "half_pixel" && rounding_.starts_with("round");
    std::optional<int64_t> factor = axis.scale.only().value_or(Expr::real(0)).constant();
    if (mode_ == "nearest" && repeats && factor > 0 && axis.output == axis.input * *factor)
      return repeatEach(x, axis.axis, *factor);
    Value sources = sourcesOf(axis, entry);
    Value result =
        mode_ == "nearest" ? tap(x, axis, nearestTo(sources, axis)) : filter(x, axis, sources);
    if (!isCropped())
      return result;
    Value isOutside = less(sources, 0) | less(axis.input - 1, sources);
    return where(alignedAt(isOutside, axis.axis, x.rank()),
                 to(real(Expr::real(node_.real("extrapolation_value", 0))), x.dtype()), result);
  }

  Value nearestTo(const Value &sources, const ResizedAxis &axis) {
    Value below = call("floor", {sources}), above = call("ceil", {sources});
    if (isOld_)
      return where(less(axis.scale, 1), above, below);
    if (rounding_ == "floor" || rounding_ == "ceil")
      return rounding_ == "floor" ? below : above;
    bool tiesDown = rounding_ == "round_prefer_floor";
    return where(tiesDown ? atMost(sources - below, 0.5) : less(sources - below, 0.5), below,
                 above);
  }

  static Value tap(const Value &x, const ResizedAxis &axis, const Value &positions) {
    return take(x, axis.axis, clamped(to(positions, DType::I32), 0, axis.input - 1));
  }

  Value weightAt(const Value &offset) {
    Value d = call("abs", {offset});
    if (mode_ == "linear")
      return maximum(1 - d, 0);
    double a = node_.real("cubic_coeff_a", -0.75);
    return where(atMost(d, 1), ((a + 2) * d - (a + 3)) * d * d + 1,
                 where(less(d, 2), ((a * d - 5 * a) * d + 8 * a) * d - 4 * a, 0));
  }

  /// To antialias is to stretch the filter by as much as the axis shrinks.
  Value filter(const Value &x, const ResizedAxis &axis, const Value &sources) {
    int64_t support = mode_ == "linear" ? 1 : 2;
    Value squeeze = node_.flag("antialias") ? minimum(axis.scale, 1) : real(1);
    Expr half = max(writer_.read(to(call("ceil", {support / squeeze}), DType::I64)), 1);
    Value centres = unsqueeze(sources, 1);
    Value positions =
        call("floor", {centres}) + (arange(writer_, 2 * half, DType::F32) - (half - 1));
    Value weights = weightAt((positions - centres) * squeeze);
    if (node_.flag("exclude_outside"))
      weights = where(atMost(0, positions) & less(positions, axis.input), weights, 0);
    if (node_.flag("exclude_outside") || node_.flag("antialias"))
      weights = weights / sum(weights, {1}, true);
    weights = to(weights, x.dtype());
    if (half != support)
      return sum(tap(x, axis, positions) * alignedAt(weights, axis.axis, x.rank() + 1),
                 {axis.axis + 1});
    MaybeValue total;
    for (int64_t column = 0; column < 2 * support; ++column) {
      Value term = tap(x, axis, pick(positions, 1, column)) *
                   alignedAt(pick(weights, 1, column), axis.axis, x.rank());
      total = total ? total + term : term;
    }
    return *total;
  }

  Node &node_;
  Writer &writer_;
  bool isOld_;
  std::string mode_;
  std::string coordinates_;
  std::string rounding_;
  std::vector<ResizedAxis> axes_;
};

const Op kResize(
    "Resize Upsample", [](Node &node) { return Resizer(node).run(); },
    "From opset 7. Integers only with `nearest`. With `align_corners`, `scales` is a "
    "constant");

} // namespace
} // namespace pumice::onnx
