#pragma once

#include "pumice/Support/Text.h"

#include <unordered_map>

namespace pumice {

class UniqueNames {
public:
  /// `name` itself the first time, then `name.1`, `name.2` and so on.
  std::string claim(const std::string &name) {
    std::string candidate = name;
    while (!lastSuffix_.try_emplace(candidate, 0).second)
      candidate = concat(name, ".", ++lastSuffix_[name]);
    return candidate;
  }

private:
  std::unordered_map<std::string, size_t> lastSuffix_;
};

} // namespace pumice
