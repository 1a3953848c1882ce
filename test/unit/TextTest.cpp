#include "pumice/Support/Text.h"

#include <catch2/catch_test_macros.hpp>

#include <vector>

using namespace pumice;

TEST_CASE("A real number is printed in the shortest form that reads back", "[support]") {
  CHECK(toString(0.1) == "0.1");
  CHECK(toString(0.1 + 0.2) == "0.30000000000000004");
  CHECK(toString(-2.2250738585072014e-308) == "-2.2250738585072014e-308");
}

TEST_CASE("Parts are joined with separators only between them", "[support]") {
  CHECK(concat("rank ", 3, " of ", std::string("x")) == "rank 3 of x");
  CHECK(join(std::vector<int>{}).empty());
  CHECK(join(std::vector{2, 3, 4}, "x") == "2x3x4");
}
