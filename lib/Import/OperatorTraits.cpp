#include "pumice/Import/OperatorTraits.h"

#include "pumice/Support/Error.h"

#include <map>

namespace pumice {

static std::map<std::string, OperatorTraits, std::less<>> &declaredTraits() {
  static std::map<std::string, OperatorTraits, std::less<>> all;
  return all;
}

void declareTraits(std::string op, const OperatorTraits &traits) {
  declaredTraits().emplace(std::move(op), traits);
}

OperatorTraits traitsOf(std::string_view op) {
  invariant(!declaredTraits().empty(), "the importer was linked without the operators");
  auto found = declaredTraits().find(op);
  return found == declaredTraits().end() ? OperatorTraits() : found->second;
}

} // namespace pumice
