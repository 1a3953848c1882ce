#include "Functions.h"

#include <algorithm>

namespace pumice::cpu {
namespace {

using fb::CpuPrimitive;
using Defect = std::optional<std::string>;

bool isBelow(int64_t index, size_t count) { return static_cast<uint64_t>(index) < count; }

class KernelChecker {
public:
  KernelChecker(const fb::CpuKernel &kernel, const ProgramTables &tables)
      : kernel_(kernel), tables_(tables) {}

  Defect check() const {
    if (Defect defect = checkHeader())
      return defect;
    for (const fb::CpuBody *body : *kernel_.bodies())
      if (Defect defect = checkBody(*body))
        return defect;
    if (!bodiesSuitPrimitive())
      return "its bodies do not suit its primitive";
    return std::nullopt;
  }

private:
  static bool allBelow(const flatbuffers::Vector<uint32_t> &indices, size_t count) {
    return std::all_of(indices.begin(), indices.end(), [=](uint32_t i) { return i < count; });
  }
  size_t axisCount() const { return size_t{kernel_.shape()->size()} + kernel_.inner()->size(); }

  Defect checkHeader() const {
    size_t tensorCount = tables_.tensorTypes.size();
    if (kernel_.result() >= tensorCount || !allBelow(*kernel_.operands(), tensorCount))
      return "it names a tensor that does not exist";
    auto isUnknown = [&](uint32_t tensor) { return tables_.tensorTypes[tensor] > DType::MAX; };
    const auto &operands = *kernel_.operands();
    if (isUnknown(kernel_.result()) || std::any_of(operands.begin(), operands.end(), isUnknown))
      return "a tensor has an unknown dtype";
    if (std::find(operands.begin(), operands.end(), kernel_.result()) != operands.end())
      return "it reads its own result";
    if (axisCount() > kMaxAxes)
      return "it has too many axes";
    if (!allBelow(*kernel_.shape(), tables_.expressionCount) ||
        !allBelow(*kernel_.inner(), tables_.expressionCount))
      return "an extent names an expression that does not exist";
    if (kernel_.combine() > fb::CpuCombine::MAX)
      return "its way of combining is unknown";
    return std::nullopt;
  }

  Defect checkBody(const fb::CpuBody &body) const {
    // The FlatBuffers verifier aligns a vector only to its length field.
    if (reinterpret_cast<uintptr_t>(body.instructions()->Data()) % alignof(fb::CpuInstruction) != 0)
      return "its instructions are misaligned";
    std::vector<DType> types;
    for (const fb::CpuInstruction *instruction : *body.instructions()) {
      if (!isWellFormed(*instruction, types))
        return "instruction " + std::to_string(types.size()) + " is malformed";
      types.push_back(instruction->type());
    }
    if (!allBelow(*body.results(), types.size()))
      return "a result names an instruction that does not exist";
    return std::nullopt;
  }

  bool isWellFormed(const fb::CpuInstruction &instruction, std::span<const DType> earlier) const {
    DType type = instruction.type();
    if (instruction.op() > CpuOp::MAX || type > DType::MAX || computeTypeOf(type) != type)
      return false;
    std::array read = {instruction.a(), instruction.b(), instruction.c()};
    std::vector<DType> operands;
    for (uint32_t operand : std::span(read.data(), operandCount(instruction.op()))) {
      if (operand >= earlier.size())
        return false;
      operands.push_back(earlier[operand]);
    }
    return isWellTyped(instruction.op(), instruction.bits(), type, operands);
  }

  bool isWellTyped(CpuOp op, int64_t bits, DType type, std::span<const DType> operands) const {
    switch (op) {
    case CpuOp::Constant:
    case CpuOp::Convert:
      return true;
    case CpuOp::Expression:
      return isBelow(bits, tables_.expressionCount) && (type == DType::I64 || type == DType::F64);
    case CpuOp::Variable:
      return isBelow(bits, axisCount()) && type == DType::I64;
    case CpuOp::Load:
      return isBelow(bits, kernel_.operands()->size()) && operands[0] == DType::I64 &&
             type == laneTypeOf(kernel_.operands()->Get(static_cast<uint32_t>(bits)));
    case CpuOp::Narrow:
      return isBelow(bits, static_cast<size_t>(DType::MAX) + 1) && operands[0] == type &&
             type == computeTypeOf(static_cast<DType>(bits));
    case CpuOp::Bitcast:
      return sizeOf(operands[0]) == sizeOf(type);
    case CpuOp::Check:
      return isBelow(bits, tables_.failureCount) && operands[0] == type &&
             operands[1] == DType::Bool;
    case CpuOp::Select:
      return operands[0] == DType::Bool && operands[1] == type && operands[2] == type;
    default:
      bool compares = op >= CpuOp::Equal && op <= CpuOp::AtMost;
      return isDefinedFor(op, operands[0]) && operands.back() == operands[0] &&
             type == (compares ? DType::Bool : operands[0]);
    }
  }

  DType laneTypeOf(uint32_t tensor) const { return computeTypeOf(tables_.tensorTypes[tensor]); }

  bool bodiesSuitPrimitive() const {
    std::vector<size_t> counts;
    std::vector<DType> types;
    for (const fb::CpuBody *body : *kernel_.bodies()) {
      counts.push_back(body->results()->size());
      for (uint32_t result : *body->results())
        types.push_back(body->instructions()->Get(result)->type());
    }
    bool isSingle = counts == std::vector<size_t>{1};
    bool isFlat = isSingle && kernel_.inner()->empty();
    bool replaces = kernel_.combine() == fb::CpuCombine::Replace;
    switch (kernel_.primitive()) {
    case CpuPrimitive::Map:
      return isFlat;
    case CpuPrimitive::Reduce:
      return isSingle && !replaces;
    case CpuPrimitive::Contraction:
      return counts == std::vector<size_t>{1, 1, 1} && isFloat(types[0]);
    case CpuPrimitive::Scan:
    case CpuPrimitive::Sort:
      return isFlat && !replaces && kernel_.axis() < kernel_.shape()->size();
    case CpuPrimitive::Scatter:
      return counts == std::vector<size_t>{1, 3} && types[1] == laneTypeOf(kernel_.result()) &&
             types[2] == DType::Bool && types[3] == DType::I64;
    }
    return false;
  }

  const fb::CpuKernel &kernel_;
  const ProgramTables &tables_;
};

} // namespace

std::optional<std::string> findDefect(const fb::CpuKernel &kernel, const ProgramTables &tables) {
  return KernelChecker(kernel, tables).check();
}

} // namespace pumice::cpu
