#include "engine/PictureShapes.h"

#include "program/Signature.h"

#include <algorithm>

namespace pumice::engine {
namespace {

constexpr size_t kPictureRank = 3;

size_t channelAxis(bool channelsFirst, size_t rank) {
  return rank - (channelsFirst ? kPictureRank : 1);
}

} // namespace

PictureView viewFor(const pumice_port &port, std::shared_ptr<Picture> picture,
                    pumice_channel_order order) {
  if (order != PUMICE_CHANNELS_LAST && order != PUMICE_CHANNELS_FIRST)
    raise(PUMICE_ERROR_USAGE, "there is no channel order ", static_cast<int>(order));
  if (port.kind != PUMICE_TENSOR || port.rank < kPictureRank ||
      (port.dtype != PUMICE_UINT8 && port.dtype != PUMICE_FLOAT16 && port.dtype != PUMICE_FLOAT32))
    raise(PUMICE_ERROR_USAGE, "'", port.name, "' is ", describePort(port),
          ", but an image stands for uint8, float16 or float32 with at least three axes");
  bool channelsFirst = order == PUMICE_CHANNELS_FIRST;
  int64_t most = port.max_shape[channelAxis(channelsFirst, port.rank)];
  auto channels = static_cast<uint32_t>(std::clamp<int64_t>(most, 1, picture->texel().channels));
  return {std::move(picture), channelsFirst, channels,
          static_cast<uint32_t>(pumice_dtype_size(port.dtype))};
}

std::vector<int64_t> shapeOf(const PictureView &view, size_t rank) {
  std::vector<int64_t> shape(rank - kPictureRank, 1);
  shape.insert(shape.end(), {view.picture->extent().height, view.picture->extent().width});
  shape.insert(shape.end() - (view.channelsFirst ? 2 : 0), view.channels);
  return shape;
}

PictureView fittedTo(PictureView view, const char *name, std::span<const int64_t> shape) {
  view.channels = static_cast<uint32_t>(std::clamp<int64_t>(
      shape[channelAxis(view.channelsFirst, shape.size())], 1, view.picture->texel().channels));
  if (std::vector<int64_t> held = shapeOf(view, shape.size()); !std::ranges::equal(held, shape))
    raise(PUMICE_ERROR_USAGE, "output '", name, "' has the shape [", joined(shape, ", "),
          "], but its image holds [", joined(held, ", "),
          "]. Check its size and the channel order.");
  return view;
}

} // namespace pumice::engine
