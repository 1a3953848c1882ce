// Zip archives without compression and under 4 GiB, as numpy.savez writes them. Neither Android's
// NDK nor a bare cross-compiler has a library for this.
#include "Zip.h"

#include "pumice/Support/Error.h"

#include <array>
#include <cstring>

namespace pumice::cli {
namespace {

constexpr std::string_view kLocalSignature = "PK\3\4";
constexpr std::string_view kDirectorySignature = "PK\1\2";
constexpr std::string_view kEndSignature = "PK\5\6";
constexpr uint16_t kZipVersion = 20;
constexpr uint16_t kNamesAreUtf8 = 1 << 11;

#pragma pack(push, 1)
struct EntryFields {
  uint16_t version = kZipVersion, flags = kNamesAreUtf8, method = 0, time = 0, date = kDosEpoch;
  uint32_t crc = 0, storedSize = 0, size = 0;
  uint16_t nameLength = 0, extraLength = 0;
};

struct DirectoryFields {
  uint16_t writer = kZipVersion;
  EntryFields entry;
  uint16_t commentLength = 0, disk = 0, internalAttributes = 0;
  uint32_t externalAttributes = 0, offset = 0;
};

struct EndFields {
  uint16_t disk = 0, directoryDisk = 0, countOnDisk = 0, count = 0;
  uint32_t directorySize = 0, directoryOffset = 0;
  uint16_t commentLength = 0;
};
#pragma pack(pop)

uint32_t crc32(std::string_view bytes, uint32_t crc = 0) {
  static constexpr std::array kTable = [] {
    std::array<uint32_t, 256> table{};
    for (uint32_t byte = 0; byte < table.size(); ++byte) {
      table[byte] = byte;
      for (int bit = 0; bit < 8; ++bit)
        table[byte] = (table[byte] >> 1) ^ ((table[byte] & 1) * 0xEDB88320);
    }
    return table;
  }();
  crc = ~crc;
  for (char byte : bytes)
    crc = (crc >> 8) ^ kTable[(crc ^ static_cast<uint8_t>(byte)) & 0xFF];
  return ~crc;
}

struct ZipCursor {
  std::string_view archive;
  const std::string &path;
  uint64_t at;

  void require(bool holds) const {
    if (!holds)
      fail(ErrorKind::BadInput, "cannot read '", path,
           "': it is a damaged or incomplete .npz, or past 2 GiB. Save it again with numpy.savez.");
  }

  std::string_view take(uint64_t size) {
    require(at <= archive.size() && size <= archive.size() - at);
    at += size;
    return archive.substr(at - size, size);
  }

  template <class Fields> Fields record(std::string_view signature) {
    require(take(signature.size()) == signature);
    Fields fields;
    std::memcpy(&fields, take(sizeof fields).data(), sizeof fields);
    return fields;
  }
};

template <class Fields> std::string recordOf(std::string_view signature, const Fields &fields) {
  return concat(signature,
                std::string_view(reinterpret_cast<const char *>(&fields), sizeof fields));
}

} // namespace

void readZip(std::string_view archive, const std::string &path,
             const std::function<void(std::string_view, std::string_view)> &take) {
  auto end =
      ZipCursor{archive, path, archive.rfind(kEndSignature)}.record<EndFields>(kEndSignature);
  ZipCursor directory{archive, path, end.directoryOffset};
  for (int index = 0; index < end.count; ++index) {
    auto listed = directory.record<DirectoryFields>(kDirectorySignature);
    std::string_view name = directory.take(listed.entry.nameLength);
    directory.take(listed.entry.extraLength + listed.commentLength);
    if (listed.entry.method != 0)
      fail(ErrorKind::BadInput, "cannot read '", path,
           "': pumice-device reads no compressed .npz. Save it with numpy.savez.");
    ZipCursor entry{archive, path, listed.offset};
    auto local = entry.record<EntryFields>(kLocalSignature);
    entry.take(local.nameLength + local.extraLength);
    std::string_view bytes = entry.take(listed.entry.size);
    entry.require(crc32(bytes) == listed.entry.crc);
    take(name, bytes);
  }
}

void writeZip(OutputFile &file, std::span<const ZipEntry> entries) {
  std::string directory;
  uint64_t offset = 0;
  for (const auto &[name, header, data] : entries) {
    auto size = static_cast<uint32_t>(header.size() + data.size());
    EntryFields fields{.crc = crc32(data, crc32(header)),
                       .storedSize = size,
                       .size = size,
                       .nameLength = static_cast<uint16_t>(name.size())};
    DirectoryFields listed{.entry = fields, .offset = static_cast<uint32_t>(offset)};
    directory += recordOf(kDirectorySignature, listed) + name;
    std::string start = concat(recordOf(kLocalSignature, fields), name, header);
    offset += start.size() + data.size();
    if (offset >= UINT32_MAX || entries.size() >= UINT16_MAX)
      fail(ErrorKind::BadInput, "cannot write '", file.path(),
           "': pumice-device writes less than 4 GiB and 65,535 arrays for a call. Use smaller "
           "inputs.");
    file.write(start);
    file.write(data);
  }
  auto count = static_cast<uint16_t>(entries.size());
  EndFields end{.countOnDisk = count,
                .count = count,
                .directorySize = static_cast<uint32_t>(directory.size()),
                .directoryOffset = static_cast<uint32_t>(offset)};
  file.write(directory + recordOf(kEndSignature, end));
}

} // namespace pumice::cli
