#include "pumice/Ops/Registry.h"

#include "lib/Ops/Registry/Binding.h"

#include <catch2/catch_test_macros.hpp>

using namespace pumice;
using namespace pumice::ops;

namespace {

Argument integer(const std::string &name, Expr value) {
  return {.kind = Argument::Kind::Number, .name = name, .number = {value}};
}

} // namespace

TEST_CASE("a schema gives its name and its defaults", "[registry]") {
  Schema schema = parseSchema("pool(Tensor(a -> *) self, int[2] stride=1, int[] dim=[-2, -1], *, "
                              "float? eps=1e-05, str mode=\"none\") -> (Tensor, Tensor)");
  REQUIRE(schema.name == "aten.pool.default");
  REQUIRE(schema.arguments.size() == 5);
  auto defaultOf = [&](size_t position) {
    return schema.arguments[position].defaultValue.value_or(Argument());
  };
  CHECK(!schema.arguments[0].defaultValue);
  CHECK(schema.arguments[1].listLength == 2);
  CHECK(Parameter<Ints>::read(defaultOf(2)) == Ints{-2, -1});
  CHECK(Parameter<double>::read(defaultOf(3)) == 1e-5);
  CHECK(Parameter<std::string>::read(defaultOf(4)) == "none");
}

TEST_CASE("overloads bind by name, then by position, then to the first's defaults", "[registry]") {
  // start_step(start, end, step=1) comes first, and this overload has `end` in start's position.
  std::vector<Argument> range =
      bindArguments(*findOperator("aten.arange.default"), {integer("end", 5)});
  CHECK(range[0].kind == Argument::Kind::None);
  CHECK(Parameter<int64_t>::read(range[1]) == 5);
  CHECK(Parameter<int64_t>::read(range[2]) == 1);

  std::vector<Argument> swap =
      bindArguments(*findOperator("aten.swapaxes.default"),
                    {integer("self", 0), integer("axis1", 3), integer("axis0", 2)});
  CHECK(Parameter<int64_t>::read(swap[1]) == 2);
  CHECK_THROWS_AS(bindArguments(*findOperator("aten.arange.default"), {}), Error);
}

TEST_CASE("a constraint says whom it limits, and what broke it", "[registry]") {
  Expr size = Expr::symbol("size", {1, 9});
  Argument list{
      .kind = Argument::Kind::List, .name = "pad", .items = {integer("", 1), integer("", size)}};
  CHECK(findBreach(isStatic("pad"), {&list, 1}, {}) ==
        "pad must be the same at every call, but is size");
  CHECK(!findBreach(isStatic("other"), {&list, 1}, {}));

  std::vector<DType> results{DType::F32, DType::I32};
  CHECK(!findBreach(outputDTypes(0, kFloats), {}, results));
  CHECK(findBreach(outputDTypes(1, kBool), {}, results) == "result 1 must be bool, but is i32");
}
