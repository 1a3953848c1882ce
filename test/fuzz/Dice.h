// What the mutators share.
#pragma once

#include <array>
#include <cstdint>
#include <random>
#include <string>

extern "C" size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t maxSize);

namespace pumice::test {

class Dice {
public:
  explicit Dice(unsigned seed) : random_(seed) {}

  size_t below(size_t count) { return random_() % count; }
  bool oneIn(size_t count) { return below(count) == 0; }
  template <class Items> const auto &pick(const Items &items) { return items[below(items.size())]; }

  /// Mostly one that could be an axis, a size or a code.
  int64_t integer() {
    constexpr auto kEdges = std::to_array<int64_t>(
        {17, 64, 255, -9, INT32_MAX, INT32_MIN, 1LL << 32, 1LL << 40, INT64_MAX, INT64_MIN});
    return oneIn(5) ? pick(kEdges) : static_cast<int64_t>(below(oneIn(3) ? 18 : 9)) - 4;
  }
  double real() { return pick(std::array{0.0, -0.0, 0.5, 1.0, -1.0, 2.5, 1e-30, 1e30, -1e30}); }

private:
  std::minstd_rand random_;
};

/// By libFuzzer, which has seen the words that the code compares text with.
inline std::string mutatedText(std::string text) {
  size_t size = text.size();
  text.resize(size + 32);
  text.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t *>(text.data()), size, text.size()));
  return text;
}

/// Gives the size of libFuzzer's input after `text` has replaced it, if that fits.
inline size_t replaceInput(const std::string &text, uint8_t *data, size_t size, size_t maxSize) {
  return text.size() > maxSize ? size : text.copy(reinterpret_cast<char *>(data), maxSize);
}

} // namespace pumice::test
