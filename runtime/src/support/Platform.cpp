#include "support/Platform.h"

#include "support/Failure.h"

#include <algorithm>
#include <atomic>
#include <fcntl.h>
#include <filesystem>
#include <sys/stat.h>
#include <system_error>

#ifdef _WIN32
#include <io.h>
#include <windows.h>
#else
#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>
#endif

namespace pumice::engine {
namespace {

[[noreturn]] void cannotRead(int error, const std::error_category &kind = std::generic_category()) {
  raise(PUMICE_ERROR_FILE, "cannot read the file: ", kind.message(error));
}

[[noreturn]] void fileChanged() {
  raise(PUMICE_ERROR_FILE, "the file changed while it was being read. Load it again.");
}

int openForReading(const std::string &path) {
#ifdef _WIN32
  std::filesystem::path wide(std::u8string(path.begin(), path.end()));
  int descriptor = _wopen(wide.c_str(), _O_RDONLY | _O_BINARY | _O_NOINHERIT);
#else
  int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
#endif
  if (descriptor < 0)
    cannotRead(errno);
  return descriptor;
}

} // namespace

InputFile::InputFile(const std::string &path)
    : descriptor_(openForReading(path), true), opened_(stamp()), size_(opened_.size) {}

InputFile::InputFile(int descriptor, uint64_t offset, uint64_t size)
    : descriptor_(descriptor, false), opened_(stamp()), offset_(offset), size_(size) {
  if (!fitsWithin(offset, size, opened_.size))
    raise(PUMICE_ERROR_FILE, "the file has ", opened_.size, " bytes, so it does not hold ", size,
          " at offset ", offset);
}

InputFile::Descriptor::~Descriptor() {
  if (owned)
    close(number);
}

void InputFile::read(uint64_t offset, MutableBytes bytes) const {
  constexpr size_t kLongestRead = size_t{1} << 30;
  for (size_t done = 0; done < bytes.size();) {
    size_t count = readSome(offset_ + offset + done,
                            bytes.subspan(done, std::min(kLongestRead, bytes.size() - done)));
    if (count == 0)
      fileChanged();
    done += count;
  }
}

void InputFile::requireUnchanged() const {
  if (stamp() != opened_)
    fileChanged();
}

#ifdef _WIN32

InputFile::Stamp InputFile::stamp() const {
  BY_HANDLE_FILE_INFORMATION info{};
  if (!GetFileInformationByHandle(reinterpret_cast<HANDLE>(_get_osfhandle(descriptor_.number)),
                                  &info))
    cannotRead(static_cast<int>(GetLastError()), std::system_category());
  return {(uint64_t{info.nFileSizeHigh} << 32) | info.nFileSizeLow,
          (int64_t{info.ftLastWriteTime.dwHighDateTime} << 32) |
              info.ftLastWriteTime.dwLowDateTime};
}

size_t InputFile::readSome(uint64_t position, MutableBytes bytes) const {
  OVERLAPPED place{};
  place.Offset = static_cast<DWORD>(position);
  place.OffsetHigh = static_cast<DWORD>(position >> 32);
  DWORD count = 0;
  if (!ReadFile(reinterpret_cast<HANDLE>(_get_osfhandle(descriptor_.number)), bytes.data(),
                static_cast<DWORD>(bytes.size()), &count, &place) &&
      GetLastError() != ERROR_HANDLE_EOF)
    cannotRead(static_cast<int>(GetLastError()), std::system_category());
  return count;
}

uint32_t forkCount() { return 0; }

void *findSystemFunction(const char *library, const char *name) {
  HMODULE opened = LoadLibraryExA(library, nullptr, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
  return opened ? reinterpret_cast<void *>(GetProcAddress(opened, name)) : nullptr;
}

#else

InputFile::Stamp InputFile::stamp() const {
  struct stat status{};
  if (fstat(descriptor_.number, &status) != 0)
    cannotRead(errno);
  if (!S_ISREG(status.st_mode))
    cannotRead(S_ISDIR(status.st_mode) ? EISDIR : ESPIPE);
#ifdef __APPLE__
  timespec modified = status.st_mtimespec;
#else
  timespec modified = status.st_mtim;
#endif
  // Wrapping is harmless, as only equality matters.
  uint64_t nanoseconds = (static_cast<uint64_t>(modified.tv_sec) * 1'000'000'000) +
                         static_cast<uint64_t>(modified.tv_nsec);
  return {static_cast<uint64_t>(status.st_size), static_cast<int64_t>(nanoseconds)};
}

size_t InputFile::readSome(uint64_t position, MutableBytes bytes) const {
  while (true) {
    ssize_t count =
        pread(descriptor_.number, bytes.data(), bytes.size(), static_cast<off_t>(position));
    if (count >= 0)
      return static_cast<size_t>(count);
    if (errno != EINTR)
      cannotRead(errno);
  }
}

uint32_t forkCount() {
  static std::atomic<uint32_t> count = 0;
  [[maybe_unused]] static const int kRegistered = pthread_atfork(nullptr, nullptr, [] { ++count; });
  return count;
}

void *findSystemFunction(const char *library, const char *name) {
  void *opened = dlopen(library, RTLD_NOW | RTLD_LOCAL);
  return opened ? dlsym(opened, name) : nullptr;
}

#endif

void *findVulkanLoader() {
#if defined(_WIN32)
  const auto libraries = {"vulkan-1.dll"};
#elif defined(__APPLE__)
  const auto libraries = {"libvulkan.1.dylib", "libMoltenVK.dylib"};
#else
  const auto libraries = {"libvulkan.so.1", "libvulkan.so"};
#endif
  for (const char *library : libraries)
    if (void *function = findSystemFunction(library, "vkGetInstanceProcAddr"))
      return function;
  return nullptr;
}

} // namespace pumice::engine
