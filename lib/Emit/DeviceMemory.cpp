#include "DeviceMemory.h"

#include "pumice/IR/Builder.h"
#include "pumice/Symbolic/Analysis.h"

namespace pumice {
namespace {

fb::ImageFormat formatOf(DType element) {
  if (element == DType::F32 || element == DType::F16)
    return element == DType::F32 ? fb::ImageFormat::Rgba32Float : fb::ImageFormat::Rgba16Float;
  if (byteSize(element) == 4)
    return fb::ImageFormat::Rgba32Uint;
  return byteSize(element) == 2 ? fb::ImageFormat::Rgba16Uint : fb::ImageFormat::Rgba8Uint;
}

fb::Blob contentsOf(ProgramBuilder &builder, const Plan &plan, const Buffer &buffer,
                    const std::map<ValueId, ValueId> &packed) {
  // Each packed tensor, and where the zeros after it end.
  std::vector<std::pair<ValueId, int64_t>> parts;
  int64_t size = typicalValue(buffer.size);
  for (size_t position = 0; position < buffer.tensors.size(); ++position)
    parts.emplace_back(packed.at(buffer.tensors[position]),
                       position + 1 < buffer.tensors.size()
                           ? plan.tensors.at(buffer.tensors[position + 1]).offset
                           : size);
  return builder.blob(size, [evaluator = builder.evaluator(), parts](const ByteSink &sink) {
    size_t written = 0;
    for (auto [tensor, end] : parts) {
      evaluator->stream(tensor, [&](std::span<const std::byte> bytes) {
        written += bytes.size();
        sink(bytes);
      });
      sink(std::vector<std::byte>(end - written));
      written = end;
    }
  });
}

} // namespace

std::map<ValueId, ValueId> packWeights(Graph &graph, const Plan &plan) {
  std::map<ValueId, ValueId> packed;
  for (const auto &[id, storage] : plan.tensors) {
    if ((storage.home != Home::Weights && storage.home != Home::State) || storage.aliasOf)
      continue;
    Tensor weight(graph, id);
    Shape shape = vectorShape(storage, weight.shape());
    shape.back() *= kLanes;
    packed[id] = Builder(graph)
                     .map(shape, storage.element,
                          [&](const Index &physical) {
                            Index at(weight.rank());
                            for (size_t position = 0; position < storage.order.size(); ++position)
                              at[storage.order[position]] = physical[position];
                            return storage.order.empty()
                                       ? select(holds(isEqual(physical[0], 0)), weight(at), 0)
                                       : weight.loadOrZero(at);
                          })
                     .id();
  }
  return packed;
}

void addBuffersAndImages(ProgramBuilder &builder, const Plan &plan,
                         const std::map<ValueId, ValueId> &packed) {
  for (const Buffer &buffer : plan.buffers) {
    std::optional<fb::Blob> data;
    if (packed.contains(buffer.tensors[0]))
      data = contentsOf(builder, plan, buffer, packed);
    builder.device().buffers.push_back(
        fb::CreateBuffer(builder.flat(), static_cast<fb::BufferUsage>(buffer.home),
                         builder.expression(buffer.size), data ? &*data : nullptr));
  }
  for (const Image &image : plan.images) {
    std::optional<fb::Blob> data;
    if (packed.contains(image.tensors[0]) && plan.tensors.at(image.tensors[0]).bytes != 0)
      data = builder.constantBlob(packed.at(image.tensors[0]));
    builder.device().images.push_back(fb::CreateImage(builder.flat(), formatOf(image.element),
                                                      image.extent[0], image.extent[1],
                                                      image.extent[2], data ? &*data : nullptr));
  }
}

} // namespace pumice
