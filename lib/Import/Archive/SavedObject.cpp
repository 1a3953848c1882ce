#include "Archive/SavedObject.h"

#include "Limits.h"
#include "pumice/Support/Error.h"

#include <algorithm>

namespace pumice {
namespace {

constexpr std::string_view kRebuild = "torch._utils._rebuild_";
/// Takes a function that rebuilds a tensor, a class, that function's arguments, and attributes.
constexpr std::string_view kRebuildSubclass = "torch._tensor._rebuild_from_type_v2";

std::string_view calledBy(const Pickled &object) {
  return object.kind == Pickled::Kind::Call ? std::string_view(object[0].text) : "";
}

const Pickled &withoutParameter(const Pickled &tensor) {
  return calledBy(tensor).starts_with(concat(kRebuild, "parameter")) ? tensor[1][0] : tensor;
}

std::vector<int64_t> integersOf(const Pickled &tuple) {
  std::vector<int64_t> integers;
  for (const Pickled *item : tuple.items)
    integers.push_back(item->integer);
  return integers;
}

} // namespace

SavedObject::SavedObject(SharedBytes file) : zip_(std::move(file)) {
  constexpr std::string_view kPickle = "data.pkl";
  for (const auto &[entry, position] : zip_.entries())
    if (entry.ends_with(kPickle))
      folder_ = entry.substr(0, entry.size() - kPickle.size());
  root_ = &parsePickle(zip_.read(concat(folder_, kPickle), kMaxPickleBytes).text(), objects_);
}

std::vector<const Pickled *> SavedObject::tensors() const {
  std::vector<const Pickled *> found, pending = {root_};
  for (uint64_t visits = 0; !pending.empty();) {
    const Pickled &object = *pending.back();
    pending.pop_back();
    if (calledBy(object).starts_with(kRebuild) || calledBy(object) == kRebuildSubclass) {
      found.push_back(&object);
      continue;
    }
    visits += object.items.size();
    if (visits > kMaxPickleBytes)
      fail(ErrorKind::BadInput, "its pickle holds itself; export the model again");
    pending.insert(pending.end(), object.items.rbegin(), object.items.rend());
  }
  return found;
}

std::optional<PickledTensor> SavedObject::elementsOf(const Pickled &tensor) {
  const Pickled &call = withoutParameter(tensor);
  bool isSubclass = calledBy(call) == kRebuildSubclass;
  const Pickled &function = isSubclass ? call[1][0] : call[0];
  const Pickled &arguments = isSubclass ? call[1][2] : call[1];
  if (!function.text.starts_with(concat(kRebuild, "tensor_v")))
    return std::nullopt;
  // After the six that every tensor has, a dict says that it is conjugated or negated.
  const Pickled &last = arguments[arguments.items.size() - 1];
  if (arguments.items.size() > 6 && last.kind == Pickled::Kind::Collection && !last.items.empty())
    fail(ErrorKind::Unsupported, "it is a conjugated or negated view; clone it before exporting");
  return PickledTensor{zip_.read(concat(folder_, "data/", arguments[0][2].text)),
                       arguments[1].integer, integersOf(arguments[2]), integersOf(arguments[3])};
}

const Pickled &SavedObject::attributeOf(const Pickled &tensor, const std::string &name) {
  const Pickled &call = withoutParameter(tensor);
  if (calledBy(call) == kRebuildSubclass) {
    const Pickled &state = call[1][3];
    // A class with slots has two dicts.
    bool isOneDict = !state.items.empty() && state[0].kind == Pickled::Kind::Text;
    for (const Pickled *dict : isOneDict ? std::vector{&state} : state.items)
      for (size_t key = 0; key + 1 < dict->items.size(); key += 2)
        if ((*dict)[key].text == name)
          return (*dict)[key + 1];
  }
  fail(ErrorKind::Unsupported, "its pickle has no attribute '", name,
       "'; call run_decompositions() before saving, which unwraps it");
}

} // namespace pumice
