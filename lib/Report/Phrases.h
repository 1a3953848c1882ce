#pragma once

#include "pumice/Report/Report.h"

namespace pumice {

/// The names of `nodes`, with commas.
std::string namesOf(const Report &report, std::span<const NodeId> nodes);
/// Such as "texture (2-D image, axis 1 packed)".
std::string storageText(const DeviceTensor &tensor);
std::string activationText(const Report &report);

} // namespace pumice
