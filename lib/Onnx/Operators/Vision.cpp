// Sampling on grids, and the operators of detectors.
#include "Operators/Windows.h"

namespace pumice::onnx {
namespace {

Value sampleGrid(Node &node) {
  std::string mode = node.text("mode", "linear"), border = node.text("padding_mode", "zeros");
  int filter = mode.ends_with("linear") ? 0 : (mode == "nearest" ? 1 : 2);
  int outside = border == "zeros" ? 0 : (border == "border" ? 1 : 2);
  return call("grid_sampler", {node[0], node[1], filter, outside, node.flag("align_corners")});
}
const Op kGridSample("GridSample com.microsoft.GridSample", sampleGrid,
                     "Floats, with 2 or 3 spatial axes");

const Op kAffineGrid("AffineGrid", [](Node &node) {
  return call("affine_grid_generator", {node[0], readAll(node[1]), node.flag("align_corners")});
});

/// torchvision's regions start with the number of their picture.
Value alignRegions(Node &node) {
  require(node.text("mode", "avg") == "avg", "its mode is '", node.text("mode", "avg"), "'");
  Value regions = cat({unsqueeze(to(node[2], DType::F32), 1), to(node[1], DType::F32)}, 1);
  bool isAligned = node.opset() >= 16 &&
                   node.text("coordinate_transformation_mode", "half_pixel") == "half_pixel";
  return call("torchvision::roi_align",
              {node[0], regions, node.real("spatial_scale", 1), node.integer("output_height", 1),
               node.integer("output_width", 1), node.integer("sampling_ratio", 0), isAligned});
}
const Op kRoiAlign("RoiAlign", alignRegions, "`mode` is `avg`");

const Op kMaxRoiPool("MaxRoiPool", [](Node &node) {
  Ints bins = node.integers("pooled_shape");
  return call("torchvision::roi_pool",
              {node[0], node[1], node.real("spatial_scale", 1), bins.at(0), bins.at(1)});
});

Value convolveDeformably(Node &node) {
  Value x = node[0], weight = node[1];
  require(x.rank() == 4, "its input has rank ", x.rank());
  Windows windows(node, sizesBetween(weight.shape(), 2, 4));
  require(windows.before == windows.after, "its pads differ between the two ends");
  Value bias = node.optional(3).value_or(full(node.writer(), {weight.size(0)}, x.dtype(), 0));
  return call("torchvision::deform_conv2d",
              {x, weight, node[2], node.optional(4).value_or(node[2]), bias, windows.strides[0],
               windows.strides[1], windows.before[0], windows.before[1], windows.dilations[0],
               windows.dilations[1], node.integer("group", 1), node.integer("offset_group", 1),
               node.optional(4).has_value()});
}
const Op kDeformConv("DeformConv", convolveDeformably,
                     "2 spatial axes, with equal pads at both ends");

/// Each box as its lowest corner and then its highest.
Value cornersOf(Node &node) {
  Value first = narrow(node[0], 2, 0, 2), second = narrow(node[0], 2, 2, 2);
  if (node.flag("center_point_box"))
    return cat({first - second / 2, first + second / 2}, 2);
  return cat({minimum(first, second), maximum(first, second)}, 2);
}

/// Each class of each picture is one round, which gives its boxes padded with -1.
Value suppressOverlaps(Node &node) {
  Writer &writer = node.writer();
  Value corners = cornersOf(node), scores = node[1];
  Expr classes = scores.size(1), rounds = scores.size(0) * classes;
  Expr most = min(max(node.optional(2) ? writer.read(node[2]) : 0, 0), scores.size(2));
  Expr overlap = toReal(node.optional(3) ? writer.read(node[3]) : 0);
  Value pictures = quotient(arange(writer, rounds), max(classes, 1));
  Draft body =
      writer.draft({{scores.dtype(), {scores.size(2)}}, {DType::I32, {}}}, [&](const Values &now) {
        Value candidates = arange(writer, scores.size(2), DType::I64);
        if (MaybeValue least = node.optional(4))
          candidates = pick(call("nonzero", {less(reshape(*least, {}), now[0])}), 1, 0);
        Value boxes = call("index.Tensor", {corners, Values{now[1], candidates}});
        Value kept = take(candidates, 0,
                          call("torchvision::nms", {boxes, take(now[0], 0, candidates), overlap}));
        return Values{pad(kept, {0}, {most - kept.size(0)}, -1)};
      });
  Value chosen =
      writer.scan({}, {reshape(scores, {rounds, scores.size(2)}), pictures}, std::move(body))[0];
  chosen = reshape(chosen, {scores.size(0), classes, most});
  Value places = call("nonzero", {atMost(0, chosen)});
  Values coordinates = {pick(places, 1, 0), pick(places, 1, 1), pick(places, 1, 2)};
  coordinates[2] = call("index.Tensor", {chosen, coordinates});
  return stack(coordinates, 1);
}
const Op kNonMaxSuppression("NonMaxSuppression", suppressOverlaps);

} // namespace
} // namespace pumice::onnx
