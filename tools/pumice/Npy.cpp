#include "Npy.h"

#include "pumice/Support/Error.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <optional>
#include <utility>

namespace pumice::cli {
namespace {

constexpr std::string_view kNpyMagic = "\x93NUMPY";
constexpr size_t kMaxArrayRank = 64;
constexpr size_t kHeaderAlignment = 64;

void expectNpy(bool holds, const char *problem) {
  if (!holds)
    fail(ErrorKind::BadInput, problem, ". Save it again with numpy.savez or numpy.save.");
}

bool takePrefix(std::string_view &text, std::string_view prefix) {
  bool found = text.starts_with(prefix);
  text.remove_prefix(found ? prefix.size() : 0);
  return found;
}

void skipAnyOf(std::string_view &text, std::string_view characters) {
  text.remove_prefix(std::min(text.find_first_not_of(characters), text.size()));
}

template <class T> bool takeNumber(std::string_view &text, T &number) {
  auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  text.remove_prefix(end - text.data());
  return error == std::errc();
}

struct Header {
  std::string_view type;
  std::optional<bool> columnMajor;
  std::optional<std::vector<int64_t>> shape;
};

/// Reads the Python dictionary that describes an array.
class HeaderParser {
public:
  explicit HeaderParser(std::string_view text) : rest_(text) {}

  Header parse() {
    Header header;
    expect("{");
    commaSeparated("}", [&] {
      std::string_view key = string();
      expect(":");
      if (key == "descr") {
        expectNpy(!accept("["), "it is a structured array, which no model takes");
        header.type = string();
      } else if (key == "fortran_order") {
        header.columnMajor = accept("True");
        wellFormed(*header.columnMajor || accept("False"));
      } else {
        wellFormed(key == "shape");
        header.shape = shape();
      }
    });
    return header;
  }

private:
  static void wellFormed(bool holds) { expectNpy(holds, "its header is malformed"); }
  bool accept(std::string_view token) {
    skipAnyOf(rest_, " \t\r\n");
    return takePrefix(rest_, token);
  }
  void expect(std::string_view token) { wellFormed(accept(token)); }

  template <class Item> void commaSeparated(std::string_view close, const Item &item) {
    while (!accept(close)) {
      item();
      if (!accept(","))
        return expect(close);
    }
  }

  std::string_view string() {
    std::string_view quote = accept("\"") ? "\"" : "'";
    if (quote == "'")
      expect(quote);
    std::string_view contents = rest_.substr(0, rest_.find(quote));
    rest_.remove_prefix(contents.size());
    expect(quote);
    return contents;
  }

  std::vector<int64_t> shape() {
    std::vector<int64_t> sizes;
    expect("(");
    commaSeparated(")", [&] {
      int64_t &size = sizes.emplace_back();
      wellFormed(takeNumber(rest_, size) && size >= 0 && sizes.size() <= kMaxArrayRank);
    });
    return sizes;
  }

  std::string_view rest_;
};

/// Removes the header from the front of `file`.
std::string_view takeHeader(std::string_view &file) {
  constexpr size_t kPreamble = 6;
  expectNpy(takePrefix(file, kNpyMagic) && file.size() >= kPreamble, "it is not a NumPy array");
  expectNpy(file[0] >= 1 && file[0] <= 3, "it has an unknown .npy version");
  size_t lengthSize = file[0] == 1 ? sizeof(uint16_t) : sizeof(uint32_t);
  uint32_t length = 0;
  std::memcpy(&length, &file[2], lengthSize);
  file.remove_prefix(2 + lengthSize);
  expectNpy(length <= file.size(), "it ends inside its header");
  return std::exchange(file, file.substr(length)).substr(0, length);
}

std::string toRowMajor(std::string_view columnMajor, const std::vector<int64_t> &shape,
                       size_t itemSize) {
  std::string rowMajor;
  std::vector<size_t> strides = {itemSize};
  for (int64_t size : shape)
    strides.push_back(strides.back() * size);
  for (size_t item = 0; item < columnMajor.size() / itemSize; ++item) {
    size_t offset = 0;
    for (size_t axis = shape.size(), rest = item; axis-- > 0; rest /= shape[axis])
      offset += rest % shape[axis] * strides[axis];
    rowMajor += columnMajor.substr(offset, itemSize);
  }
  return rowMajor;
}

} // namespace

Array parseNpy(std::string_view file) {
  std::string_view data = file;
  auto [type, columnMajor, shape] = HeaderParser(takeHeader(data)).parse();
  if (type.empty() || !columnMajor || !shape)
    fail(ErrorKind::BadInput, "its header lacks descr, fortran_order or shape");
  bool bigEndian = type.starts_with(">");
  skipAnyOf(type, "<>|=");
  if (type == "O") {
    // NumPy pickles a lone None as a list that holds it: NONE, APPEND, TUPLE.
    expectNpy(shape->empty() &&
                  data.find("Nat", std::max<size_t>(data.size(), 8) - 8) != std::string_view::npos,
              "it holds Python objects, not numbers");
    return {"O"};
  }

  uint32_t width = 0;
  std::string_view digits = type.substr(type.empty() ? 0 : 1);
  if (!takeNumber(digits, width) || !digits.empty() || (width == 0 && type[0] != 'U'))
    fail(ErrorKind::BadInput, "it has the dtype '", type, "', which no model takes");
  size_t unitSize = type[0] == 'U' ? sizeof(char32_t) : width;
  size_t itemSize = type[0] == 'U' ? unitSize * width : width;
  if (type[0] == 'c')
    unitSize = std::max<size_t>(width / 2, 1);
  uint64_t size = itemSize;
  for (int64_t extent : *shape)
    if (__builtin_mul_overflow(size, extent, &size))
      size = UINT64_MAX;
  expectNpy(size <= data.size(), "it has less data than its shape needs");

  data = data.substr(0, size);
  Array array{std::string(type), *shape,
              *columnMajor && size > 0 ? toRowMajor(data, *shape, itemSize) : std::string(data)};
  for (size_t unit = 0; bigEndian && unit + unitSize <= size; unit += unitSize)
    std::reverse(&array.data[unit], &array.data[unit + unitSize]);
  return array;
}

std::string npyHeader(const Array &array) {
  std::string text = concat("{'descr': '<", array.type, "', 'fortran_order': False, 'shape': (",
                            join(array.shape), array.shape.size() == 1 ? ",), }" : "), }");
  std::string header = concat(kNpyMagic, std::string("\1\0\0\0", 4));
  text.append(kHeaderAlignment - ((header.size() + text.size()) % kHeaderAlignment), ' ');
  text.back() = '\n';
  auto length = static_cast<uint16_t>(text.size());
  std::memcpy(&header[header.size() - sizeof length], &length, sizeof length);
  return header + text;
}

} // namespace pumice::cli
