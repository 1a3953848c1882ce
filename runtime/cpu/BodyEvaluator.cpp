#include "BodyEvaluator.h"

#include "AffineRules.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace pumice::cpu {
namespace {

std::array<uint32_t, 3> registersRead(const fb::CpuInstruction &instruction) {
  return {instruction.a(), instruction.b(), instruction.c()};
}

Affine variableIn(const Box &box, size_t axis) {
  Affine value{box.space[axis].begin};
  for (size_t i = 0; i < kBoxRank; ++i)
    value.steps[i] = box.sizes[i] > 1 && box.axes[i] == axis ? 1 : 0;
  return value;
}

bool liesIn(const Operand &tensor, const Affine &position, const Box &box) {
  std::optional<Bounds> bounds = position.boundsIn(box);
  return bounds && bounds->lowest >= 0 &&
         bounds->highest < std::ssize(tensor.bytes) / sizeOf(tensor.dtype);
}

} // namespace

void *BodyEvaluator::Register::reserve(int64_t count) {
  if (count > capacity) {
    storage = std::make_unique_for_overwrite<std::byte[]>(count * sizeOf(type));
    capacity = count;
  }
  return storage.get();
}

void BodyEvaluator::Register::setInteger(const Affine &value) {
  if (type != DType::I64) {
    convertLanes(DType::I64, &value.base, type, reserve(1), 1);
    return setLanes(1);
  }
  affine = value;
  uniform = value.isUniform();
  filled = 0;
}

void BodyEvaluator::Register::setReal(double value) {
  convertLanes(DType::F64, &value, type, reserve(1), 1);
  setLanes(1);
}

void BodyEvaluator::Register::setLanes(int64_t count) {
  filled = count;
  uniform = count == 1;
  affine.reset();
  if (uniform && type == DType::I64)
    std::memcpy(&affine.emplace().base, storage.get(), sizeof(int64_t));
}

BodyEvaluator::BodyEvaluator(const fb::CpuBody &body, std::span<const Operand> operands,
                             const Expressions &expressions)
    : body_(body), operands_(operands), expressions_(expressions),
      results_(body.results()->begin(), body.results()->end()) {
  registers_.reserve(body.instructions()->size());
  for (const fb::CpuInstruction *instruction : *body.instructions()) {
    AxisSet axes = instruction->op() == CpuOp::Variable ? AxisSet{1} << instruction->bits() : 0;
    for (size_t i = 0; i < operandCount(instruction->op()); ++i)
      axes |= registers_[registersRead(*instruction)[i]].axes;
    registers_.push_back({.type = instruction->type(), .axes = axes});
  }
}

AxisSet BodyEvaluator::axesUsed() const {
  AxisSet axes = 0;
  for (const Register &value : registers_)
    axes |= value.axes;
  return axes;
}

void BodyEvaluator::evaluate(const Box &box) {
  expressions_.checkpoint();
  for (uint32_t i = 0; i < registers_.size(); ++i)
    if (registers_[i].axes != 0 || !hasInvariants_)
      execute(*body_.instructions()->Get(i), registers_[i], box);
  hasInvariants_ = true;
}

Order BodyEvaluator::bestOrder(const Space &space) {
  constexpr int64_t kFitsInCache = 4 * kMaxLanes;
  if (pointCount(space) <= kFitsInCache)
    return Order::RowMajor;
  // The first two points show how the loads step.
  Space corner = along(space, 0);
  for (size_t axis = space.size(); axis-- > 0 && pointCount(corner) == 1;)
    corner[axis].size = std::min<int64_t>(space[axis].size, 2);
  forEachBox(corner, Order::RowMajor, [&](const Box &box) { evaluate(box); });
  for (const fb::CpuInstruction *instruction : *body_.instructions()) {
    if (instruction->op() != CpuOp::Load)
      continue;
    const std::optional<Affine> &position = registers_[instruction->a()].affine;
    if (position && (position->steps.back() > 1 || position->steps.back() < -1))
      return Order::Square;
  }
  return Order::RowMajor;
}

void BodyEvaluator::fill(const Space &space, const Strides &strides, Result destination) {
  forEachBox(space, bestOrder(space), [&](const Box &box) {
    evaluate(box);
    storeBox(type(), lanes(box), box, Affine::position(box, space, strides), destination);
  });
}

void BodyEvaluator::execute(const fb::CpuInstruction &instruction, Register &out, const Box &box) {
  int64_t bits = instruction.bits();
  switch (instruction.op()) {
  case CpuOp::Expression:
    bits = expressions_.valueOf(static_cast<uint32_t>(bits)).value_or(0);
    [[fallthrough]];
  case CpuOp::Constant:
    return isFloat(out.type) ? out.setReal(std::bit_cast<double>(bits)) : out.setInteger({bits});
  case CpuOp::Variable:
    return out.setInteger(variableIn(box, bits));
  default:
    if (!executeAsAffine(instruction, out, box))
      executeOnLanes(instruction, out, box);
  }
}

bool BodyEvaluator::executeAsAffine(const fb::CpuInstruction &instruction, Register &out,
                                    const Box &box) {
  const Register &a = registers_[instruction.a()];
  std::optional<Affine> result;
  if (instruction.op() == CpuOp::Load) {
    const Operand &tensor = operands_[instruction.bits()];
    if (a.uniform || !a.affine || !liesIn(tensor, *a.affine, box))
      return false;
    loadBox(tensor, box, *a.affine, out.reserve(box.lanes));
    out.setLanes(box.lanes);
    return true;
  }
  if (instruction.op() == CpuOp::Select && a.uniform)
    result = registers_[a.storage[0] != std::byte{0} ? instruction.b() : instruction.c()].affine;
  else if (operandCount(instruction.op()) == 2 && a.affine)
    if (const std::optional<Affine> &b = registers_[instruction.b()].affine)
      result = applyToAffine(instruction.op(), *a.affine, *b, box);
  if (result)
    out.setInteger(*result);
  return result.has_value();
}

void BodyEvaluator::executeOnLanes(const fb::CpuInstruction &instruction, Register &out,
                                   const Box &box) {
  std::array<uint32_t, 3> read = registersRead(instruction);
  std::span used(read.data(), operandCount(instruction.op()));
  bool uniform = std::ranges::all_of(used, [&](uint32_t i) { return registers_[i].uniform; });
  int64_t count = uniform ? 1 : box.lanes;
  FunctionLanes lanes{{}, out.reserve(count), count};
  for (size_t i = 0; i < used.size(); ++i)
    lanes.operands[i] = lanesOf(registers_[used[i]], box, count);

  const void *a = lanes.operands[0];
  switch (instruction.op()) {
  case CpuOp::Load:
    gatherLanes(operands_[instruction.bits()], static_cast<const int64_t *>(a), count,
                lanes.result);
    break;
  case CpuOp::Convert:
    convertLanes(registers_[instruction.a()].type, a, out.type, lanes.result, count);
    break;
  case CpuOp::Narrow:
    narrowLanes(static_cast<DType>(instruction.bits()), a, lanes.result, count);
    break;
  case CpuOp::Check:
    if (std::memchr(lanes.operands[1], 0, count) != nullptr)
      throw FailedCheck{static_cast<uint32_t>(instruction.bits())};
    [[fallthrough]];
  case CpuOp::Bitcast:
    std::memcpy(lanes.result, a, count * sizeOf(out.type));
    break;
  default:
    applyFunction(instruction.op(), registers_[used.back()].type, lanes);
  }
  out.setLanes(count);
}

const void *BodyEvaluator::lanesOf(Register &value, const Box &box, int64_t count) {
  if (value.filled >= count)
    return value.storage.get();
  if (!value.affine) {
    withLaneType(value.type, [&]<class T>(T single) {
      std::memcpy(&single, value.storage.get(), sizeof(T));
      std::fill_n(static_cast<T *>(value.reserve(count)), count, single);
    });
  } else if (auto *lanes = static_cast<int64_t *>(value.reserve(count)); value.uniform) {
    std::fill_n(lanes, count, value.affine->base);
  } else {
    int64_t step = value.affine->steps.back();
    forEachRun(box, *value.affine, [=, length = box.sizes.back()](int64_t next, int64_t lane) {
      for (int64_t i = 0; i < length; ++i, next = sum(next, step))
        lanes[lane + i] = next;
    });
  }
  value.filled = count;
  return value.storage.get();
}

} // namespace pumice::cpu
