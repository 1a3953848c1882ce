#include "program/Validate.h"

#include "program/Expressions.h"
#include "pumice/format/container.h"
#include "support/Bytes.h"
#include "support/Failure.h"

namespace pumice::engine {
namespace {

constexpr uint32_t kMaxSlots = 1U << 20;
constexpr uint32_t kMaxImageExtent = 1U << 19;
constexpr uint32_t kSpirvMagic = 0x07230203;
constexpr uint32_t kSpirvHeaderWords = 5;

void expect(bool holds, const char *problem) {
  if (!holds)
    malformed(problem);
}

void expectIndex(uint64_t index, uint64_t count, const char *what) {
  if (index >= count)
    malformed("it names ", what, " ", index, " of ", count);
}

template <class Enum> void expectKnown(Enum value, const char *what) {
  if (value > Enum::MAX)
    raise(PUMICE_ERROR_FILE, "the program uses ", what, " number ", static_cast<int>(value),
          ", which this runtime does not know. Update the runtime, or lower the model again.");
}

template <class Vector> auto entry(const Vector *vector, uint32_t index, const char *what) {
  expectIndex(index, list(vector).size(), what);
  return vector->Get(index);
}

const fb::Program &withValidExpressions(const fb::Program &program) {
  expect(program.slot_count() <= kMaxSlots, "it has too many slots");
  const auto &table = list(program.expressions());
  // The verifier aligns a vector's length, not its elements.
  expect(table.empty() || reinterpret_cast<uintptr_t>(table.Data()) % alignof(fb::Expression) == 0,
         "its expressions are misaligned");
  for (uint32_t index = 0; index < table.size(); ++index) {
    const fb::Expression &expression = *table[index];
    expectKnown(expression.op(), "size operation");
    if (expression.op() == fb::ExprOp::Slot)
      expectIndex(static_cast<uint64_t>(expression.bits()), program.slot_count(), "slot");
    const std::array operands = {expression.a(), expression.b(), expression.c()};
    for (uint32_t operand : std::span(operands).first(operandCount(expression.op())))
      expectIndex(operand, index, "earlier expression");
  }
  return program;
}

class Validator {
public:
  Validator(const fb::Program &program, uint64_t dataSize)
      : program_(withValidExpressions(program)), dataSize_(dataSize), constants_(program) {}

  void run() {
    checkEach(program_.host_tensors());
    checkEach(program_.buffers());
    checkEach(program_.images());
    checkEach(program_.kernels());
    checkEach(program_.uniforms());
    checkEach(program_.inputs());
    checkEach(program_.outputs());
    checkEach(program_.guards());
    if (program_.random_key_slot() != -1)
      slot(static_cast<uint32_t>(program_.random_key_slot()));
    forEachStep(program_, [&](const fb::Step &step) { check(step); });
  }

private:
  template <class Vector> void checkEach(const Vector *vector) {
    for (const auto *element : list(vector))
      check(*element);
  }

  void expressions(std::initializer_list<uint32_t> indices) const {
    for (uint32_t index : indices)
      expectIndex(index, list(program_.expressions()).size(), "expression");
  }
  void expressions(const flatbuffers::Vector<uint32_t> *indices) const {
    for (uint32_t index : list(indices))
      expressions({index});
  }
  void slot(uint32_t index) const { expectIndex(index, program_.slot_count(), "slot"); }
  const fb::HostTensor &tensor(uint32_t index) const {
    return *entry(program_.host_tensors(), index, "host tensor");
  }
  const fb::Buffer &buffer(uint32_t index) const {
    return *entry(program_.buffers(), index, "buffer");
  }
  const fb::Image &image(uint32_t index) const { return *entry(program_.images(), index, "image"); }

  void writtenTensor(uint32_t index) const {
    fb::HostRole role = tensor(index).role();
    expect(role == fb::HostRole::Temporary || role == fb::HostRole::State,
           "a step writes an input or a constant");
  }

  uint64_t fixedSize(uint32_t expression) const {
    int64_t size = constants_.valueOf(expression).value_or(-1);
    expect(size >= 0 && !constants_.isDynamic(expression), "a weight or state has no fixed size");
    return static_cast<uint64_t>(size);
  }

  uint64_t blobSize(const fb::Blob *blob) const {
    if (!blob)
      return 0;
    expect(blob->offset() % format::kDataAlignment == 0 &&
               fitsWithin(blob->offset(), blob->size(), dataSize_),
           "a blob lies outside the data section");
    return blob->size();
  }

  void check(const fb::HostTensor &tensor) {
    expectKnown(tensor.role(), "tensor role");
    expectKnown(tensor.dtype(), "dtype");
    expressions(tensor.shape());
    tensorTypes_.push_back(tensor.dtype());
    uint64_t size = blobSize(tensor.data());
    if (tensor.role() != fb::HostRole::Constant && tensor.role() != fb::HostRole::State)
      return;
    for (uint32_t extent : list(tensor.shape()))
      fixedSize(extent);
    expect(size == constants_.byteSize(tensor), "a tensor's data does not match its shape");
  }

  void check(const fb::Buffer &buffer) const {
    expectKnown(buffer.usage(), "buffer usage");
    expressions({buffer.size()});
    bool kept =
        buffer.usage() == fb::BufferUsage::Weights || buffer.usage() == fb::BufferUsage::State;
    expect(blobSize(buffer.data()) <= (kept ? fixedSize(buffer.size()) : 0),
           "a buffer's data does not fit it");
  }

  void check(const fb::Image &image) const {
    expectKnown(image.format(), "image format");
    expect(std::min(image.width(), image.height()) > 0 &&
               std::max({image.width(), image.height(), image.depth()}) <= kMaxImageExtent,
           "an image has an impossible extent");
    expect(!image.data() || blobSize(image.data()) == imageSize(image),
           "an image's data does not match its extent");
  }

  static void check(const fb::Kernel &kernel) {
    const auto &code = list(kernel.spirv());
    expect(code.size() > kSpirvHeaderWords && code[0] == kSpirvMagic, "a kernel is not SPIR-V");
    for (fb::BindingKind kind : list(kernel.bindings()))
      expectKnown(kind, "binding kind");
  }

  void check(const fb::Uniform &uniform) const {
    expectKnown(uniform.kind(), "uniform kind");
    expressions({uniform.value()});
  }

  void check(const fb::Input &input) const {
    expectKnown(input.kind(), "value kind");
    size_t rank = list(input.dimensions()).size();
    if (input.kind() == fb::ValueKind::Tensor) {
      const fb::HostTensor &own = tensor(input.tensor());
      expect(!input.baked() && own.role() == fb::HostRole::Input &&
                 list(own.shape()).size() == rank,
             "an input does not match its tensor");
    } else if (!input.baked()) {
      expect(input.kind() == fb::ValueKind::Integer && rank == 1,
             "a dynamic input is neither a tensor nor an integer");
    }
    for (const fb::Dimension *dimension : list(input.dimensions())) {
      slot(dimension->slot());
      expressions({dimension->expected()});
    }
  }

  void check(const fb::Output &output) const {
    expectKnown(output.kind(), "value kind");
    if (output.kind() == fb::ValueKind::Tensor)
      expect(list(tensor(output.tensor()).shape()).size() == list(output.max_shape()).size(),
             "an output does not match its tensor");
    else if (output.kind() != fb::ValueKind::Text && output.kind() != fb::ValueKind::None)
      expressions({output.value()});
    expect(list(output.max_shape()).empty() ||
               reinterpret_cast<uintptr_t>(output.max_shape()->data()) % alignof(int64_t) == 0,
           "an output's bounds are misaligned");
    if (output.mutated_input() != -1)
      entry(program_.inputs(), static_cast<uint32_t>(output.mutated_input()), "input");
  }

  void check(const fb::Guard &guard) const {
    expressions({guard.condition()});
    for (const fb::NamedValue *value : list(guard.values()))
      expressions({value->value()});
  }

  void check(fb::BindingKind kind, const fb::Binding &binding) const {
    if (kind == fb::BindingKind::StorageBuffer) {
      buffer(binding.resource());
      expressions({binding.offset(), binding.size()});
    } else if (kind != fb::BindingKind::Uniforms) {
      expect(!image(binding.resource()).data() || kind == fb::BindingKind::SampledImage,
             "a weight is bound as a storage image");
    }
  }

  void check(const fb::Access &access) const {
    if (access.is_image()) {
      image(access.resource());
    } else {
      buffer(access.resource());
      expressions({access.offset(), access.size()});
    }
  }

  void check(const fb::Dispatch &dispatch) {
    const fb::Kernel &kernel = *entry(program_.kernels(), dispatch.kernel(), "kernel");
    const auto &bindings = list(dispatch.bindings());
    expect(bindings.size() == list(kernel.bindings()).size() &&
               list(dispatch.push_constants()).size() == kernel.push_constant_words() &&
               list(dispatch.grid()).size() == 3,
           "a dispatch does not match its kernel");
    for (uint32_t index = 0; index < bindings.size(); ++index)
      check(kernel.bindings()->Get(index), *bindings[index]);
    expressions(dispatch.push_constants());
    expressions(dispatch.grid());
    expressions({dispatch.flops(), dispatch.bytes()});
    checkEach(dispatch.accesses());
  }

  void check(const fb::Transfer &transfer) const {
    tensor(transfer.tensor());
    if (!transfer.to_device())
      writtenTensor(transfer.tensor());
    expect(buffer(transfer.buffer()).usage() ==
               (transfer.to_device() ? fb::BufferUsage::Input : fb::BufferUsage::Output),
           "a transfer names a buffer that the host cannot use");
    expressions({transfer.offset(), transfer.row_bytes(), transfer.row_pitch()});
  }

  void check(const fb::CpuKernel &kernel) const {
    expect(tensor(kernel.result()).role() == fb::HostRole::Temporary,
           "a CPU kernel writes a tensor that is not a temporary");
    for (uint32_t operand : *kernel.operands()) {
      tensor(operand);
      expect(operand != kernel.result(), "a CPU kernel reads its own result");
    }
    cpu::ProgramTables tables{tensorTypes_, list(program_.expressions()).size(),
                              list(program_.failures()).size()};
    if (std::optional<std::string> defect = cpu::findDefect(kernel, tables))
      malformed(*defect);
  }

  void check(const fb::StatusWord *status) {
    expect(!status || (buffer(status->buffer()).usage() == fb::BufferUsage::Output &&
                       status->offset() % sizeof(uint32_t) == 0),
           "its status word is not a word of an output buffer");
  }

  void check(const fb::Step &step) {
    expectKnown(step.action_type(), "step kind");
    expect(step.action_type() != fb::Action::NONE && step.action(), "a step is empty");
    if (const fb::Segment *segment = step.action_as_Segment()) {
      checkEach(segment->dispatches());
      check(segment->status());
    } else if (const fb::Transfer *transfer = step.action_as_Transfer()) {
      check(*transfer);
    } else if (const fb::CpuKernel *kernel = step.action_as_CpuKernel()) {
      check(*kernel);
    } else if (const fb::Read *read = step.action_as_Read()) {
      tensor(read->tensor());
      slot(read->slot());
    } else if (const fb::Guard *guard = step.action_as_Guard()) {
      check(*guard);
    } else if (const fb::HostCopy *copy = step.action_as_HostCopy()) {
      tensor(copy->source());
      writtenTensor(copy->destination());
      for (int32_t row : {copy->source_row(), copy->destination_row()})
        if (row >= 0)
          expressions({static_cast<uint32_t>(row)});
    } else if (const fb::Branch *branch = step.action_as_Branch()) {
      expressions({branch->condition()});
    } else if (const fb::Loop *loop = step.action_as_Loop()) {
      expressions({loop->condition()});
      if (loop->round_slot() >= 0)
        slot(static_cast<uint32_t>(loop->round_slot()));
    }
  }

  const fb::Program &program_;
  uint64_t dataSize_;
  Expressions constants_;
  std::vector<fb::DType> tensorTypes_;
};

} // namespace

void validate(const fb::Program &program, uint64_t dataSize) { Validator(program, dataSize).run(); }

} // namespace pumice::engine
