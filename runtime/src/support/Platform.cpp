#include "support/Platform.h"

#include "support/Failure.h"

#include <filesystem>
#include <system_error>

#ifdef _WIN32
#include <windows.h>
#else
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#endif

namespace pumice::engine {

#ifdef _WIN32

MappedFile::MappedFile(const std::string &path) {
  std::filesystem::path wide(std::u8string(path.begin(), path.end()));
  HANDLE file = CreateFileW(wide.c_str(), GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_DELETE,
                            nullptr, OPEN_EXISTING, FILE_ATTRIBUTE_NORMAL, nullptr);
  LARGE_INTEGER size{};
  bool opened = file != INVALID_HANDLE_VALUE && GetFileSizeEx(file, &size);
  HANDLE mapping = nullptr;
  if (opened && size.QuadPart > 0) {
    mapping = CreateFileMappingW(file, nullptr, PAGE_READONLY, 0, 0, nullptr);
    address_ = mapping ? MapViewOfFile(mapping, FILE_MAP_READ, 0, 0, 0) : nullptr;
    opened = address_ != nullptr;
  }
  int error = static_cast<int>(GetLastError());
  if (mapping)
    CloseHandle(mapping);
  if (file != INVALID_HANDLE_VALUE)
    CloseHandle(file);
  if (!opened)
    raise(PUMICE_ERROR_FILE, "cannot read the file: ", std::system_category().message(error));
  size_ = static_cast<size_t>(size.QuadPart);
}

MappedFile::~MappedFile() {
  if (address_)
    UnmapViewOfFile(address_);
}

void *findVulkanLoader() {
  HMODULE library = LoadLibraryExW(L"vulkan-1.dll", nullptr, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
  return library ? reinterpret_cast<void *>(GetProcAddress(library, "vkGetInstanceProcAddr"))
                 : nullptr;
}

#else

MappedFile::MappedFile(const std::string &path) {
  int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  struct stat status{};
  int error = 0;
  if (file < 0 || fstat(file, &status) != 0) {
    error = errno;
  } else if (!S_ISREG(status.st_mode)) {
    error = S_ISDIR(status.st_mode) ? EISDIR : ESPIPE;
  } else if (status.st_size > 0) {
    size_ = static_cast<size_t>(status.st_size);
    address_ = mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, file, 0);
    error = address_ == MAP_FAILED ? errno : 0;
  }
  if (file >= 0)
    close(file);
  if (error != 0)
    raise(PUMICE_ERROR_FILE, "cannot read the file: ", std::generic_category().message(error));
}

MappedFile::~MappedFile() {
  if (address_)
    munmap(address_, size_);
}

void *findVulkanLoader() {
#ifdef __APPLE__
  const auto names = {"libvulkan.1.dylib", "libMoltenVK.dylib"};
#else
  const auto names = {"libvulkan.so.1", "libvulkan.so"};
#endif
  for (const char *name : names)
    if (void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL))
      return dlsym(library, "vkGetInstanceProcAddr");
  return nullptr;
}

#endif

} // namespace pumice::engine
