#include "BindingGroups.h"

#include <algorithm>

namespace pumice::fusion {

ValueId BindingGroups::groupOf(ValueId tensor) const {
  for (auto parent = parents_.find(tensor); parent != parents_.end();
       parent = parents_.find(tensor))
    tensor = parent->second;
  return tensor;
}

bool BindingGroups::fit(std::span<const Member> members, int64_t bindings, int64_t capacity) {
  std::vector<Member> groups;
  for (Member member : members) {
    member.tensor = groupOf(member.tensor);
    if (auto joined = bytes_.find(member.tensor); joined != bytes_.end())
      member.bytes = joined->second;
    if (std::ranges::count(groups, member.tensor, &Member::tensor) == 0)
      groups.push_back(member);
  }

  // What is only read goes first, since a binding that is written loses the read-only cache.
  auto cost = [](const Member &small, const Member &large) {
    return std::pair(small.home != Home::Weights && small.home != Home::Input,
                     small.bytes.value_or(0) + large.bytes.value_or(0));
  };
  std::vector<std::pair<ValueId, Member>> joins;
  while (std::ssize(groups) > bindings) {
    std::ranges::stable_sort(groups, {}, [](const Member &group) {
      return std::pair(group.home, group.bytes.value_or(INT64_MAX));
    });
    std::optional<size_t> best;
    for (size_t small = 0; small + 1 < groups.size(); ++small) {
      const Member &a = groups[small], &b = groups[small + 1];
      if (a.home == b.home && b.bytes && cost(a, b).second <= capacity &&
          (!best || cost(a, b) < cost(groups[*best], groups[*best + 1])))
        best = small;
    }
    if (!best)
      return false;
    Member &large = groups[*best + 1];
    large.bytes = cost(groups[*best], large).second;
    joins.emplace_back(groups[*best].tensor, large);
    groups.erase(groups.begin() + static_cast<ptrdiff_t>(*best));
  }
  for (const auto &[small, joined] : joins) {
    parents_[small] = joined.tensor;
    bytes_[joined.tensor] = joined.bytes.value_or(0);
  }
  return true;
}

} // namespace pumice::fusion
