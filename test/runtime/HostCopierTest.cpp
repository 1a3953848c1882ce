#include "support/HostCopier.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

using namespace pumice::engine;

TEST_CASE("copies that threads share are whole, and zero the gaps", "[threads]") {
  HostCopier copier(GENERATE(0, 3));
  using Case = std::array<uint64_t, 4>;
  for (auto [count, bytes, from, to] :
       {Case{1, 3'000'001, 3'000'001, 3'000'001}, Case{400, 3448, 3456, 3448},
        Case{400'000, 3, 3, 4}, Case{5, 300'001, 300'001, 300'016}, Case{2, 3, 4, 8},
        Case{300'001, 12, 16, 12}, Case{300'001, 12, 12, 16}, Case{70'000, 20, 20, 32},
        Case{70'000, 28, 32, 28}, Case{2'000'000, 1, 4, 1}, Case{9, 8, 16, 8}, Case{}}) {
    std::vector<std::byte> source(count * from);
    for (size_t index = 0; index < source.size(); ++index)
      source[index] = static_cast<std::byte>(1 + (index % 251));
    std::vector<std::byte> expected(count * to);
    for (uint64_t row = 0; row < count; ++row)
      std::copy_n(&source[row * from], bytes, &expected[row * to]);

    std::vector<std::byte> actual(expected.size(), std::byte{0xFF});
    copier.copy({actual.data(), to, source.data(), from, bytes, count});
    CHECK((actual == expected));
  }
}
