// pumice-device links this too, so it uses no LLVM.
#include "pumice/Support/OutputFile.h"

#include "TemporaryName.h"
#include "pumice/Support/Error.h"

#include <array>
#include <cstdio>
#include <fcntl.h>
#include <filesystem>
#include <optional>
#include <sys/stat.h>
#include <unistd.h>

namespace pumice {
namespace {

namespace stdfs = std::filesystem;
using Stream = std::unique_ptr<FILE, int (*)(FILE *)>;

constexpr int kOwnerOnly = 0600;
/// Less the umask.
constexpr int kEveryone = 0666;

/// A link keeps pointing at the new file, even one that points at nothing yet.
stdfs::path followLinks(stdfs::path path, std::error_code &error) {
  constexpr int kMostLinks = 40;
  std::error_code absent;
  for (int links = 0; !error && stdfs::is_symlink(path, absent); ++links) {
    path = path.parent_path() / stdfs::read_symlink(path, error);
    if (links == kMostLinks)
      error = std::make_error_code(std::errc::too_many_symbolic_link_levels);
  }
  return path;
}

#ifdef _WIN32

constexpr int kCreateFlags = O_RDWR | O_CREAT | O_EXCL | O_BINARY;
FILE *standardStreamAt(const std::string & /*path*/) { return nullptr; }
bool inheritPermissions(int /*descriptor*/, const std::string & /*path*/) { return true; }

#else

constexpr int kCreateFlags = O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC;

/// Such a file is already open, perhaps to be appended to, and may have no name left to replace.
FILE *standardStreamAt(const std::string &path) {
  struct stat named{}, opened{};
  for (FILE *stream : {stdout, stderr})
    if (stat(path.c_str(), &named) == 0 && fstat(fileno(stream), &opened) == 0 &&
        named.st_dev == opened.st_dev && named.st_ino == opened.st_ino)
      return stream;
  return nullptr;
}

bool inheritPermissions(int descriptor, const std::string &path) {
  struct stat old{};
  if (stat(path.c_str(), &old) != 0)
    return false;
  bool keepsGroup = fchown(descriptor, old.st_uid, old.st_gid) == 0 ||
                    fchown(descriptor, static_cast<uid_t>(-1), old.st_gid) == 0;
  // What the old group was allowed must not pass to another. A file system without permissions
  // refuses this, and the file then stays its owner's alone.
  fchmod(descriptor, old.st_mode & (S_IRWXU | S_IRWXO | (keepsGroup ? S_IRWXG : 0)));
  return true;
}

#endif

} // namespace

struct OutputFile::State {
  stdfs::path destination;
  /// In place of a destination: a device, a pipe or a standard stream.
  Stream direct{nullptr, std::fclose};
  std::optional<TemporaryName> temporary;
  Stream contents{nullptr, std::fclose};
};

OutputFile::OutputFile(std::string path) : path_(std::move(path)), state_(new State) {
  std::error_code absent, error;
  stdfs::file_status old = stdfs::status(path_, absent);
  if (FILE *stream = standardStreamAt(path_)) {
    state_->direct = Stream(stream, std::fflush);
  } else if (stdfs::exists(old) && !stdfs::is_regular_file(old)) {
    state_->direct.reset(std::fopen(path_.c_str(), "wb"));
    require(state_->direct != nullptr);
  } else {
    state_->destination = followLinks(path_, error);
  }
  stdfs::path folder =
      state_->direct ? stdfs::temp_directory_path(error) : state_->destination.parent_path();
  check(error);

  const std::string &name = state_->temporary.emplace(folder).path();
  int descriptor = open(name.c_str(), kCreateFlags, stdfs::exists(old) ? kOwnerOnly : kEveryone);
  require(descriptor >= 0);
  state_->contents.reset(fdopen(descriptor, "w+b"));
  require(state_->contents != nullptr);
  if (!state_->direct && stdfs::exists(old))
    require(inheritPermissions(descriptor, path_));
}

OutputFile::~OutputFile() = default;

void OutputFile::write(std::span<const std::byte> bytes) {
  require(bytes.empty() ||
          std::fwrite(bytes.data(), 1, bytes.size(), state_->contents.get()) == bytes.size());
}

void OutputFile::overwrite(uint64_t offset, std::span<const std::byte> bytes) {
  require(fseeko(state_->contents.get(), static_cast<off_t>(offset), SEEK_SET) == 0);
  write(bytes);
  require(fseeko(state_->contents.get(), 0, SEEK_END) == 0);
}

void OutputFile::close() {
  if (state_->contents && !state_->direct)
    require(std::fclose(state_->contents.release()) == 0);
}

void OutputFile::copyToStream() {
  FILE *contents = state_->contents.get();
  require(fseeko(contents, 0, SEEK_SET) == 0);
  std::array<char, 1 << 16> chunk{};
  while (std::feof(contents) == 0) {
    size_t count = std::fread(chunk.data(), 1, chunk.size(), contents);
    require(std::ferror(contents) == 0 &&
            std::fwrite(chunk.data(), 1, count, state_->direct.get()) == count);
  }
  require(std::fflush(state_->direct.get()) == 0);
}

void OutputFile::commit() {
  if (state_->direct)
    return copyToStream();
  close();
  std::error_code error;
  stdfs::rename(state_->temporary.value().path(), state_->destination, error);
  check(error);
}

void OutputFile::require(bool succeeded) const {
  if (!succeeded)
    check({errno, std::generic_category()});
}

void OutputFile::check(std::error_code error) const {
  if (error)
    fail(ErrorKind::BadInput, "cannot write '", path_, "': ", error.message());
}

} // namespace pumice
