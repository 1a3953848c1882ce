#include "pumice/Support/Pattern.h"

#include <fnmatch.h>

namespace pumice {

bool liesWithin(const std::string &path, const std::string &pattern) {
  // A module's own name may hold a wildcard.
  return path == pattern || path.starts_with(pattern + ".") ||
         fnmatch(pattern.c_str(), path.c_str(), 0) == 0 ||
         fnmatch((pattern + ".*").c_str(), path.c_str(), 0) == 0;
}

} // namespace pumice
