#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <memory>
#include <span>

namespace pumice::engine {

using Bytes = std::span<const std::byte>;
using MutableBytes = std::span<std::byte>;

/// All ones is a NaN in every floating-point type.
inline constexpr int kPoisonByte = 0xFF;

constexpr uint64_t roundUp(uint64_t size, uint64_t multiple) {
  return (size + multiple - 1) / multiple * multiple;
}

/// Whether `size` bytes at `offset` end within `limit`, without overflow.
constexpr bool fitsWithin(uint64_t offset, uint64_t size, uint64_t limit) {
  return offset <= limit && size <= limit - offset;
}

/// The ranges may overlap, and an empty one may be null.
inline void copyBytes(std::byte *destination, Bytes source) {
  if (!source.empty())
    std::memmove(destination, source.data(), source.size());
}

inline void fillBytes(MutableBytes bytes, int value) {
  if (!bytes.empty())
    std::memset(bytes.data(), value, bytes.size());
}

template <class T> Bytes bytesOf(const T &object) { return std::as_bytes(std::span(&object, 1)); }

/// The object at the start of `bytes`, which need not be aligned.
template <class T> T readAs(Bytes bytes) {
  T object;
  std::memcpy(&object, bytes.data(), sizeof object);
  return object;
}

/// XXH3, 64 bits, of the parts in order.
uint64_t checksum(std::initializer_list<Bytes> parts);

/// The same, of parts that come one at a time.
class Checksum {
public:
  Checksum();
  Checksum(const Checksum &) = delete;
  Checksum &operator=(const Checksum &) = delete;
  ~Checksum();

  void add(Bytes part);
  uint64_t value() const;

private:
  struct State;
  std::unique_ptr<State> state_;
};

bool isAllZeros(Bytes bytes);

/// Uninitialised host memory that only ever grows, so that warm calls allocate nothing.
class Block {
public:
  /// Growing loses the contents.
  MutableBytes take(size_t size);
  size_t capacity() const { return capacity_; }

private:
  std::unique_ptr<std::byte[]> memory_;
  size_t capacity_ = 0;
};

} // namespace pumice::engine
