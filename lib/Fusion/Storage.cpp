#include "Layout.h"

#include "pumice/IR/Rewrite.h"
#include "pumice/Support/Text.h"
#include "pumice/Symbolic/Analysis.h"

#include <algorithm>

namespace pumice {

Shape vectorShape(const Storage &storage, const Shape &shape) {
  Shape sizes;
  for (unsigned axis : storage.order)
    sizes.push_back(shape[axis]);
  if (sizes.empty())
    return {1};
  sizes.back() = ceilDiv(sizes.back(), kLanes);
  return sizes;
}

Location locate(const Storage &storage, const Index &at) {
  if (storage.order.empty())
    return {{0}, 0};
  Location location{.lane = mod(at[storage.order.back()], kLanes)};
  for (unsigned axis : storage.order)
    location.vector.push_back(at[axis]);
  location.vector.back() = floorDiv(location.vector.back(), kLanes);
  return location;
}

namespace planning {
namespace {

Home homeOf(const Planner &planner, ValueId id) {
  const Value &value = planner.graph[id];
  if (planner.constant[id] || value.isReplaceable())
    return Home::Weights;
  if (planner.graph[planner.memoryOf(id)].is<prim::State>())
    return Home::State;
  if (planner.exported[id])
    return Home::Output;
  return value.is<prim::Input>() || value.onCpu ? Home::Input : Home::Scratch;
}

/// A weight is packed for the first product that reads it, or else for its first reader.
void orderWeights(Planner &planner) {
  for (bool productsOnly : {true, false}) {
    for (const PlacedKernel &placed : planner.fused.kernels) {
      const Kernel &kernel = placed.kernel;
      if (productsOnly && kernel.kind != KernelKind::Product)
        continue;
      std::vector<Expr> loops = loopOrder(kernel);
      if (kernel.kind == KernelKind::Scatter)
        std::ranges::sort(loops, {}, [](Expr variable) { return variable->number; });
      for (Scalar load : loadsOf(kernel.scalars()))
        if (planner.constant[load->tensor] && !planner.orders.contains(load->tensor))
          planner.orders[load->tensor] =
              orderFollowing(load->index, planner.graph[load->tensor].shape, loops);
    }
  }
}

/// The squarest folding of `sizes` into a 2-D image, or failing that into a 3-D one.
std::optional<Texture> foldIntoImage(const std::vector<int64_t> &sizes, const Target &target) {
  auto extentOf = [&](size_t begin, size_t end) {
    Interval extent{1, 1};
    for (size_t axis = begin; axis < end; ++axis)
      extent = extent * Interval{1, sizes[axis]};
    return extent.upper;
  };
  std::optional<Texture> best;
  auto consider = [&](size_t heightStart, size_t widthStart) {
    Texture texture{sizes.size() - widthStart,
                    widthStart - heightStart,
                    {extentOf(widthStart, sizes.size()), extentOf(heightStart, widthStart),
                     heightStart == 0 ? 0 : extentOf(0, heightStart)}};
    int64_t longest = std::ranges::max(texture.extent);
    if (longest <= (heightStart == 0 ? target.maxImageDimension2D : target.maxImageDimension3D) &&
        (!best || longest < std::ranges::max(best->extent)))
      best = texture;
  };
  for (size_t widthStart = 0; widthStart < sizes.size(); ++widthStart)
    consider(0, widthStart);
  if (best)
    return best;
  for (size_t widthStart = 2; widthStart < sizes.size(); ++widthStart)
    for (size_t heightStart = 1; heightStart < widthStart; ++heightStart)
      consider(heightStart, widthStart);
  return best;
}

/// Says why the tensor must be a buffer, or makes it a texture that fits at every allowed size.
std::string tryTexture(const Planner &planner, const Value &value, Storage &storage) {
  const Target &target = planner.target;
  if (planner.options.storage == StoragePolicy::Buffer)
    return "--storage buffer";
  if (storage.home == Home::Input || storage.home == Home::Output)
    return "the host copies it";
  if (storage.home == Home::State)
    return "state is kept in buffers";
  if (value.isReplaceable())
    return "replaceable weights are kept in buffers";
  if (planner.options.storage == StoragePolicy::Auto && !target.prefersTextures)
    return concat(target.name, " prefers buffers");
  if (storage.element == DType::I64)
    return "no image format holds i64";
  if (storage.home == Home::Scratch && (value.is<prim::Scatter>() || value.is<prim::Sort>()))
    return concat("a ", nameOf(value.primitive), " writes single elements");

  Shape shape = vectorShape(storage, value.shape);
  std::vector<int64_t> sizes;
  for (size_t position = 0; position < shape.size(); ++position) {
    std::optional<int64_t> bound = upperBound(shape[position]);
    if (!bound)
      return concat(value.shape[storage.order[position]], " has no upper bound");
    sizes.push_back(std::max<int64_t>(*bound, 1));
  }
  int64_t bytes = upperBound(storage.bytes).value_or(INT64_MAX);
  std::optional<Texture> texture = foldIntoImage(sizes, target);
  if (!texture)
    return concat("it can reach ", join(sizes, " x "), " texels; images are limited to ",
                  target.maxImageDimension2D, " a side, or ", target.maxImageDimension3D,
                  " in 3-D");
  if (!storage.bytes.constant() && bytes > target.plannedMemoryLimit / 4)
    return concat("it can reach ", bytes, " bytes, so it is sized at the call");
  if (bytes > target.maxMemoryAllocationSize / 2)
    return concat("its ", bytes, " bytes might not fit one allocation as an image");
  storage.texture = texture;
  return "it fits an image at every allowed size";
}

void obeyImageLimits(Planner &planner) {
  for (const PlacedKernel &placed : planner.fused.kernels) {
    int64_t sampled = planner.target.sampledImages();
    int64_t written = planner.target.storageImages();
    for (const Operand &operand : placed.operands) {
      Storage &storage = planner.fused.tensors.at(operand.tensor);
      if (storage.texture && --(operand.writes ? written : sampled) < 0) {
        storage.texture.reset();
        storage.reason = "a kernel that uses it would exceed the target's limit on images";
      }
    }
  }
}

} // namespace

void assignStorage(Planner &planner) {
  orderWeights(planner);
  auto declare = [&](ValueId id, size_t wave) {
    auto [entry, added] = planner.fused.tensors.try_emplace(id);
    Storage &storage = entry->second;
    storage.firstWave = added ? wave : std::min(storage.firstWave, wave);
    storage.lastWave = std::max(storage.lastWave, wave);
    if (!added)
      return;
    const Value &value = planner.graph[id];
    storage.home = homeOf(planner, id);
    storage.element = planner.element[id];
    storage.order = planner.orders.at(id);
    storage.bytes = product(vectorShape(storage, value.shape)) * kLanes * byteSize(storage.element);
    if (planner.aliases.contains(id))
      storage.aliasOf = planner.aliases.at(id);
    storage.reason = tryTexture(planner, value, storage);
  };
  for (const PlacedKernel &placed : planner.fused.kernels) {
    for (const Operand &operand : placed.operands) {
      declare(operand.tensor, placed.wave);
      declare(planner.memoryOf(operand.tensor), placed.wave);
    }
  }
  obeyImageLimits(planner);
}

} // namespace planning
} // namespace pumice
