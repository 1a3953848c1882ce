#include "program/ValidatePlan.h"

#include "program/Expressions.h"

namespace pumice::engine {
namespace {

constexpr uint32_t kMaxImageExtent = 1U << 19;
constexpr uint32_t kSpirvMagic = 0x07230203;
constexpr uint32_t kSpirvHeaderWords = 5;

class Validator {
public:
  Validator(const fb::Program &program, const fb::EntryPoint &entryPoint, const fb::Plan &plan)
      : program_(program), entryPoint_(entryPoint), plan_(plan), constants_(plan) {}

  void run() {
    checkEach(plan_.host_tensors());
    checkEach(plan_.buffers());
    checkEach(plan_.images());
    checkEach(plan_.kernels());
    checkEach(plan_.uniforms());
    checkEach(entryPoint_.inputs());
    const auto &outputs = list(entryPoint_.outputs());
    expect(list(plan_.results()).size() == outputs.size(), "a plan does not give each output");
    for (uint32_t index = 0; index < outputs.size(); ++index)
      check(*outputs[index], plan_.results()->Get(index));
    checkEach(plan_.guards());
    if (plan_.random_key_slot() != -1)
      slot(static_cast<uint32_t>(plan_.random_key_slot()));
    forEachStep(plan_, [&](const fb::Step &step) { check(step); });
  }

private:
  template <class Vector> void checkEach(const Vector *vector) {
    for (const auto *element : list(vector))
      check(*element);
  }

  void expressions(std::initializer_list<uint32_t> indices) const {
    for (uint32_t index : indices)
      expectIndex(index, list(plan_.expressions()).size(), "expression");
  }
  void expressions(const flatbuffers::Vector<uint32_t> *indices) const {
    for (uint32_t index : list(indices))
      expressions({index});
  }
  void slot(uint32_t index) const { expectIndex(index, plan_.slot_count(), "slot"); }
  const fb::HostTensor &tensor(uint32_t index) const {
    return *entry(plan_.host_tensors(), index, "host tensor");
  }
  const fb::Buffer &buffer(uint32_t index) const {
    return *entry(plan_.buffers(), index, "buffer");
  }
  const fb::Image &image(uint32_t index) const { return *entry(plan_.images(), index, "image"); }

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

  void checkStore(int32_t index, fb::StoreKind kind, bool isState, uint64_t size) const {
    const fb::Store &store = *entry(program_.stores(), static_cast<uint32_t>(index), "store");
    expect(store.kind() == kind && store.is_state() == isState && store.size() == size,
           "a weight or state does not match its store");
  }

  void check(const fb::HostTensor &tensor) {
    expectKnown(tensor.role(), "tensor role");
    expectKnown(tensor.dtype(), "dtype");
    expressions(tensor.shape());
    tensorTypes_.push_back(tensor.dtype());
    if (tensor.role() != fb::HostRole::Constant && tensor.role() != fb::HostRole::State)
      return;
    for (uint32_t extent : list(tensor.shape()))
      fixedSize(extent);
    checkStore(tensor.store(), fb::StoreKind::Host, tensor.role() == fb::HostRole::State,
               constants_.byteSize(tensor));
  }

  void check(const fb::Buffer &buffer) const {
    expectKnown(buffer.usage(), "buffer usage");
    expressions({buffer.size()});
    bool isState = buffer.usage() == fb::BufferUsage::State;
    if (isState || buffer.usage() == fb::BufferUsage::Weights)
      checkStore(buffer.store(), fb::StoreKind::Buffer, isState, fixedSize(buffer.size()));
  }

  void check(const fb::Image &image) const {
    expectKnown(image.format(), "image format");
    expect(std::min(image.width(), image.height()) > 0 &&
               std::max({image.width(), image.height(), image.depth()}) <= kMaxImageExtent,
           "an image has an impossible extent");
    if (isWeight(image))
      checkStore(image.store(), fb::StoreKind::Image, false, imageSize(image));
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

  /// The rank of an input or an output that this tensor holds.
  size_t rankOfPort(const fb::HostTensor &own, fb::PortDType dtype) const {
    const auto &shape = list(own.shape());
    if (dtype == fb::PortDType::OfTensor)
      return shape.size();
    bool hasParts = !shape.empty() && constants_.valueOf(shape[shape.size() - 1]) == 2;
    expect(elementSize(dtype) == elementSize(own.dtype()) * (isComplex(dtype) ? 2 : 1) &&
               (hasParts || !isComplex(dtype)),
           "a tensor cannot hold the dtype of its input or output");
    return shape.size() - (isComplex(dtype) ? 1 : 0);
  }

  void check(const fb::Input &input) const {
    expectKnown(input.kind(), "value kind");
    size_t rank = list(input.dimensions()).size();
    if (input.kind() == fb::ValueKind::Tensor) {
      const fb::HostTensor &own = tensor(input.tensor());
      expect(!input.baked() && own.role() == fb::HostRole::Input &&
                 rankOfPort(own, input.dtype()) == rank,
             "an input does not match its tensor");
    } else if (!input.baked()) {
      expect(input.kind() == fb::ValueKind::Integer && rank == 1,
             "a dynamic input is neither a tensor nor an integer");
    }
    const auto &order = list(input.memory_order());
    expect(order.empty() || order.size() == rank, "an input's layout does not match its rank");
    for (const fb::Dimension *dimension : list(input.dimensions())) {
      slot(dimension->slot());
      expressions({dimension->expected()});
    }
  }

  void check(const fb::Output &output, uint32_t result) const {
    expectKnown(output.kind(), "value kind");
    if (output.kind() == fb::ValueKind::Tensor)
      expect(rankOfPort(tensor(result), output.dtype()) == list(output.max_shape()).size(),
             "an output does not match its tensor");
    else if (output.kind() != fb::ValueKind::Text && output.kind() != fb::ValueKind::None)
      expressions({result});
    expectAligned(output.max_shape());
    if (output.mutated_input() != -1)
      entry(entryPoint_.inputs(), static_cast<uint32_t>(output.mutated_input()), "input");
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
      expect(!isWeight(image(binding.resource())) || kind == fb::BindingKind::SampledImage,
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
    const fb::Kernel &kernel = *entry(plan_.kernels(), dispatch.kernel(), "kernel");
    const auto &bindings = list(dispatch.bindings());
    expect(bindings.size() == list(kernel.bindings()).size() &&
               list(dispatch.push_constants()).size() + (dispatch.rounds() ? 1 : 0) +
                       (kernel.takes_first_workgroup() ? 1 : 0) ==
                   kernel.push_constant_words() &&
               list(dispatch.grid()).size() == 3,
           "a dispatch does not match its kernel");
    for (uint32_t index = 0; index < bindings.size(); ++index)
      check(kernel.bindings()->Get(index), *bindings[index]);
    expressions(dispatch.push_constants());
    expressions(dispatch.grid());
    expressions({dispatch.flops(), dispatch.bytes(), dispatch.rounds().value_or(dispatch.bytes())});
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
    cpu::ProgramTables tables{tensorTypes_, list(plan_.expressions()).size(),
                              list(plan_.failures()).size()};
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
  const fb::EntryPoint &entryPoint_;
  const fb::Plan &plan_;
  Expressions constants_;
  std::vector<fb::DType> tensorTypes_;
};

} // namespace

void validatePlan(const fb::Program &program, const fb::EntryPoint &entryPoint,
                  const fb::Plan &plan) {
  Validator(program, entryPoint, plan).run();
}

} // namespace pumice::engine
