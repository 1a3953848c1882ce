// The executor against plain loops, at sizes on both sides of a box's edges.
#include "pumice/Cpu/ConstantEvaluator.h"
#include "pumice/IR/Builder.h"
#include "pumice/Support/Error.h"
#include "pumice/cpu/Parallel.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>

namespace pumice {
namespace {

struct Constants {
  Graph graph;
  Builder b{graph};

  /// The elements start at an odd address.
  template <class T> Tensor weight(DType dtype, const Shape &shape, const std::vector<T> &values) {
    auto bytes = std::make_shared<std::vector<std::byte>>(1 + values.size() * sizeof(T));
    std::ranges::copy(std::as_bytes(std::span(values)), bytes->begin() + 1);
    std::vector<int64_t> strides(shape.size(), 1);
    for (size_t axis = shape.size(); axis-- > 1;)
      strides[axis - 1] = strides[axis] * shape[axis].constant().value();
    return b.weight("w", dtype, shape, {bytes, std::span(*bytes).subspan(1), strides});
  }
  template <class T> Tensor list(DType dtype, const std::vector<T> &values) {
    return weight(dtype, {values.size()}, values);
  }

  template <class T> std::vector<T> elements(const Tensor &tensor) {
    std::vector<T> values;
    ConstantEvaluator(graph).stream(tensor.id(), [&](std::span<const std::byte> bytes) {
      size_t first = values.size();
      values.resize(first + bytes.size() / sizeof(T));
      std::ranges::copy(bytes, reinterpret_cast<std::byte *>(values.data() + first));
    });
    return values;
  }
  template <class T> std::vector<T> mapped(const Shape &shape, DType dtype, Builder::Body body) {
    return elements<T>(b.map(shape, dtype, body));
  }
};

/// Small whole numbers, whose sums are exact in any order.
std::vector<float> pattern(int64_t count) {
  std::vector<float> values(count);
  for (int64_t i = 0; i < count; ++i)
    values[i] = static_cast<float>(i * 7 % 11 - 5);
  return values;
}

TEST_CASE_METHOD(Constants, "a map transposes and pads through views", "[cpu]") {
  int64_t rows = GENERATE(1, 17, 700);
  int64_t columns = GENERATE(3, 129, 2049);
  std::vector<float> values = pattern(rows * columns);
  Tensor matrix = weight(DType::F32, {rows, columns}, values);
  Tensor transposed =
      b.map({columns, rows}, DType::F32, [&](const Index &at) { return matrix({at[1], at[0]}); });
  int64_t blocks = (rows + 3) / 4;

  std::vector<float> expected;
  for (int64_t block = 0; block < blocks; ++block)
    for (int64_t column = 0; column < columns; ++column)
      for (int64_t row = block * 4; row < block * 4 + 4; ++row)
        expected.push_back(row < rows ? values[row * columns + column] : 0);
  bool same = expected == mapped<float>({blocks, columns, 4}, DType::F32, [&](const Index &at) {
                return transposed.loadOrZero({at[1], at[0] * 4 + at[2]});
              });
  CHECK(same);
}

TEST_CASE_METHOD(Constants, "division of indices rounds down, in or across a box", "[cpu]") {
  int64_t divisor = GENERATE(3, 128, 5000);
  int64_t step = GENERATE(-128, 1, 7);
  std::vector<int64_t> expected;
  for (int64_t i = 0; i < 40; ++i) {
    for (int64_t j = 0; j < 300; ++j) {
      int64_t dividend = i * step + j - 100;
      auto whole = static_cast<int64_t>(
          std::floor(static_cast<double>(dividend) / static_cast<double>(divisor)));
      expected.push_back(whole * 10000 + dividend - whole * divisor + std::min(i, j));
    }
  }
  bool same = expected == mapped<int64_t>({40, 300}, DType::I64, [&](const Index &at) {
                Expr dividend = at[0] * step + at[1] - 100;
                return Scalar::of(floorDiv(dividend, divisor) * 10000 + mod(dividend, divisor) +
                                      min(at[0], at[1]),
                                  DType::I64);
              });
  CHECK(same);
}

TEST_CASE_METHOD(Constants, "every half survives widening, and ties round to even", "[cpu]") {
  constexpr uint16_t kInfinity = 0x7c00;
  std::vector<uint16_t> bits(kInfinity + 1);
  std::iota(bits.begin(), bits.end(), 0);
  Tensor halves = list(DType::F16, bits);
  std::vector<float> wide = mapped<float>(halves.shape(), DType::F32, halves);
  CHECK(wide[1] == 0x1p-24F);
  CHECK(wide[0x3c00] == 1);
  CHECK(wide[kInfinity - 1] == 65504);
  CHECK(std::isinf(wide[kInfinity]));

  std::vector<float> probes = {NAN, -INFINITY, 1e30F};
  std::vector<uint16_t> expected = {0x7e00, 0xfc00, kInfinity};
  wide[kInfinity] = 65536;
  for (uint16_t low = 0; low < kInfinity; ++low) {
    float tie = (wide[low] + wide[low + 1]) / 2;
    probes.insert(probes.end(),
                  {-wide[low], std::nextafter(tie, 0.0F), tie, std::nextafter(tie, INFINITY)});
    for (int half : {low | 0x8000, +low, low + low % 2, low + 1})
      expected.push_back(half);
  }
  Tensor floats = list(DType::F32, probes);
  bool same = expected == mapped<uint16_t>(floats.shape(), DType::F16, floats);
  CHECK(same);
}

TEST_CASE_METHOD(Constants, "integer edge cases are defined", "[cpu]") {
  Tensor x = list<int32_t>(DType::I32, {7, INT32_MIN, -7, -1});
  Tensor y = list<int32_t>(DType::I32, {0, -1, 2, 32});
  auto apply = [&](ScalarOp op) {
    return mapped<int32_t>({4}, DType::I32,
                           [&](const Index &at) { return binary(op, x(at), y(at)); });
  };
  CHECK(apply(ScalarOp::Div) == std::vector{0, INT32_MIN, -3, 0});
  CHECK(apply(ScalarOp::Rem) == std::vector{0, 0, -1, -1});
  CHECK(apply(ScalarOp::Add) == std::vector{7, INT32_MAX, -5, 31});
  CHECK(apply(ScalarOp::ShiftLeft) == std::vector{7, 0, -28, 0});
  CHECK(apply(ScalarOp::ShiftRight) == std::vector{7, -1, -2, -1});
}

TEST_CASE_METHOD(Constants, "a reduction covers any axis, and a NaN wins", "[cpu]") {
  int64_t rows = GENERATE(0, 5, 2100);
  std::vector<float> values = pattern(rows * 130);
  Tensor matrix = weight(DType::F32, {rows, 130}, values);
  std::vector<float> rowSums(rows), columnSums(130);
  for (int64_t i = 0; i < rows * 130; ++i) {
    rowSums[i / 130] += values[i];
    columnSums[i % 130] += values[i];
  }
  auto sum = [&](Expr kept, Expr summed, bool flip) {
    return elements<float>(
        b.reduce(Combine::Sum, {kept}, DType::F32, {summed}, [&](const Index &at, const Index &k) {
          return flip ? matrix({k[0], at[0]}) : matrix({at[0], k[0]});
        }));
  };
  CHECK(sum(rows, 130, false) == rowSums);
  CHECK(sum(130, rows, true) == columnSums);

  Tensor withNan = list<float>(DType::F32, {1, NAN, 2});
  auto term = [&](const Index &, const Index &k) { return withNan(k); };
  CHECK(std::isnan(elements<float>(b.reduce(Combine::Max, {}, DType::F32, {3}, term))[0]));
}

TEST_CASE("tasks are done once each, and the earliest failure is the one thrown", "[cpu]") {
  std::vector<int> runs(1000);
  cpu::forEachTask(std::ssize(runs), 4, [&](int64_t task, size_t) { ++runs[task]; });
  CHECK(runs == std::vector(1000, 1));
  auto failFrom300 = [](int64_t task, size_t) { invariant(task < 300, "task ", task); };
  CHECK_THROWS_WITH(cpu::forEachTask(1000, 4, failFrom300), "task 300");
}

TEST_CASE_METHOD(Constants, "a contraction is batched and split into panels", "[cpu]") {
  auto [m, n, k] = GENERATE(table<int64_t, int64_t, int64_t>({{1, 1, 1},
                                                              {3, 5, 0},
                                                              {7, 9, 13},
                                                              {131, 6, 1030},
                                                              {2, 261, 4099},
                                                              {8, 9, 1},
                                                              {45, 103, 259},
                                                              {290, 301, 70},
                                                              {33, 50, 9000}}));
  std::vector<float> left = pattern(2 * m * k), right = pattern(2 * k * n);
  Tensor lhs = weight(DType::F32, {2, m, k}, left), rhs = weight(DType::F32, {2, k, n}, right);
  std::vector<float> expected;
  for (int64_t column = 0; column < n; ++column) {
    for (int64_t row = 0; row < 2 * m; ++row) {
      auto total = static_cast<float>(column);
      for (int64_t i = 0; i < k; ++i)
        total += left[row * k + i] * right[(row / m * k + i) * n + column];
      expected.push_back(total);
    }
  }
  Tensor result = b.contract(
      {n, 2, m}, DType::F32, {k},
      [&](const Index &at, const Index &i) { return lhs({at[1], at[2], i[0]}); },
      [&](const Index &at, const Index &i) { return rhs({at[1], i[0], at[0]}); },
      [&](const Index &at) { return Scalar::of(at[0], DType::F32); });
  CHECK(elements<float>(result) == expected);
}

TEST_CASE_METHOD(Constants, "scans and stable sorts follow their axis", "[cpu]") {
  Tensor x = weight<float>(DType::F32, {3, 2}, {2, NAN, 1, 5, 2, 7});
  CHECK(elements<int32_t>(b.sort({3, 2}, 0, false, x)) == std::vector{1, 1, 0, 2, 2, 0});
  CHECK(elements<int32_t>(b.sort({3, 2}, 0, true, x)) == std::vector{0, 0, 2, 2, 1, 1});
  Tensor y = weight<int32_t>(DType::I32, {3, 2}, {1, 2, 3, 4, 5, 6});
  CHECK(elements<int64_t>(b.scan(Combine::Sum, {3, 2}, DType::I64, 0, y)) ==
        std::vector<int64_t>{1, 2, 4, 6, 9, 12});
  CHECK(elements<int32_t>(b.scan(Combine::Product, {3, 2}, DType::I32, 1, y)) ==
        std::vector{1, 2, 3, 12, 5, 30});
}

TEST_CASE_METHOD(Constants, "a scatter applies unmasked updates in order", "[cpu]") {
  Tensor positions = list<int64_t>(DType::I64, {2, 0, 2, 1});
  Tensor updates = list<uint8_t>(DType::U8, {200, 3, 100, 0});
  auto scatter = [&](Combine combine, int64_t size) {
    return elements<uint8_t>(b.scatter(
        combine, {size}, DType::U8, [](const Index &) { return Scalar::integer(1, DType::U8); },
        {4},
        [&](const Index &i) -> Builder::Update {
          return {{b.checkedIndex(positions(i), size, false)}, updates(i), isLess(0, updates(i))};
        }));
  };
  CHECK(scatter(Combine::Replace, 3) == std::vector<uint8_t>{3, 1, 100});
  CHECK(scatter(Combine::Sum, 3) == std::vector<uint8_t>{4, 1, 45});
  CHECK_THROWS_WITH(scatter(Combine::Sum, 2), "an index is out of range");
}

} // namespace
} // namespace pumice
