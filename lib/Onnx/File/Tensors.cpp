// Element types, and the three places where a tensor's elements can lie.
#include "File/Messages.h"
#include "Limits.h"

#include <filesystem>
#include <llvm/ADT/StringRef.h>
#include <ranges>

namespace pumice::onnx {
namespace {

namespace fs = std::filesystem;
using Type = proto::TensorProto;

constexpr std::pair<Type::DataType, ElementType> kElementTypes[] = {
    {Type::BOOL, {DType::Bool}},   {Type::UINT8, {DType::U8}},      {Type::INT8, {DType::I8}},
    {Type::INT16, {DType::I16}},   {Type::INT32, {DType::I32}},     {Type::INT64, {DType::I64}},
    {Type::FLOAT16, {DType::F16}}, {Type::BFLOAT16, {DType::BF16}}, {Type::FLOAT, {DType::F32}},
    {Type::DOUBLE, {DType::F64}},  {Type::UINT4, {DType::U8, 4}},   {Type::INT4, {DType::I8, 4}},
    {Type::UINT2, {DType::U8, 2}}, {Type::INT2, {DType::I8, 2}}};

std::string typeName(int64_t code) {
  if (code < 1 || code > Type::DataType_MAX)
    return concat("number ", code);
  return llvm::StringRef(Type::DataType_Name(static_cast<Type::DataType>(code))).lower();
}

uint64_t byteCount(const proto::TensorProto &tensor, ElementType type) {
  constexpr uint64_t kMostElements = uint64_t{1} << 40;
  if (std::cmp_greater(tensor.dims_size(), kMaxModelRank))
    fail(ErrorKind::Unsupported, "the tensor '", tensor.name(), "' has more than ", kMaxModelRank,
         " axes");
  uint64_t nonzeroProduct = 1;
  for (int64_t size : tensor.dims()) {
    if (size < 0 || static_cast<uint64_t>(size) > kMostElements / nonzeroProduct)
      fail(ErrorKind::BadInput, "the tensor '", tensor.name(), "' has the shape [",
           join(tensor.dims()), "]", kIsDamaged);
    nonzeroProduct *= std::max<int64_t>(size, 1);
  }
  uint64_t count = std::ranges::count(tensor.dims(), 0) == 0 ? nonzeroProduct : 0;
  return type.packedBits != 0 ? (count * type.packedBits + 7) / 8 : count * byteSize(type.dtype);
}

/// A typed field holds each element, or each byte of packed ones, in the low bytes of an entry.
std::shared_ptr<std::vector<std::byte>> fromTypedFields(const proto::TensorProto &tensor,
                                                        DType dtype) {
  auto bytes = std::make_shared<std::vector<std::byte>>();
  auto append = [&](const auto &field) {
    for (auto entry : field) {
      std::span<const std::byte> whole = std::as_bytes(std::span(&entry, 1));
      bytes->insert(bytes->end(), whole.begin(), whole.begin() + byteSize(dtype));
    }
  };
  if (dtype == DType::F32)
    append(tensor.float_data());
  else if (dtype == DType::F64)
    append(tensor.double_data());
  else if (dtype == DType::I64)
    append(tensor.int64_data());
  else if (tensor.data_type() == Type::UINT32)
    append(tensor.uint64_data());
  else
    append(tensor.int32_data());
  return bytes;
}

bool liesWithin(const fs::path &file, const fs::path &folder) {
  return !folder.empty() && std::ranges::mismatch(folder, file).in1 == folder.end();
}

/// A model hub's cache links both the model and its weights to files in one other folder. So a link
/// may lead to the folder where the model is named, or to the one where it really lies.
fs::path locateExternalFile(const fs::path &model, const std::string &location) {
  fs::path relative = fs::path(location).lexically_normal();
  auto refuse = [&] {
    fail(ErrorKind::BadInput, "its external data '", location,
         "' does not lie within the model's folder; keep the weights beside the model");
  };
  if (relative.empty() || relative.has_root_path() || *relative.begin() == ".." ||
      location.find('\0') != std::string::npos)
    refuse();
  std::error_code error;
  fs::path folder = fs::absolute(model, error).parent_path();
  fs::path file = fs::canonical(folder / relative, error);
  if (error)
    fail(ErrorKind::BadInput, "its external data ", (folder / relative).string(),
         " cannot be read: ", error.message(), "; keep that file beside the model");
  if (!liesWithin(file, fs::canonical(folder, error)) &&
      !liesWithin(file, fs::canonical(model, error).parent_path()))
    refuse();
  if (!fs::is_regular_file(file, error))
    fail(ErrorKind::BadInput, "its external data '", location, "' is not a regular file");
  return file;
}

} // namespace

ElementType elementType(int64_t code) {
  for (auto [known, type] : kElementTypes)
    if (known == code)
      return type;
  fail(ErrorKind::Unsupported, "Pumice has no tensors of the type ", typeName(code));
}

DType dtypeOfCode(int64_t code) {
  ElementType type = elementType(code);
  if (type.packedBits != 0)
    fail(ErrorKind::Unsupported, "only weights may have the type ", typeName(code));
  return type.dtype;
}

int codeOf(DType dtype) {
  for (auto [code, type] : kElementTypes)
    if (type.dtype == dtype)
      return code;
  return Type::UNDEFINED;
}

StoredTensor Document::read(const proto::TensorProto &tensor) {
  StoredTensor stored{elementType(tensor.data_type()),
                      {tensor.dims().begin(), tensor.dims().end()}};
  uint64_t size = byteCount(tensor, stored.type);
  if (tensor.data_location() == Type::EXTERNAL) {
    SharedBytes data = externalData(tensor, size);
    stored.owner = data.owner;
    stored.bytes = data.bytes;
    stored.isMapped = data.isMapped;
  } else if (!tensor.raw_data().empty()) {
    stored.owner = model_;
    stored.bytes = std::as_bytes(std::span(tensor.raw_data()));
  } else {
    auto bytes = fromTypedFields(tensor, stored.type.dtype);
    stored.owner = bytes;
    stored.bytes = *bytes;
  }
  if (stored.bytes.size() != size)
    fail(ErrorKind::BadInput, "the tensor '", tensor.name(), "' holds ", stored.bytes.size(),
         " bytes, but its shape needs ", size, kIsDamaged);
  return stored;
}

SharedBytes Document::externalData(const proto::TensorProto &tensor, uint64_t size) {
  std::string location;
  uint64_t offset = 0;
  for (const proto::StringStringEntryProto &entry : tensor.external_data()) {
    if (entry.key() == "location")
      location = entry.value();
    else if ((entry.key() == "offset" || entry.key() == "length") &&
             llvm::StringRef(entry.value())
                 .getAsInteger(10, entry.key() == "offset" ? offset : size))
      fail(ErrorKind::BadInput, "the ", entry.key(), " of the tensor '", tensor.name(), "' is '",
           entry.value(), "'", kIsDamaged);
  }
  fs::path path = locateExternalFile(path_, location);
  SharedBytes &file = externalFiles_[path];
  if (!file.owner)
    file = mapFile(path, concat("its external data '", location, "'"));
  if (offset > file.bytes.size() || size > file.bytes.size() - offset)
    fail(ErrorKind::BadInput, "its external data '", location, "' ends after ", file.bytes.size(),
         " bytes, before the tensor '", tensor.name(), "' does", kIsDamaged);
  return {file.owner, file.bytes.subspan(offset, size), file.isMapped};
}

std::vector<std::string> Document::externalFiles() const {
  auto paths = std::views::keys(externalFiles_);
  return {paths.begin(), paths.end()};
}

} // namespace pumice::onnx
