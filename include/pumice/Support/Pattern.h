#pragma once

#include <string>

namespace pumice {

/// Whether `pattern` names the module or weight at `path`, or a module around it. It may hold the
/// shell's wildcards, and `*` matches dots too.
bool liesWithin(const std::string &path, const std::string &pattern);

} // namespace pumice
