// The runtime's C API for Python. Tensors cross as bytes; the package gives them their types.
#include "pumice/pumice.hpp"

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

namespace nb = nanobind;
using pumice::runtime::Instance;
using pumice::runtime::Program;

namespace {

using Bytes = nb::ndarray<nb::numpy, const uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

std::vector<int64_t> shapeOf(const int64_t *sizes, size_t rank) { return {sizes, sizes + rank}; }

pumice_dtype dtypeNamed(const std::string &name) {
  for (int code = PUMICE_BOOL; code <= PUMICE_FLOAT64; ++code)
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

void bindProgram(nb::module_ &module) {
  nb::class_<Program>(module, "Program")
      .def(
          "__init__",
          [](Program *self, const std::string &path, const std::string &device,
             const std::optional<std::string> &cache) {
            const nb::gil_scoped_release unlocked;
            new (self) Program(path, {.device = device.c_str(),
                                      .pipeline_cache = cache ? cache->c_str() : nullptr});
          },
          nb::arg("path"), nb::arg("device"), nb::arg("pipeline_cache").none())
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
  using Unlocked = nb::call_guard<nb::gil_scoped_release>;
  nb::class_<Instance>(module, "Instance")
      .def(nb::init<const Program &>())
      .def("set_tensor", setTensor)
      .def("set_scalar", setScalar, nb::arg("index"), nb::arg("value").none())
      .def("run", &Instance::run, Unlocked())
      .def("output",
           [](const Instance &self, size_t index) { return toPython(self.output(index)); })
      .def("set_seed", &Instance::setSeed)
      .def("reset_state", &Instance::resetState, Unlocked())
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
  module.attr("version") = pumice_version();
  bindProgram(module);
  bindInstance(module);
}
