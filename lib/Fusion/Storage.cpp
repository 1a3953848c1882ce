#include "Fit.h"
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

namespace fusion {

Home Context::homeOf(ValueId id) const {
  if (constant[id] || graph[id].isReplaceable())
    return Home::Weights;
  if (graph[memoryOf(id)].is<prim::State>())
    return Home::State;
  if (exported[id])
    return Home::Output;
  return graph[id].is<prim::Input>() || graph[id].onCpu ? Home::Input : Home::Scratch;
}

Storage Context::storageOf(ValueId id) const {
  Storage described{.home = homeOf(id), .element = elementOf(id), .order = orders.at(id)};
  described.bytes =
      product(vectorShape(described, graph[id].shape)) * kLanes * byteSize(described.element);
  if (aliases.contains(id))
    described.aliasOf = aliases.at(id);
  return described;
}

namespace {

/// A weight is packed for the first product that reads it, or else for its first reader.
void orderWeights(Context &context) {
  for (bool productsOnly : {true, false}) {
    for (const PlacedKernel &placed : context.fused.kernels) {
      const Kernel &kernel = placed.kernel;
      if (productsOnly && kernel.kind != KernelKind::Product)
        continue;
      std::vector<Expr> loops = loopOrder(kernel);
      if (kernel.kind == KernelKind::Scatter)
        std::ranges::sort(loops, {}, [](Expr variable) { return variable->number; });
      for (Scalar load : loadsOf(kernel.scalars()))
        if (context.constant[load->tensor] && !context.orders.contains(load->tensor))
          context.orders[load->tensor] =
              orderFollowing(load->index, context.graph[load->tensor].shape, loops);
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
std::string tryTexture(const Context &context, const Value &value, Storage &storage) {
  const Target &target = context.target;
  if (context.storage == StoragePolicy::Buffer)
    return "--storage buffer";
  if (storage.home == Home::Input || storage.home == Home::Output)
    return "the host copies it";
  if (storage.home == Home::State)
    return "state is kept in buffers";
  if (value.isReplaceable())
    return "replaceable weights are kept in buffers";
  if (context.storage == StoragePolicy::Auto && !target.prefersTextures)
    return concat(target.name, " prefers buffers");
  if (storage.element == DType::I64)
    return "no image format holds i64";
  if (storage.home == Home::Scratch && value.is<prim::Scatter>())
    return "a scatter writes single elements";
  if (value.is<prim::Recurrence>())
    return "a recurrence reads what it writes";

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

/// Kernels were fitted as if every tensor were a buffer, so any may go back to being one.
void obeyImageLimits(Context &context) {
  const Target &target = context.target;
  for (const PlacedKernel &placed : context.fused.kernels) {
    int64_t sampled = 0, written = 0;
    int64_t buffers = std::min(std::ssize(placed.operands), target.storageBuffersBeside(0));
    for (const Operand &operand : placed.operands) {
      Storage &storage = context.fused.tensors.at(operand.tensor);
      if (!storage.texture)
        continue;
      if ((operand.writes ? written < target.storageImages() : sampled < target.sampledImages()) &&
          target.storageBuffersBeside(sampled + written + 1) >= buffers) {
        ++(operand.writes ? written : sampled);
      } else {
        storage.texture.reset();
        storage.reason = "a kernel that uses it would exceed the target's limit on images";
      }
    }
  }
}

/// A tensor that is not cut is bound whole, and an image needs no windows.
void completeLaunches(const FusedGraph &fused, PlacedKernel &placed) {
  bool cutsBuffer = false;
  for (size_t position = 0; position < placed.operands.size(); ++position) {
    const Storage &storage = fused.tensors.at(placed.operands[position].tensor);
    bool isCut = !storage.texture && placed.launches[0].windows[position].end != 0;
    cutsBuffer = cutsBuffer || isCut;
    for (Launch &launch : placed.launches)
      launch.windows[position] = isCut ? launch.windows[position] : Span{0, storage.bytes};
  }
  if (cutsBuffer)
    return;
  const Kernel &kernel = placed.kernel;
  placed.launches.resize(1);
  placed.launches[0].positions = {Span{0, kernel.batch.count()}, Span{0, kernel.rows.count()},
                                  Span{0, kernel.columns.count()}};
}

void guardAddresses(Context &context) {
  Graph &graph = context.graph;
  auto guard = [&](Expr condition, const std::string &message) {
    if (!provably(condition) && std::ranges::count(graph.guards, condition, &Guard::condition) == 0)
      graph.guards.push_back({condition, message});
  };
  int64_t range = context.target.maxStorageBufferRange;
  for (const PlacedKernel &placed : context.fused.kernels) {
    const Kernel &kernel = placed.kernel;
    for (const LoopGroup *group : {&kernel.batch, &kernel.rows, &kernel.columns, &kernel.inner})
      guard(isAtMost(group->count(), kMostPositions),
            concat("'", graph[kernel.members[0]].name,
                   "' would have more than 2^31 positions, which a kernel cannot index"));
    for (const Operand &operand : placed.operands)
      if (const Storage &storage = context.fused.tensors.at(operand.tensor);
          context.guarded.contains(operand.tensor) && !storage.texture)
        guard(isAtMost(storage.bytes, range),
              concat("'", graph[operand.tensor].name,
                     "' would exceed the target's maxStorageBufferRange of ", range,
                     " bytes; with a tighter --bound it can be processed in windows"));
  }
}

} // namespace

void assignStorage(Context &context) {
  orderWeights(context);
  for (const PlacedKernel &placed : context.fused.kernels) {
    for (const Operand &operand : placed.operands) {
      for (ValueId id : {operand.tensor, context.memoryOf(operand.tensor)}) {
        auto [entry, added] = context.fused.tensors.try_emplace(id);
        Storage &storage = entry->second;
        if (added) {
          storage = context.storageOf(id);
          storage.reason = tryTexture(context, context.graph[id], storage);
          storage.firstWave = placed.wave;
        }
        storage.firstWave = std::min(storage.firstWave, placed.wave);
        storage.lastWave = std::max(storage.lastWave, placed.wave);
      }
    }
  }
  obeyImageLimits(context);
  for (PlacedKernel &placed : context.fused.kernels)
    completeLaunches(context.fused, placed);
  guardAddresses(context);
}

} // namespace fusion
} // namespace pumice
