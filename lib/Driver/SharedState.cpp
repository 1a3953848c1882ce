#include "SharedState.h"

#include "pumice/Support/Error.h"

#include <algorithm>
#include <cstring>

namespace pumice {
namespace {

struct Holder {
  const NamedModel *owner;
  const ModelWeight *weight;

  const ModelValue &value() const { return owner->model[weight->value]; }
  std::string describe() const {
    return concat(value().dtype, value().shape, " in '", owner->name, "'");
  }
};

/// Compares from `axis` inwards, starting at these elements.
bool haveEqualElements(const Holder &a, const Holder &b, size_t axis = 0, int64_t atA = 0,
                       int64_t atB = 0) {
  const Shape &shape = a.value().shape;
  const TensorData &first = a.weight->data, &second = b.weight->data;
  int64_t count = axis < shape.size() ? shape[axis].constant().value() : 1;
  int64_t width = byteSize(a.value().dtype);
  if (axis == shape.size() || (axis + 1 == shape.size() && count > 0 && first.strides[axis] == 1 &&
                               second.strides[axis] == 1))
    return std::memcmp(&first.bytes[atA * width], &second.bytes[atB * width], count * width) == 0;
  for (int64_t index = 0; index < count; ++index)
    if (!haveEqualElements(a, b, axis + 1, atA + (index * first.strides[axis]),
                           atB + (index * second.strides[axis])))
      return false;
  return true;
}

void requireAgreement(const std::string &path, const Holder &a, const Holder &b) {
  constexpr const char *kRule = ". Buffers of one name are one state, so ";
  if (a.value().dtype != b.value().dtype || a.value().shape != b.value().shape)
    fail(ErrorKind::BadInput, "the state '", path, "' is ", a.describe(), " and ", b.describe(),
         kRule, "give them one dtype and shape, or rename one.");
  if (!haveEqualElements(a, b))
    fail(ErrorKind::BadInput, "the state '", path, "' starts with other values in '", a.owner->name,
         "' than in '", b.owner->name, "'", kRule,
         "export both models before calling either, or rename one.");
}

} // namespace

std::set<std::string> sharedStateOf(std::span<const NamedModel> models) {
  std::map<std::string, std::vector<Holder>> holdersOf;
  for (const NamedModel &named : models)
    for (const ModelWeight &weight : named.model.weights)
      holdersOf[weight.path].push_back({&named, &weight});

  std::set<std::string> shared;
  auto changes = [](const Holder &holder) { return holder.weight->update.has_value(); };
  for (const auto &[path, holders] : holdersOf) {
    if (holders.size() == 1 || std::ranges::none_of(holders, changes))
      continue;
    for (const Holder &holder : std::span(holders).subspan(1))
      requireAgreement(path, holders.front(), holder);
    shared.insert(path);
  }
  return shared;
}

} // namespace pumice
