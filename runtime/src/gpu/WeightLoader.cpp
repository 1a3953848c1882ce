#include "gpu/WeightLoader.h"

namespace pumice::engine {

Resources WeightLoader::load(const fb::Plan &plan) {
  Resources weights;
  for (const fb::Buffer *buffer : list(plan.buffers()))
    weights.buffers.push_back(buffer->usage() == fb::BufferUsage::Weights ? load(*buffer)
                                                                          : nullptr);
  for (const fb::Image *image : list(plan.images()))
    weights.images.push_back(isWeight(*image) ? load(*image) : nullptr);
  copier_.finish();
  return weights;
}

std::shared_ptr<const Buffer> WeightLoader::load(const fb::Buffer &description) {
  std::shared_ptr<const Buffer> &buffer = buffers_[description.store()];
  if (buffer)
    return buffer;
  const fb::Store &contents = store(description.store());
  buffer = std::make_shared<Buffer>(device_, contents.size(), Placement::Resident);
  copier_.clear(*buffer);
  for (const fb::Piece *piece : list(contents.pieces()))
    file_.stream(piece->data(), [&](uint64_t offset, Bytes bytes) {
      copier_.write(*buffer, piece->offset() + offset, bytes);
    });
  return buffer;
}

std::shared_ptr<const Image> WeightLoader::load(const fb::Image &description) {
  std::shared_ptr<const Image> &image = images_[description.store()];
  if (image)
    return image;
  image = std::make_shared<Image>(device_, description);
  Block texels;
  copier_.initialize(*image,
                     file_.whole(store(description.store()).pieces()->Get(0)->data(), texels));
  return image;
}

} // namespace pumice::engine
