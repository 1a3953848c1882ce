#pragma once

#include "Context.h"

namespace pumice::fusion {

/// A kernel that later values may still join.
struct Draft {
  /// With no stores.
  Kernel kernel;
  /// How it would store each of its members.
  std::map<ValueId, Store> members;

  /// With the stores that something outside it needs.
  Kernel withStores(const Context &context, const std::vector<bool> &results) const;
};

/// Adds the value to the end of the draft and decides its order, or says why its work cannot be
/// done there. Whether the target can run the result is another question.
std::string extendDraft(Context &context, Draft &draft, ValueId id);

} // namespace pumice::fusion
