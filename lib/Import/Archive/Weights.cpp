#include "Archive/Weights.h"

#include "Mutation/Layouts.h"
#include "Mutation/NodeWriter.h"
#include "pumice/Support/Error.h"

#include <llvm/Support/Memory.h>

#include <algorithm>

namespace pumice {
namespace {

/// Zeros that take no memory. Each has an address of its own, so that no two count as one weight.
SharedBytes standInBytes(int64_t size, const std::string &path) {
  std::error_code error;
  auto block = std::make_shared<llvm::sys::OwningMemoryBlock>(
      llvm::sys::Memory::allocateMappedMemory(size, nullptr, llvm::sys::Memory::MF_READ, error));
  if (error)
    fail(ErrorKind::Unsupported, path, " is too large to address: ", error.message());
  return {block, {static_cast<const std::byte *>(block->base()), static_cast<size_t>(size)}};
}

bool repeatsOneElement(std::string_view bytes, size_t elementSize) {
  return bytes.substr(elementSize) == bytes.substr(0, bytes.size() - elementSize);
}

std::string subclassObstacle(const std::string &path) {
  return concat(path, " is a tensor subclass whose own code would decide the result; call "
                      "run_decompositions() before saving, which unwraps it");
}

} // namespace

void WeightReader::addWeight(const std::string &path, ValueRef value, Payload payload,
                             bool isLearned) {
  if (model_[value].shape != Shape(payload.sizes.begin(), payload.sizes.end()))
    fail(ErrorKind::BadInput, "the data of ", path,
         " has another shape than the graph expects; export the model again");
  payload.elementBytes = elementBytes(model_[value]);
  payload.check(path);
  positionsByPath_[path] = model_.weights.size();
  model_.weights.push_back({value, path, {.isLearned = isLearned}});
  payloads_[value] = std::move(payload);
}

bool WeightReader::declareWrapped(const Wrapped &wrapped, ValueRef value) {
  std::optional<PickledTensor> tensor = wrapped.file->elementsOf(*wrapped.tensor);
  if (!tensor) {
    subclasses_.emplace(value, wrapped);
    return false;
  }
  addWeight(wrapped.path, value,
            {.entry = concat(reinterpret_cast<uintptr_t>(tensor->storage.bytes.data())),
             .storage = tensor->storage,
             .sizes = tensor->sizes,
             .strides = tensor->strides,
             .offset = tensor->offset},
            wrapped.isLearned);
  return true;
}

ValueRef WeightReader::declare(const std::string &path, ValueRef value, bool isLearned) {
  Payload payload = package_.payload(path);
  if (payload.isPickled) {
    try {
      auto file = std::make_shared<SavedObject>(package_.storageOf(payload));
      if (declareWrapped({file, &file->root(), path, isLearned}, value))
        return value;
      reader_.markUnusable(value, subclassObstacle(path));
    } catch (const Error &error) {
      reader_.markUnusable(value, concat(path, " is a tensor subclass, and ", error.what()));
    }
    addWeight(path, value, Payload::absent(model_[value].shape), isLearned);
    return value;
  }
  std::optional<ElementType> type = archiveType(payload.dtypeCode);
  if (type && (type->dtype != model_[value].dtype || type->encoding != model_[value].encoding))
    fail(ErrorKind::BadInput, "the data of ", path,
         " has another dtype than the graph expects; export the model again");
  payload.elementBytes = elementBytes(model_[value]);
  payload.check(path);
  auto [tied, isNew] = positionsByIdentity_.try_emplace(payload.identity(), model_.weights.size());
  if (isNew || payload.isAbsent) {
    addWeight(path, value, payload, isLearned);
  } else {
    positionsByPath_[path] = tied->second;
    model_.weights[tied->second].data.isLearned |= isLearned;
    value = model_.weights[tied->second].value;
  }
  for (const std::string &op : payload.pendingViews) {
    // A decomposed graph could only name what is stored as the target of a write.
    positionsByPath_.erase(path);
    value = reader_.appendNode(op, {{"self", value}}, model_[value]);
  }
  return value;
}

ModelWeight *WeightReader::find(const std::string &path) {
  auto found = positionsByPath_.find(path);
  return found == positionsByPath_.end() ? nullptr : &model_.weights[found->second];
}

void WeightReader::unwrapSubclasses() {
  if (subclasses_.empty())
    return;
  std::vector<ModelNode> kept;
  for (ModelNode &node : model_.nodes) {
    const Wrapped *outer = nullptr;
    for (const NamedArgument &argument : node.arguments)
      forEachValue(argument.value, [&](ValueRef operand) {
        outer = subclasses_.contains(operand) ? &subclasses_.at(operand) : outer;
      });
    const auto *name = outer ? node.arguments.back().value.as<std::string>() : nullptr;
    if (node.op != "export.access_subclass_inner_tensor.default" || !name ||
        node.results.size() != 1) {
      if (outer)
        node.obstacle = subclassObstacle(outer->path);
      kept.push_back(std::move(node));
      continue;
    }
    std::string path = concat(outer->path, ".", *name);
    if (const ModelWeight *earlier = find(path)) {
      kept.push_back({"aten.alias.default", {{"self", earlier->value}}, node.results, node.source});
      continue;
    }
    try {
      const Pickled &inner = SavedObject::attributeOf(*outer->tensor, *name);
      if (!declareWrapped({outer->file, &inner, path, outer->isLearned}, node.results[0]))
        kept.push_back({"aten.empty.memory_format",
                        {{"size", numberList(model_[node.results[0]].shape)},
                         {"dtype", model_[node.results[0]].dtype}},
                        node.results,
                        node.source});
    } catch (const Error &error) {
      fail(error.kind(), path, " lies in a tensor subclass, and ", error.what());
    }
  }
  model_.nodes = std::move(kept);
}

/// PyTorch saves memory once for each dtype and each folder that uses it, without saying so. Equal
/// bytes are the only trace, and say little if they are all alike.
void WeightReader::refuseIfShared(const ModelWeight &written, const ModelWeight &other) {
  const Payload &a = payloads_.at(written.value), &b = payloads_.at(other.value);
  if (a.isAbsent || b.isAbsent || !a.overlaps(b))
    return;
  if ((a.address && b.address) || a.entry == b.entry)
    fail(ErrorKind::Unsupported, written.path, " and ", other.path,
         " overlap in memory and the model changes one; keep one, and take the view in forward");
  bool isSameType = a.dtypeCode == b.dtypeCode;
  if (a.address || b.address || (isSameType && a.isConstant == b.isConstant))
    return;
  std::string_view bytes = package_.storageOf(a).text();
  if (bytes != package_.storageOf(b).text() || std::cmp_equal(bytes.size(), a.elementBytes))
    return;
  if (isSameType || !repeatsOneElement(bytes, a.elementBytes))
    fail(ErrorKind::Unsupported, "the model changes ", written.path, ", and the archive does not ",
         "say whether ", other.path, ", which starts with the same bytes, shares its memory. Pass ",
         "the exported program to pumice.lower in Python, which can tell");
}

void WeightReader::load() {
  std::vector<bool> used = model_.usedValues();
  std::erase_if(model_.weights, [&](const ModelWeight &weight) {
    return !used[static_cast<size_t>(weight.value)];
  });
  for (ModelWeight &weight : model_.weights) {
    const Payload &payload = payloads_.at(weight.value);
    int64_t size = payload.endInBytes();
    weight.data.strides = payload.strides;
    if (payload.end() == payload.offset)
      continue;
    if (reader_.whyUnusable(weight.value) || payload.isAbsent) {
      SharedBytes zeros = standInBytes(size, weight.path);
      weight.data.owner = zeros.owner;
      weight.data.bytes = zeros.bytes;
      weight.data.isAbsent = !reader_.whyUnusable(weight.value);
      continue;
    }
    SharedBytes storage = package_.storageOf(payload);
    if (std::cmp_less(storage.bytes.size(), size))
      fail(ErrorKind::BadInput, weight.path, " needs ", payload.end(),
           " elements, but the archive holds ", storage.bytes.size() / payload.elementBytes,
           "; export the model again");
    weight.data.owner = storage.owner;
    weight.data.bytes = storage.bytes.subspan(payload.offset * payload.elementBytes);
    weight.data.isMapped = storage.isMapped;
  }
  for (const ModelWeight &written : model_.weights)
    if (written.update)
      for (const ModelWeight &other : model_.weights)
        if (&other != &written)
          refuseIfShared(written, other);
}

} // namespace pumice
