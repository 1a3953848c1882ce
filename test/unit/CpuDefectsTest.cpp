#include "pumice/cpu/Executor.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include <array>

namespace pumice::cpu {
namespace {

using fb::CpuOp;
using fb::DType;

/// result[i] = check(operand[i + 2], operand[i + 2] == operand[i + 2])
struct SampleKernel : Expressions {
  std::vector<fb::CpuInstruction> instructions = {
      {0, 0, 0, 0, CpuOp::Variable, DType::I64}, {2, 0, 0, 0, CpuOp::Constant, DType::I64},
      {0, 0, 1, 0, CpuOp::Add, DType::I64},      {0, 2, 0, 0, CpuOp::Load, DType::F32},
      {0, 3, 3, 0, CpuOp::Equal, DType::Bool},   {1, 3, 4, 0, CpuOp::Check, DType::F32}};
  std::vector<uint32_t> results = {5}, operands = {0}, shape = {0}, inner;
  uint32_t result = 1;
  fb::CpuPrimitive primitive = fb::CpuPrimitive::Map;
  uint32_t axis = 0;
  std::optional<int64_t> extent = 4;
  flatbuffers::FlatBufferBuilder flat;

  std::optional<int64_t> valueOf(uint32_t /*expression*/) const override { return extent; }

  const fb::CpuKernel &encode() {
    flat.Clear();
    std::vector bodies = {fb::CreateCpuBodyDirect(flat, &instructions, &results)};
    flat.Finish(fb::CreateCpuKernelDirect(flat, &operands, result, "", primitive, &shape, &inner,
                                          &bodies, fb::CpuCombine::Sum, axis));
    return *flatbuffers::GetRoot<fb::CpuKernel>(flat.GetBufferPointer());
  }
  bool isRefused() {
    static constexpr std::array kTypes = {DType::F32, DType::F32};
    return findDefect(encode(), {kTypes, 1, 2}).has_value();
  }
  Outcome runOn(std::span<const float> in, std::span<float> out) {
    Operand operand{DType::F32, std::as_bytes(in)};
    return run(encode(), {&operand, 1}, {DType::F32, std::as_writable_bytes(out)}, *this);
  }
};

TEST_CASE_METHOD(SampleKernel, "a malformed instruction is a defect", "[cpu]") {
  REQUIRE_FALSE(isRefused());
  auto [position, instruction] = GENERATE(table<size_t, fb::CpuInstruction>({
      {0, {1, 0, 0, 0, CpuOp::Variable, DType::I64}},
      {1, {1, 0, 0, 0, CpuOp::Expression, DType::I64}},
      {1, {2, 0, 0, 0, CpuOp::Constant, DType::I32}},
      {2, {0, 0, 2, 0, CpuOp::Add, DType::I64}},
      {2, {0, 0, 0, 0, CpuOp::Sqrt, DType::I64}},
      {2, {0, 0, 1, 0, static_cast<CpuOp>(200), DType::I64}},
      {3, {-1, 2, 0, 0, CpuOp::Load, DType::F32}},
      {5, {0, 2, 0, 0, CpuOp::Load, DType::F64}},
      {5, {0, 3, 0, 0, CpuOp::Bitcast, DType::I64}},
      {5, {0, 3, 0, 0, CpuOp::Convert, DType::F16}},
      {5, {10, 3, 0, 0, CpuOp::Narrow, DType::F32}},
      {5, {0, 3, 3, 3, CpuOp::Select, DType::F32}},
      {5, {2, 3, 4, 0, CpuOp::Check, DType::F32}},
  }));
  instructions[position] = instruction;
  CHECK(isRefused());
}

TEST_CASE_METHOD(SampleKernel, "a kernel that does not fit its program is a defect", "[cpu]") {
  SECTION("operand") { operands = {2}; }
  SECTION("result") { result = 2; }
  SECTION("in place") { result = 0; }
  SECTION("extent") { shape = {1}; }
  SECTION("axes") { shape.resize(65); }
  SECTION("body's result") { results = {6}; }
  SECTION("bodies") { primitive = fb::CpuPrimitive::Contraction; }
  SECTION("axis") {
    primitive = fb::CpuPrimitive::Scan;
    axis = 1;
  }
  CHECK(isRefused());
}

TEST_CASE_METHOD(SampleKernel, "a run stays within its tensors", "[cpu]") {
  std::array<float, 4> in = {1, 2, 3, 4}, out{};
  CHECK(runOn(std::span(in).first(3), out).kind == Outcome::Done);
  CHECK(out == std::array<float, 4>{3, 0, 0, 0});

  in[3] = std::numeric_limits<float>::quiet_NaN();
  Outcome failed = runOn(in, out);
  CHECK(failed.kind == Outcome::CheckFailed);
  CHECK(failed.failure == 1);

  extent = GENERATE(as<std::optional<int64_t>>(), std::nullopt, -1, 5, (int64_t{1} << 62) + 4);
  CHECK(runOn(in, out).kind == Outcome::BadShape);
}

} // namespace
} // namespace pumice::cpu
