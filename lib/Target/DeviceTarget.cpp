#include "Fields.h"
#include "pumice/Support/Text.h"
#include "pumice/Target/Profiles.h"
#include "pumice/pumice.h"

#include <algorithm>
#include <span>

namespace pumice {
namespace {

constexpr uint64_t kMostPlannedMemory = uint64_t{4} << 30;

/// The built-in profile whose hints suit a vendor's devices.
std::string_view profileOfVendor(uint32_t pciVendor) {
  switch (pciVendor) {
  case 0x10DE:
    return "nvidia";
  case 0x5143:
    return "adreno";
  case 0x13B5:
    return "mali";
  case 0x106B:
    return "apple";
  case 0x1002: // AMD
  case 0x8086: // Intel
    return "desktop";
  default:
    return "generic";
  }
}

struct LimitCopier {
  std::span<const pumice_limit> limits;

  void operator()(std::string_view name, int64_t &field, FieldRange range) const {
    for (const pumice_limit &limit : limits)
      if (limit.name == name)
        field = static_cast<int64_t>(std::min(limit.value, static_cast<uint64_t>(range.most)));
  }

  void operator()(std::string_view name, std::array<int64_t, 3> &field, FieldRange range) const {
    for (size_t axis = 0; axis < field.size(); ++axis)
      (*this)(concat(name, "[", axis, "]"), field[axis], range);
  }
};

} // namespace

Target targetOfDevice(const pumice_device_info &info) {
  Target target;
  target.name = info.name;
  forEachLimit(target, LimitCopier{{info.limits, info.limit_count}});
  target.features.insert(info.features, info.features + info.feature_count);
  target.subgroupSize = info.subgroup_size;
  for (const pumice_matrix_shape &shape : std::span(info.matrix_shapes, info.matrix_shape_count))
    target.matrixShapes.push_back({shape.m, shape.n, shape.k});

  const Target kin = findTarget(profileOfVendor(info.vendor_id));
  target.prefersTextures = kin.prefersTextures;
  target.preciseIsSlow = kin.preciseIsSlow;
  target.submissionMicroseconds = kin.submissionMicroseconds;
  target.registerBudget = kin.registerBudget;
  target.codeBudget = kin.codeBudget;
  target.stepBudget = kin.stepBudget;
  target.rates = kin.rates;
  target.computeUnits = info.compute_units != 0 ? info.compute_units : kin.computeUnits;
  // What was measured on one GPU suits only another of its size and kind.
  for (const std::string &name : builtInTargetNames())
    if (const Target tuned = findTarget(name);
        tuned.computeUnits == target.computeUnits && tuned.subgroupSize == target.subgroupSize)
      target.tuning.insert(tuned.tuning.begin(), tuned.tuning.end());
  // Weights, other instances and other programs share the device. Its memory is often the host's.
  const uint64_t share = info.memory_size / (info.type == PUMICE_DEVICE_DISCRETE ? 4 : 16);
  target.plannedMemoryLimit = static_cast<int64_t>(std::min(share, kMostPlannedMemory));
  return target;
}

} // namespace pumice
