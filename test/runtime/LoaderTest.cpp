#include "Example.h"
#include "Reseal.h"

#include "program/Schema.h"
#include "program/Upgrade.h"
#include "pumice/Hazards.h"

#include <catch2/generators/catch_generators.hpp>
#include <unistd.h>

#include <cstdio>

using namespace pumice;
using namespace pumice::test;
using engine::list;

namespace {

/// A program whose tables can be changed in place.
struct Edited {
  explicit Edited(const char *name) : bytes(Example(name).bytes()) {
    bytes = withTables(bytes, engine::upgradeFromVersion1(tablesOf(bytes)));
    engine::forEachSegment(plan(), [&](const fb::Segment &segment) {
      dispatches.insert(dispatches.end(), segment.dispatches()->begin(),
                        segment.dispatches()->end());
    });
  }

  const fb::Program &program() const { return *fb::GetProgram(&bytes[sizeof(format::Header)]); }
  const fb::EntryPoint &entryPoint() const { return *program().entry_points()->Get(0); }
  const fb::Plan &plan() const { return engine::baselineOf(entryPoint()); }
  template <class T> void set(const void *place, T value) {
    REQUIRE(place != nullptr);
    std::memcpy(const_cast<void *>(place), &value, sizeof value);
  }
  template <class T> void set(const void *table, flatbuffers::voffset_t field, T value) {
    set(static_cast<const flatbuffers::Table *>(table)->GetAddressOf(field), value);
  }
  void load() {
    reseal(bytes);
    runtime::Program loaded(bytes);
  }

  std::vector<std::byte> bytes;
  std::vector<const fb::Dispatch *> dispatches;
};

} // namespace

TEST_CASE("a program loads from memory at any alignment", "[loader]") {
  Example example("primitives");
  std::vector<std::byte> bytes = example.bytes();
  auto shift = GENERATE(0, 1, 4);
  bytes.insert(bytes.begin(), shift, std::byte{});
  CHECK(example.matches(runtime::Program(std::span(bytes).subspan(shift))));
}

TEST_CASE("a program loads from a part of a file, and then does not need it", "[loader]") {
  Example example(GENERATE("layers", "pictures", "tally", "primitives"));
  std::vector<std::byte> bytes = example.bytes();
  std::unique_ptr<FILE, int (*)(FILE *)> file(std::tmpfile(), std::fclose);
  int descriptor = fileno(file.get());
  constexpr off_t kOffset = 77;
  REQUIRE(pwrite(descriptor, bytes.data(), bytes.size(), kOffset) == std::ssize(bytes));
  checkFails(PUMICE_ERROR_FILE, "does not hold",
             [&] { runtime::Program(descriptor, kOffset + 1, bytes.size()); });

  runtime::Program program(descriptor, kOffset, bytes.size());
  REQUIRE(ftruncate(descriptor, 0) == 0);
  CHECK(example.matches(program));
}

TEST_CASE("any cut or flipped bit is refused", "[loader]") {
  std::vector<std::byte> bytes = Example("primitives").bytes();
  size_t refused = 0;
  auto count = [&](std::span<const std::byte> file) {
    refused += outcomeOf([&] { runtime::Program loaded(file); }).status == PUMICE_ERROR_FILE;
  };
  for (size_t position = 0; position < bytes.size(); ++position) {
    count(std::span(bytes).first(position));
    bytes[position] ^= std::byte{16};
    count(bytes);
    bytes[position] ^= std::byte{16};
  }
  CHECK(refused == 2 * bytes.size());
}

TEST_CASE("a newer format is refused with both versions named", "[compatibility]") {
  Edited edited("primitives");
  edited.set(&edited.bytes[offsetof(format::Header, version)], 41U);
  checkFails(PUMICE_ERROR_FILE, "version 41, and this runtime reads up to version 2",
             [&] { edited.load(); });
}

TEST_CASE("what the FlatBuffers verifier cannot see is checked", "[loader]") {
  Edited edited("layers");
  const fb::Plan &plan = edited.plan();
  const fb::Dispatch &dispatch = *edited.dispatches.back();
  std::string words;
  SECTION("a kernel") {
    edited.set(&dispatch, fb::Dispatch::VT_KERNEL, 99U);
    words = "kernel 99";
  }
  SECTION("an expression") {
    edited.set(dispatch.grid()->data(), 9999U);
    words = "expression 9999";
  }
  SECTION("a buffer") {
    edited.set(dispatch.accesses()->Get(0), 99U);
    words = "buffer 99";
  }
  SECTION("an expression that reads itself") {
    edited.set(plan.expressions()->Get(0), fb::Expression(0, 0, 0, 0, fb::ExprOp::Add));
    words = "earlier expression";
  }
  SECTION("an operation from the future") {
    edited.set(plan.expressions()->Get(0), fb::Expression(0, 0, 0, 0, fb::ExprOp{200}));
    words = "Update the runtime";
  }
  SECTION("a blob whose end overflows") {
    edited.set(&edited.program().stores()->Get(0)->pieces()->Get(0)->data(),
               fb::Blob(256, UINT64_MAX));
    words = "outside the data section";
  }
  SECTION("a store of another size than its buffer") {
    edited.set(edited.program().stores()->Get(0), fb::Store::VT_SIZE, uint64_t{1} << 30);
    words = "does not match its store";
  }
  checkFails(PUMICE_ERROR_FILE, words, [&] { edited.load(); });
}

TEST_CASE("deleting any barrier makes the hazard checker fail", "[hazards]") {
  Edited edited(GENERATE("layers", "pictures", "tally", "steps"));
  hazards::Findings intact = hazards::check(edited.entryPoint(), edited.plan());
  CHECK(intact.problems.empty());
  CHECK(intact.barriers > 0);

  for (const fb::Dispatch *dispatch : edited.dispatches) {
    if (!dispatch->barrier_before())
      continue;
    edited.set(dispatch, fb::Dispatch::VT_BARRIER_BEFORE, false);
    std::vector<std::string> problems = hazards::check(edited.entryPoint(), edited.plan()).problems;
    REQUIRE_FALSE(problems.empty());
    CHECK_THAT(problems[0], Catch::Matchers::StartsWith("dispatch") &&
                                Catch::Matchers::ContainsSubstring("with no barrier"));
    edited.set(dispatch, fb::Dispatch::VT_BARRIER_BEFORE, true);
  }
}

TEST_CASE("the hazard checker finds a size at which a tensor outgrows its place", "[hazards]") {
  Edited edited("pictures");
  const fb::Dimension *width = edited.entryPoint().inputs()->Get(0)->dimensions()->Get(3);
  edited.set(width, fb::Dimension::VT_MAX, int64_t{4096});
  std::vector<std::string> problems = hazards::check(edited.entryPoint(), edited.plan()).problems;
  REQUIRE_FALSE(problems.empty());
  CHECK_THAT(problems[0], Catch::Matchers::ContainsSubstring("outside its bindings, when image:3"));
}
