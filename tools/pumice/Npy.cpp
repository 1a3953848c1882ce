#include "Npy.h"

#include "pumice/Support/Error.h"

#include <llvm/ADT/StringRef.h>
#include <llvm/Support/Endian.h>
#include <llvm/Support/MathExtras.h>

#include <algorithm>

namespace pumice::cli {
namespace {

constexpr llvm::StringLiteral kNpyMagic = "\x93NUMPY";
constexpr size_t kMaxArrayRank = 64;
constexpr size_t kHeaderAlignment = 64;

void expectNpy(bool holds, const char *problem) {
  if (!holds)
    fail(ErrorKind::BadInput, problem, ". Save it again with numpy.savez or numpy.save.");
}

struct Header {
  llvm::StringRef type;
  std::optional<bool> columnMajor;
  std::optional<std::vector<int64_t>> shape;
};

/// Reads the Python dictionary that describes an array.
class HeaderParser {
public:
  explicit HeaderParser(llvm::StringRef text) : rest_(text) {}

  Header parse() {
    Header header;
    expect("{");
    commaSeparated("}", [&] {
      llvm::StringRef key = string();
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
  bool accept(llvm::StringRef token) { return (rest_ = rest_.ltrim()).consume_front(token); }
  void expect(llvm::StringRef token) { wellFormed(accept(token)); }

  template <class Item> void commaSeparated(llvm::StringRef close, const Item &item) {
    while (!accept(close)) {
      item();
      if (!accept(","))
        return expect(close);
    }
  }

  llvm::StringRef string() {
    llvm::StringRef quote = accept("\"") ? "\"" : "'";
    if (quote == "'")
      expect(quote);
    llvm::StringRef contents;
    std::tie(contents, rest_) = rest_.split(quote);
    return contents;
  }

  std::vector<int64_t> shape() {
    std::vector<int64_t> sizes;
    expect("(");
    commaSeparated(")", [&] {
      int64_t &size = sizes.emplace_back();
      wellFormed(!rest_.consumeInteger(10, size) && size >= 0 && sizes.size() <= kMaxArrayRank);
    });
    return sizes;
  }

  llvm::StringRef rest_;
};

/// Removes the header from the front of `file`.
llvm::StringRef takeHeader(llvm::StringRef &file) {
  constexpr size_t kPreamble = 6;
  expectNpy(file.consume_front(kNpyMagic) && file.size() >= kPreamble, "it is not a NumPy array");
  expectNpy(file[0] >= 1 && file[0] <= 3, "it has an unknown .npy version");
  bool isShort = file[0] == 1;
  size_t length = isShort ? llvm::support::endian::read16le(&file.data()[2])
                          : llvm::support::endian::read32le(&file.data()[2]);
  file = file.drop_front(isShort ? 4 : kPreamble);
  expectNpy(length <= file.size(), "it ends inside its header");
  return std::exchange(file, file.drop_front(length)).take_front(length);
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
  llvm::StringRef data = file;
  auto [type, columnMajor, shape] = HeaderParser(takeHeader(data)).parse();
  if (type.empty() || !columnMajor || !shape)
    fail(ErrorKind::BadInput, "its header lacks descr, fortran_order or shape");
  bool bigEndian = type.starts_with(">");
  type = type.ltrim("<>|=");
  if (type == "O") {
    // NumPy pickles a lone None as a list that holds it: NONE, APPEND, TUPLE.
    expectNpy(shape->empty() && data.take_back(8).contains("Nat"),
              "it holds Python objects, not numbers");
    return {"O"};
  }

  uint32_t width = 0;
  if (type.empty() || type.drop_front().getAsInteger(10, width) || (width == 0 && type[0] != 'U'))
    fail(ErrorKind::BadInput, "it has the dtype '", type.str(), "', which no model takes");
  size_t unitSize = type[0] == 'U' ? sizeof(char32_t) : width;
  size_t itemSize = type[0] == 'U' ? unitSize * width : width;
  uint64_t size = itemSize;
  for (int64_t extent : *shape)
    size = llvm::SaturatingMultiply<uint64_t>(size, extent);
  expectNpy(size <= data.size(), "it has less data than its shape needs");

  data = data.take_front(size);
  Array array{type.str(), *shape,
              *columnMajor && size > 0 ? toRowMajor(data, *shape, itemSize) : data.str()};
  for (size_t unit = 0; bigEndian && unit < size; unit += unitSize)
    std::reverse(&array.data[unit], &array.data[unit + unitSize]);
  return array;
}

std::string npyHeader(const Array &array) {
  std::string text = concat("{'descr': '<", array.type, "', 'fortran_order': False, 'shape': (",
                            join(array.shape), array.shape.size() == 1 ? ",), }" : "), }");
  std::string header = kNpyMagic.str() + std::string("\1\0\0\0", 4);
  text.resize(llvm::alignTo(header.size() + text.size() + 1, kHeaderAlignment) - header.size(),
              ' ');
  text.back() = '\n';
  llvm::support::endian::write16le(&header[header.size() - 2], static_cast<uint16_t>(text.size()));
  return header + text;
}

} // namespace pumice::cli
