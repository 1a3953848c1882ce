#include "pumice/Cpu/ConstantEvaluator.h"

#include "pumice/Cpu/KernelEncoder.h"
#include "pumice/IR/Builder.h"
#include "pumice/IR/Edit.h"
#include "pumice/IR/Rewrite.h"
#include "pumice/Support/Error.h"
#include "pumice/cpu/Executor.h"

#include <algorithm>
#include <sys/mman.h>
#include <unistd.h>

namespace pumice {
namespace {

/// Larger bodies are stored, or a chain of stencils would grow exponentially.
constexpr size_t kMaxInlinedParts = 64;
constexpr size_t kMaxRememberedBytes = size_t{64} << 20;
constexpr int64_t kChunkBytes = int64_t{1} << 20;
/// Fewer rows would leave a transposed load with parts of cache lines.
constexpr int64_t kChunkRows = 16;
constexpr int64_t kMaxChunkBytes = int64_t{32} << 20;

int64_t numberOf(Expr expr) {
  std::optional<int64_t> number = expr.constant();
  if (!number)
    fail(ErrorKind::Internal, "a constant depends on ", expr);
  return *number;
}

} // namespace

void dropPages(const TensorData &data) {
  if (!data.isMapped)
    return;
  auto page = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  size_t lead = reinterpret_cast<uintptr_t>(data.bytes.data()) % page;
  madvise(const_cast<std::byte *>(data.bytes.data()) - lead, data.bytes.size() + lead,
          MADV_DONTNEED);
}

int64_t constantByteSize(const Value &value) {
  return numberOf(product(value.shape)) * byteSize(value.dtype);
}

/// A value's kernel, with the tables that a program would otherwise hold.
class ConstantEvaluator::Kernel : KernelTables, cpu::Expressions {
public:
  Kernel(ConstantEvaluator &evaluator, ValueId id) : evaluator_(evaluator) {
    std::scoped_lock lock(evaluator.mutex_);
    value_ = evaluator.withMapsInlined(id);
    flat_.Finish(encodeCpuKernel(flat_, evaluator.graph_, value_, 0, *this));
    for (ValueId operand : *encodedKernel().operands())
      operands_.push_back({encoded(evaluator.graph_[operand].dtype), bytesOf(operand)});
  }

  bool hasRows() const { return value_.is<prim::Map>() && value_.rank() > 0; }

  void run(std::span<std::byte> out, std::optional<cpu::Rows> rows = std::nullopt) const {
    cpu::Outcome outcome =
        cpu::run(encodedKernel(), operands_, {encoded(value_.dtype), out}, *this, rows);
    if (outcome.kind == cpu::Outcome::CheckFailed)
      fail(ErrorKind::BadInput, failures_[outcome.failure]);
    invariant(outcome.kind == cpu::Outcome::Done, "'", value_.name, "' has a bad shape");
  }

  void dropMappedPages() const {
    for (ValueId operand : *encodedKernel().operands())
      if (const TensorData *data = evaluator_.graph_[operand].data())
        dropPages(*data);
  }

private:
  const fb::CpuKernel &encodedKernel() const {
    return *flatbuffers::GetRoot<fb::CpuKernel>(flat_.GetBufferPointer());
  }

  std::span<const std::byte> bytesOf(ValueId id) {
    if (stridesOf(id))
      return evaluator_.graph_[id].data()->bytes;
    return *owned_.emplace_back(evaluator_.stored(id));
  }

  uint32_t expression(Expr uniform) override {
    numbers_.push_back(numberOf(uniform));
    return numbers_.size() - 1;
  }
  uint32_t hostTensor(ValueId id) override { return id; }
  uint32_t failure(const std::string &message) override {
    failures_.push_back(message);
    return failures_.size() - 1;
  }
  std::optional<std::span<const int64_t>> stridesOf(ValueId id) const override {
    if (const TensorData *data = evaluator_.graph_[id].data())
      return data->strides;
    return std::nullopt;
  }
  std::optional<int64_t> valueOf(uint32_t expression) const override {
    return numbers_[expression];
  }

  ConstantEvaluator &evaluator_;
  Value value_;
  flatbuffers::FlatBufferBuilder flat_;
  std::vector<cpu::Operand> operands_;
  std::vector<Bytes> owned_;
  std::vector<int64_t> numbers_;
  std::vector<std::string> failures_;
};

std::vector<std::byte> ConstantEvaluator::evaluate(ValueId id) {
  std::vector<std::byte> bytes(constantByteSize(graph_[id]));
  Kernel kernel(*this, id);
  kernel.run(bytes);
  kernel.dropMappedPages();
  return bytes;
}

void ConstantEvaluator::stream(ValueId id, const ByteSink &consume) {
  int64_t size = constantByteSize(graph_[id]);
  Kernel kernel(*this, id);
  bool inChunks = kernel.hasRows() && size > kChunkBytes;
  int64_t rowCount = inChunks ? numberOf(graph_[id].shape[0]) : 1;
  int64_t rowBytes = size / rowCount;
  int64_t chunkBytes = std::clamp(kChunkRows * rowBytes, kChunkBytes, kMaxChunkBytes);
  int64_t step = inChunks ? std::clamp<int64_t>(chunkBytes / rowBytes, 1, rowCount) : 1;

  std::vector<std::byte> buffer(step * rowBytes);
  for (int64_t begin = 0; begin < rowCount; begin += step) {
    cpu::Rows rows{begin, std::min(begin + step, rowCount)};
    std::span chunk(buffer.data(), (rows.end - rows.begin) * rowBytes);
    kernel.run(chunk, inChunks ? std::optional(rows) : std::nullopt);
    consume(chunk);
  }
  kernel.dropMappedPages();
  forgetIfLarge();
}

Value ConstantEvaluator::withMapsInlined(ValueId id) {
  Value value = graph_[id];
  if (value.data())
    value.primitive = prim::Map{graph_.load(id, value.outerVariables())};
  Rewriter inlineMaps([&](Scalar part) {
    std::optional<Scalar> body =
        part.op() == ScalarOp::Load ? inlinableBody(part->tensor) : std::nullopt;
    if (!body)
      return part;
    Scalar element = substitute(*body, part->index);
    if (!part->zeroOutside)
      return element;
    return select(holds(isInside(part->index, graph_[part->tensor].shape)), element, 0);
  });
  rewriteBodies(value.primitive, std::ref(inlineMaps));
  return value;
}

std::optional<Scalar> ConstantEvaluator::inlinableBody(ValueId id) {
  if (!graph_[id].is<prim::Map>())
    return std::nullopt;
  if (auto found = inlinableBodies_.find(id); found != inlinableBodies_.end())
    return found->second;
  Scalar body = cast(elementOf(withMapsInlined(id)), graph_[id].dtype);
  // Inlined, a check would also be made at points outside the shape.
  bool inlinable =
      codeSize(std::span(&body, 1)) <= kMaxInlinedParts && !contains(body, ScalarOp::Check);
  return inlinableBodies_[id] = inlinable ? std::optional(body) : std::nullopt;
}

ConstantEvaluator::Bytes ConstantEvaluator::stored(ValueId id) {
  if (auto found = stored_.find(id); found != stored_.end())
    return found->second;
  Bytes bytes = std::make_shared<std::vector<std::byte>>(evaluate(id));
  storedBytes_ += bytes->size();
  return stored_[id] = bytes;
}

void ConstantEvaluator::forgetIfLarge() {
  std::scoped_lock lock(mutex_);
  if (storedBytes_ > kMaxRememberedBytes) {
    stored_.clear();
    storedBytes_ = 0;
  }
}

} // namespace pumice
