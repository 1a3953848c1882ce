// The runtime's C API for Python. Tensors cross as bytes; the package gives them their types.
#include "program/ProgramFile.h"
#include "pumice/pumice.hpp"

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <mutex>
#include <utility>

namespace nb = nanobind;
using pumice::runtime::DeviceTensor;
using pumice::runtime::Instance;
using pumice::runtime::Program;

namespace {

using Bytes = nb::ndarray<nb::numpy, const uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

using Unlocked = nb::call_guard<nb::gil_scoped_release>;

std::vector<int64_t> shapeOf(const int64_t *sizes, size_t rank) { return {sizes, sizes + rank}; }

pumice_dtype dtypeNamed(const std::string &name) {
  for (int code = PUMICE_BOOL; code <= PUMICE_FLOAT8_E5M2FNUZ; ++code)
    if (name == pumice_dtype_name(static_cast<pumice_dtype>(code)))
      return static_cast<pumice_dtype>(code);
  throw pumice::runtime::Error(PUMICE_ERROR_INPUT, "programs take no tensors of dtype " + name);
}

/// A tensor becomes (dtype, shape, bytes), with a copy of the bytes.
nb::object toPython(const pumice_value &value) {
  switch (value.kind) {
  case PUMICE_TENSOR:
    return nb::make_tuple(pumice_dtype_name(value.dtype), shapeOf(value.shape, value.rank),
                          nb::bytearray(value.data, value.size));
  case PUMICE_INTEGER:
    return nb::int_(value.integer);
  case PUMICE_REAL:
    return nb::float_(value.real);
  case PUMICE_BOOLEAN:
    return nb::bool_(value.integer != 0);
  case PUMICE_TEXT:
    return nb::str(value.text);
  case PUMICE_NONE:
    break;
  }
  return nb::none();
}

nb::dict describe(const pumice_port &port) {
  nb::dict facts;
  facts["name"] = port.name;
  facts["dtype"] = port.kind == PUMICE_TENSOR ? nb::str(pumice_dtype_name(port.dtype)) : nb::none();
  facts["min_shape"] = shapeOf(port.min_shape, port.rank);
  facts["max_shape"] = shapeOf(port.max_shape, port.rank);
  facts["baked"] = port.baked != nullptr;
  facts["baked_value"] = port.baked ? toPython(*port.baked) : nb::none();
  facts["key"] = port.key ? nb::str(port.key) : nb::none();
  facts["memory_order"] =
      port.memory_order ? nb::cast(shapeOf(port.memory_order, port.rank)) : nb::none();
  facts["storage_offset"] = port.storage_offset;
  facts["mutated_input"] = port.mutated_input;
  return facts;
}

template <auto Count, auto At> nb::list describePorts(const Program &program) {
  nb::list ports;
  for (size_t index = 0; index < (program.*Count)(); ++index)
    ports.append(describe((program.*At)(index)));
  return ports;
}

void setScalar(Instance &instance, size_t index, nb::handle scalar) {
  pumice_value value{.kind = PUMICE_NONE};
  if (nb::isinstance<nb::bool_>(scalar))
    value = {.kind = PUMICE_BOOLEAN, .integer = nb::cast<bool>(scalar)};
  else if (nb::isinstance<nb::int_>(scalar))
    value = {.kind = PUMICE_INTEGER, .integer = nb::cast<int64_t>(scalar)};
  else if (nb::isinstance<nb::float_>(scalar))
    value = {.kind = PUMICE_REAL, .real = nb::cast<double>(scalar)};
  else if (!scalar.is_none())
    value = {.kind = PUMICE_TEXT, .text = nb::cast<const char *>(scalar)};
  instance.setInput(index, value);
}

void setTensor(Instance &instance, size_t index, const std::string &dtype,
               const std::vector<int64_t> &shape, const Bytes &bytes) {
  const std::span elements(bytes.data(), bytes.size());
  instance.setInput(index, pumice::runtime::tensor(dtypeNamed(dtype), shape, elements));
}

/// Python runs signal handlers on its main thread alone, so no other need take the lock to ask.
thread_local bool handlesSignals = false;

/// Runs Python's signal handlers in the middle of a call. One that raises cancels the call.
int signalHandlerRaised(void * /*userData*/) {
  if (!handlesSignals)
    return 0;
  const nb::gil_scoped_acquire locked;
  return PyErr_CheckSignals();
}

template <void (Instance::*Call)()> void interruptibly(Instance &instance, bool isMainThread) {
  handlesSignals = isMainThread;
  try {
    const nb::gil_scoped_release unlocked;
    (instance.*Call)();
  } catch (const pumice::runtime::Error &) {
    if (!PyErr_Occurred())
      throw;
  }
  if (PyErr_Occurred())
    throw nb::python_error();
}

nb::list describePlans(const Program &program) {
  nb::list plans;
  for (size_t index = 0; index < program.planCount(); ++index) {
    const pumice_plan &plan = program.plan(index);
    plans.append(nb::make_tuple(plan.name, plan.reason ? nb::str(plan.reason) : nb::none()));
  }
  return plans;
}

nb::tuple readTensor(const DeviceTensor &tensor) {
  const pumice_value &value = tensor.value();
  nb::bytearray bytes(nullptr, value.size);
  const std::span elements(static_cast<std::byte *>(bytes.data()), value.size);
  {
    const nb::gil_scoped_release unlocked;
    tensor.read(elements);
  }
  return nb::make_tuple(pumice_dtype_name(value.dtype), shapeOf(value.shape, value.rank), bytes);
}

using Encoded = std::tuple<std::string, std::vector<int64_t>, Bytes>;

pumice_value viewOf(const Encoded &tensor) {
  const auto &[dtype, shape, bytes] = tensor;
  return pumice::runtime::tensor(dtypeNamed(dtype), shape, std::span(bytes.data(), bytes.size()));
}

template <auto List> nb::list describeNamed(const Program &program) {
  nb::list ports;
  for (const pumice_port &port : (program.*List)())
    ports.append(describe(port));
  return ports;
}

void setWeights(Program &program, const std::map<std::string, Encoded> &weights) {
  std::vector<pumice_named_value> values;
  values.reserve(weights.size());
  for (const auto &[name, tensor] : weights)
    values.push_back({name.c_str(), viewOf(tensor)});
  const nb::gil_scoped_release unlocked;
  program.setWeights(values);
}

nb::bytearray readState(Instance &instance, const std::string &name, size_t size) {
  nb::bytearray bytes(nullptr, size);
  instance.readState(name, std::span(static_cast<std::byte *>(bytes.data()), size));
  return bytes;
}

template <class Holder> std::pair<uint64_t, uint64_t> memoryOf(const Holder &holder) {
  const pumice_memory held = holder.memory();
  return {held.device_bytes, held.host_bytes};
}

using Messages = std::vector<std::pair<int, std::string>>;
std::mutex messagesMutex;
Messages waitingMessages;

void keepMessage(void * /*userData*/, pumice_log_level level, const char *message) {
  const std::scoped_lock lock(messagesMutex);
  waitingMessages.emplace_back(level, message);
}

nb::list takeMessages() {
  std::unique_lock lock(messagesMutex);
  const Messages messages = std::exchange(waitingMessages, {});
  lock.unlock();
  nb::list taken;
  for (const auto &[level, text] : messages)
    taken.append(nb::make_tuple(level, nb::bytes(text.data(), text.size())));
  return taken;
}

void bindTensor(nb::module_ &module) {
  nb::class_<DeviceTensor>(module, "Tensor")
      .def("dtype", [](const DeviceTensor &self) { return pumice_dtype_name(self.value().dtype); })
      .def("shape",
           [](const DeviceTensor &self) { return shapeOf(self.value().shape, self.value().rank); })
      .def("read", readTensor);
}

void bindProgram(nb::module_ &module) {
  module.def(
      "checksum_of",
      [](int descriptor, uint64_t size) {
        return pumice::engine::ProgramFile(pumice::engine::FilePart{descriptor, 0, size})
            .header()
            .checksum;
      },
      Unlocked());
  nb::class_<Program>(module, "Program")
      .def("__init__",
           [](Program *self, int descriptor, uint64_t size, const std::string &device,
              const std::string &cache, const std::string &plan) {
             const nb::gil_scoped_release unlocked;
             new (self) Program(
                 descriptor, 0, size,
                 {.device = device.c_str(), .pipeline_cache = cache.c_str(), .plan = plan.c_str()});
           })
      .def("entry_points", &Program::entryPoints)
      .def("entry_point", &Program::operator[])
      .def("plans", describePlans)
      .def("compiler_version", &Program::compilerVersion)
      .def("options", &Program::options)
      .def("metadata", &Program::metadata)
      .def("state", describeNamed<&Program::state>)
      .def("replaceable", describeNamed<&Program::replaceable>)
      .def("set_weights", setWeights)
      .def("memory", memoryOf<Program>)
      .def("inputs", describePorts<&Program::inputCount, &Program::input>)
      .def("outputs", describePorts<&Program::outputCount, &Program::output>)
      .def("input_structure",
           [](const Program &self) { return pumice_program_input_structure(self.get()); })
      .def("output_structure",
           [](const Program &self) { return pumice_program_output_structure(self.get()); })
      .def("device", [](const Program &self) {
        return self.device() ? nb::str(self.device()->name) : nb::none();
      });
}

void bindInstance(nb::module_ &module) {
  nb::class_<Instance>(module, "Instance")
      .def("__init__",
           [](Instance *self, const Program &program) {
             new (self) Instance(program, {.should_cancel = signalHandlerRaised});
           })
      .def("select", &Instance::select)
      .def("set_device_tensor", &Instance::setInputTensor)
      .def("keep_output", &Instance::keepOutput)
      .def("set_tensor", setTensor)
      .def("set_scalar", setScalar, nb::arg("index"), nb::arg("value").none())
      .def("run", interruptibly<&Instance::run>)
      .def("start", &Instance::start, Unlocked())
      .def("wait", interruptibly<&Instance::wait>)
      .def("is_done", &Instance::isDone)
      .def("cancel", &Instance::cancel)
      .def("output_tensor", &Instance::outputTensor)
      .def("traffic",
           [](const Instance &self) {
             return nb::make_tuple(self.traffic().uploaded_bytes, self.traffic().downloaded_bytes);
           })
      .def("output",
           [](const Instance &self, size_t index) { return toPython(self.output(index)); })
      .def("set_seed", &Instance::setSeed)
      .def("reset_state", nb::overload_cast<>(&Instance::resetState), Unlocked())
      .def("reset_state", nb::overload_cast<const std::string &>(&Instance::resetState), Unlocked())
      .def("read_state", readState)
      .def("write_state", [](Instance &self, const std::string &name,
                             const Encoded &tensor) { self.writeState(name, viewOf(tensor)); })
      .def("adopt_state",
           [](Instance &self, const nb::bytes &state) {
             self.adoptState({static_cast<const std::byte *>(state.data()), state.size()});
           })
      .def("memory", memoryOf<Instance>)
      .def("trim", &Instance::trim, Unlocked())
      .def("save_state",
           [](Instance &self) {
             const std::vector<std::byte> state = self.saveState();
             return nb::bytes(state.data(), state.size());
           })
      .def("restore_state", [](Instance &self, const nb::bytes &state) {
        self.restoreState({static_cast<const std::byte *>(state.data()), state.size()});
      });
}

} // namespace

NB_MODULE(_native, module) {
  nb::exception<pumice::runtime::Error>(module, "Error", PyExc_RuntimeError).attr("__module__") =
      "pumice";
  // PyTorch's tracer keeps a script's globals, and so its programs, until after the interpreter.
  nb::set_leak_warnings(false);
  module.attr("version") = pumice_version();
  pumice_set_log_callback(keepMessage, nullptr);
  module.def("take_messages", takeMessages);
  bindTensor(module);
  bindProgram(module);
  bindInstance(module);
}
