#include "gpu/PipelineCache.h"

#include "support/Failure.h"
#include "support/Platform.h"

#include <filesystem>
#include <fstream>
#include <random>

namespace pumice::engine {
namespace {

uint64_t cacheChecksum(const Device &device, Bytes data) {
  const VkPhysicalDeviceProperties &driver = device.physical().properties();
  return checksum({bytesOf(driver.vendorID), bytesOf(driver.deviceID),
                   bytesOf(driver.driverVersion), bytesOf(driver.pipelineCacheUUID), data});
}

std::filesystem::path fromUtf8(const std::string &path) {
  return std::u8string(path.begin(), path.end());
}

} // namespace

PipelineCache::PipelineCache(const Device &device, std::string path)
    : device_(device), path_(std::move(path)) {
  std::optional<MappedFile> file;
  try {
    file.emplace(path_);
  } catch (const runtime::Error &) { // The first load has no file.
  }
  Bytes stored = file ? file->bytes() : Bytes();
  Bytes data;
  if (stored.size() > sizeof(uint64_t) &&
      readAs<uint64_t>(stored) == cacheChecksum(device, stored.subspan(sizeof(uint64_t)))) {
    loadedChecksum_ = readAs<uint64_t>(stored);
    data = stored.subspan(sizeof(uint64_t));
  }
  cache_ = device.create(device.vk().CreatePipelineCache, device.vk().DestroyPipelineCache,
                         {.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
                          .initialDataSize = data.size(),
                          .pInitialData = data.data()},
                         "create a pipeline cache");
}

void PipelineCache::save() const {
  size_t size = 0;
  if (device_.vk().GetPipelineCacheData(device_.handle(), handle(), &size, nullptr) != VK_SUCCESS)
    return;
  std::string data(size, '\0');
  if (device_.vk().GetPipelineCacheData(device_.handle(), handle(), &size, data.data()) !=
      VK_SUCCESS)
    return;
  data.resize(size);
  uint64_t sum = cacheChecksum(device_, std::as_bytes(std::span(data)));
  std::error_code error;
  auto type = std::filesystem::status(fromUtf8(path_), error).type();
  bool replaceable =
      type == std::filesystem::file_type::regular || type == std::filesystem::file_type::not_found;
  if (sum == loadedChecksum_ || !replaceable)
    return;

  std::filesystem::path temporary = fromUtf8(message(path_, ".", std::random_device()(), ".tmp"));
  std::ofstream file(temporary, std::ios::binary);
  file.write(reinterpret_cast<const char *>(&sum), sizeof sum) << data;
  file.close();
  if (file)
    std::filesystem::rename(temporary, fromUtf8(path_), error);
  std::filesystem::remove(temporary, error);
}

} // namespace pumice::engine
