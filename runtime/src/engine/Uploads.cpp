#include "engine/Uploads.h"

namespace pumice::engine {

bool Uploads::record(const fb::Transfer &transfer, uint64_t capacity, const Rows &rows) {
  uint32_t buffer = transfer.buffer(), tensor = transfer.tensor();
  uint64_t end = rows.offset + (rows.count * rows.pitch);
  Contents contents{call_, tensor, changes_[tensor], capacity, rows.bytes, end};
  auto [place, isNew] = places_.try_emplace({buffer, rows.offset}, contents);
  if (!isNew && std::exchange(place->second, contents) == contents)
    return false;

  places_.erase(std::next(place), places_.lower_bound({buffer, end}));
  if (place != places_.begin())
    if (auto before = std::prev(place);
        before->first.first == buffer && before->second.end > rows.offset)
      places_.erase(before);
  return true;
}

} // namespace pumice::engine
