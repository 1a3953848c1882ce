#include "Call.h"

#include "pumice/Support/Error.h"
#include "pumice/Support/Suggest.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <optional>

namespace pumice::cli {
namespace {

/// NumPy has no float8, so that travels as its bits.
constexpr std::array kNumpyTypes = {"b1", "u1", "i1",  "i2", "i4", "i8", "f2", "",   "f4",
                                    "f8", "c8", "c16", "u2", "u4", "u1", "u1", "u1", "u1"};

template <class T> T elementOf(const std::string &data, size_t index = 0) {
  T element;
  std::memcpy(&element, &data[index * sizeof element], sizeof element);
  return element;
}

template <class T> void append(std::string &data, T element) {
  data.append(reinterpret_cast<const char *>(&element), sizeof element);
}

template <class T> Array scalarArray(const char *type, T element) {
  Array array{type};
  append(array.data, element);
  return array;
}

std::string toBFloat16(const std::string &floats) {
  std::string halves;
  for (size_t index = 0; index < floats.size() / sizeof(float); ++index) {
    auto bits = elementOf<uint32_t>(floats, index);
    uint32_t nearestEven = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16;
    append<uint16_t>(halves, std::isnan(std::bit_cast<float>(bits)) ? 0x7FC0 : nearestEven);
  }
  return halves;
}

std::string fromBFloat16(const std::string &halves) {
  std::string floats;
  for (size_t index = 0; index < halves.size() / sizeof(uint16_t); ++index)
    append(floats, uint32_t{elementOf<uint16_t>(halves, index)} << 16);
  return floats;
}

// A path is the standard library's one converter between encodings.
std::optional<std::string> toUtf8(const std::string &utf32) try {
  std::u32string characters(utf32.size() / sizeof(char32_t), 0);
  std::memcpy(characters.data(), utf32.data(), characters.size() * sizeof(char32_t));
  std::u8string text = std::filesystem::path(characters).u8string();
  return std::string(text.begin(), text.end());
} catch (const std::runtime_error &) {
  return std::nullopt;
}

std::u32string fromUtf8(std::string_view text) try {
  return std::filesystem::path(std::u8string(text.begin(), text.end())).u32string();
} catch (const std::runtime_error &) {
  fail(ErrorKind::BadInput, "the program is damaged: one of its texts is not UTF-8");
}

std::optional<int64_t> integerIn(const Array &array) {
  bool isSigned = array.type[0] == 'i';
  size_t size = array.data.size();
  if ((!isSigned && array.type[0] != 'u') || size > sizeof(int64_t))
    return std::nullopt;
  bool negative = static_cast<int8_t>(array.data.back()) < 0;
  if (!isSigned && negative && size == sizeof(int64_t))
    return std::nullopt;
  return elementOf<int64_t>(array.data +
                            std::string(sizeof(int64_t) - size, isSigned && negative ? '\xFF' : 0));
}

/// An array with no axes as the Python value that it was made from.
std::optional<pumice_value> pythonValue(const pumice_port &port, Array &array) {
  if (array.type == "O")
    return pumice_value{.kind = PUMICE_NONE};
  if (array.type == "b1")
    return pumice_value{.kind = PUMICE_BOOLEAN, .integer = array.data[0] != 0 ? 1 : 0};
  if (array.type == "f8")
    return pumice_value{.kind = PUMICE_REAL, .real = elementOf<double>(array.data)};
  if (array.type == "f4") {
    auto given = elementOf<float>(array.data);
    bool isBaked = port.baked && static_cast<float>(port.baked->real) == given;
    return pumice_value{.kind = PUMICE_REAL, .real = isBaked ? port.baked->real : given};
  }
  if (array.type[0] == 'U') {
    std::optional<std::string> text = toUtf8(array.data);
    if (!text)
      return std::nullopt;
    array.data = *text;
    return pumice_value{.kind = PUMICE_TEXT, .text = array.data.c_str()};
  }
  if (std::optional<int64_t> integer = integerIn(array))
    return pumice_value{.kind = port.kind == PUMICE_REAL ? PUMICE_REAL : PUMICE_INTEGER,
                        .integer = *integer,
                        .real = static_cast<double>(*integer)};
  return std::nullopt;
}

std::optional<pumice_value> tensorValue(const pumice_port &port, Array &array) {
  const auto *known = std::ranges::find(kNumpyTypes, array.type);
  if (known == kNumpyTypes.end())
    return std::nullopt;
  auto dtype = static_cast<pumice_dtype>(known - kNumpyTypes.begin());
  if (dtype == PUMICE_UINT8 && array.type == kNumpyTypes[port.dtype])
    dtype = port.dtype;
  if (dtype == PUMICE_BOOL)
    for (char &element : array.data)
      element = element != 0 ? 1 : 0;
  if (dtype == PUMICE_FLOAT32 && port.kind == PUMICE_TENSOR && port.dtype == PUMICE_BFLOAT16) {
    dtype = PUMICE_BFLOAT16;
    array.data = toBFloat16(array.data);
  }
  return runtime::tensor(dtype, array.shape, std::span(array.data));
}

} // namespace

Array arrayOf(const pumice_value &value) {
  if (value.kind == PUMICE_INTEGER)
    return scalarArray("i8", value.integer);
  if (value.kind == PUMICE_REAL)
    return scalarArray("f8", value.real);
  if (value.kind == PUMICE_BOOLEAN)
    return scalarArray("b1", value.integer != 0);
  if (value.kind == PUMICE_TEXT) {
    std::u32string characters = fromUtf8(value.text);
    Array array{concat("U", characters.size())};
    for (char32_t character : characters)
      append(array.data, character);
    return array;
  }
  std::string data(std::string_view(static_cast<const char *>(value.data), value.size));
  return {numpyType(value.dtype),
          {value.shape, value.shape + value.rank},
          value.dtype == PUMICE_BFLOAT16 ? fromBFloat16(data) : std::move(data)};
}

std::string numpyType(pumice_dtype dtype) {
  return kNumpyTypes[dtype == PUMICE_BFLOAT16 ? PUMICE_FLOAT32 : dtype];
}

std::optional<pumice_value> valueFor(const pumice_port &port, Array &array) {
  if (port.kind != PUMICE_TENSOR && array.shape.empty())
    if (std::optional<pumice_value> value = pythonValue(port, array))
      return value;
  return tensorValue(port, array);
}

Call::Call(const runtime::Program &program, Arrays arrays, std::string origin)
    : origin_(std::move(origin)), arrays_(std::move(arrays)) {
  std::vector<std::string> names;
  std::map<std::string, size_t> positions;
  for (size_t index = 0; index < program.inputCount(); ++index) {
    positions.emplace(concat("arr_", index), index);
    positions[names.emplace_back(program.input(index).name)] = index;
  }

  for (auto &[name, array] : arrays_) {
    auto position = positions.find(name);
    if (position == positions.end())
      fail(ErrorKind::BadInput, origin_, ": the array '", name, "' is not an input.",
           didYouMean(name, names), " The program takes: ", names.empty() ? "nothing" : join(names),
           ".");
    const pumice_port &port = program.input(position->second);
    std::optional<pumice_value> value = valueFor(port, array);
    if (!value)
      fail(ErrorKind::BadInput, origin_, ": input '", port.name, "' has NumPy's dtype '",
           array.type, "', which the program cannot take",
           port.kind == PUMICE_TENSOR ? concat(". Convert it to ", pumice_dtype_name(port.dtype))
                                      : "",
           ".");
    if (!values_.emplace(position->second, *value).second)
      fail(ErrorKind::BadInput, origin_, ": input '", port.name,
           "' is given both by name and by position. Remove one.");
  }
  // An instance would go on using the last call's value.
  for (size_t index = 0; index < names.size(); ++index)
    if (!values_.contains(index) && !program.input(index).baked)
      fail(ErrorKind::BadInput, origin_, ": input '", names[index],
           "' is missing. Save it under that name, or as arr_", index, ".");
}

void Call::run(runtime::Instance &instance) const {
  try {
    for (const auto &[index, value] : values_)
      instance.setInput(index, value);
    instance.run();
  } catch (const runtime::Error &error) {
    throw runtime::Error(error.status(), concat(origin_, ": ", error.what()));
  }
}

Arrays resultsOf(const runtime::Program &program, const runtime::Instance &instance) {
  Arrays results;
  for (size_t index = 0; index < program.outputCount(); ++index)
    if (pumice_value value = instance.output(index); value.kind != PUMICE_NONE)
      results.emplace(program.output(index).name, arrayOf(value));
  return results;
}

} // namespace pumice::cli
