#include "support/Bytes.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace pumice::engine {

uint64_t checksum(std::initializer_list<Bytes> parts) {
  XXH3_state_t state{};
  XXH3_64bits_reset(&state);
  for (Bytes part : parts)
    XXH3_64bits_update(&state, part.data(), part.size());
  return XXH3_64bits_digest(&state);
}

struct Checksum::State : XXH3_state_t {};

Checksum::Checksum() : state_(std::make_unique<State>()) { XXH3_64bits_reset(state_.get()); }

Checksum::~Checksum() = default;

void Checksum::add(Bytes part) { XXH3_64bits_update(state_.get(), part.data(), part.size()); }

uint64_t Checksum::value() const { return XXH3_64bits_digest(state_.get()); }

bool isAllZeros(Bytes bytes) {
  return bytes.empty() || (bytes[0] == std::byte{} &&
                           std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0);
}

MutableBytes Block::take(size_t size) {
  if (size > capacity_) {
    *this = {};
    memory_.reset(new std::byte[size]); // NOLINT(modernize-make-unique): that would zero it.
    capacity_ = size;
  }
  return {memory_.get(), size};
}

} // namespace pumice::engine
