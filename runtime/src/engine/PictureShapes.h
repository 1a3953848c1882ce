// Which tensors an application's picture can stand for.
#pragma once

#include "gpu/Picture.h"

namespace pumice::engine {

/// Refuses a port that no picture can stand for. The channels are those that both have.
PictureView viewFor(const pumice_port &port, std::shared_ptr<Picture> picture,
                    pumice_channel_order order);

std::vector<int64_t> shapeOf(const PictureView &view, size_t rank);

/// The view for an output of this shape. Refuses one that the picture does not have.
PictureView fittedTo(PictureView view, const char *name, std::span<const int64_t> shape);

} // namespace pumice::engine
