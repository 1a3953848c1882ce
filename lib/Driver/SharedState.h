#pragma once

#include "pumice/Driver/EntryPoints.h"

namespace pumice {

/// The paths of the buffers that several models hold and any of them changes. Refuses those that
/// differ in dtype, shape or first value.
std::set<std::string> sharedStateOf(std::span<const NamedModel> models);

} // namespace pumice
