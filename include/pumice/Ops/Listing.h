// The registry as text. Each lists the operators that `pattern` names, or all if it is empty.
#pragma once

#include <string>

namespace pumice::ops {

/// Each operator with its constraints; with a pattern, its schema too.
std::string listAsText(const std::string &pattern);
std::string listAsJson(const std::string &pattern);
/// The manual's page.
std::string listAsMarkdown(const std::string &pattern);

} // namespace pumice::ops
