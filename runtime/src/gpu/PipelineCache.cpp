#include "gpu/PipelineCache.h"

#include "support/Log.h"
#include "support/Platform.h"

#include <filesystem>
#include <fstream>
#include <random>

namespace pumice::engine {
namespace {

constexpr std::array<char, 8> kCacheMagic = {'P', 'U', 'M', 'C', 'A', 'C', 'H', 'E'};

struct CacheHeader {
  std::array<char, 8> magic;
  uint64_t checksum;
};

uint64_t cacheChecksum(const Device &device, Bytes data) {
  const VkPhysicalDeviceProperties &driver = device.physical().properties();
  return checksum({bytesOf(driver.vendorID), bytesOf(driver.deviceID),
                   bytesOf(driver.driverVersion), bytesOf(driver.pipelineCacheUUID), data});
}

std::filesystem::path fromUtf8(const std::string &path) {
  return std::u8string(path.begin(), path.end());
}

} // namespace

bool mayHoldPipelineCache(const std::string &path) {
  std::error_code error;
  auto type = std::filesystem::status(fromUtf8(path), error).type();
  if (type != std::filesystem::file_type::regular)
    return type == std::filesystem::file_type::not_found;
  // A loss of power can leave a new file empty, or full of zeros.
  std::array<char, 8> start{};
  std::ifstream file(fromUtf8(path), std::ios::binary);
  file.read(start.data(), start.size());
  return file.is_open() && (start == kCacheMagic || start == std::array<char, 8>{});
}

PipelineCache::PipelineCache(const Device &device, std::string path)
    : device_(device), path_(std::move(path)) {
  Block memory;
  Bytes stored;
  try {
    InputFile file(path_);
    MutableBytes bytes = memory.take(mayHoldPipelineCache(path_) ? file.size() : 0);
    file.read(0, bytes);
    stored = bytes;
  } catch (const runtime::Error &) { // The first load has no file.
  }
  Bytes data;
  if (stored.size() > sizeof(CacheHeader) &&
      readAs<CacheHeader>(stored).checksum ==
          cacheChecksum(device, stored.subspan(sizeof(CacheHeader)))) {
    loadedChecksum_ = readAs<CacheHeader>(stored).checksum;
    data = stored.subspan(sizeof(CacheHeader));
  } else if (!stored.empty()) {
    logMessage(PUMICE_LOG_INFO, "the pipeline cache ", path_, " is damaged or of another driver");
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
  CacheHeader header{kCacheMagic, cacheChecksum(device_, std::as_bytes(std::span(data)))};
  if (header.checksum == loadedChecksum_ || !mayHoldPipelineCache(path_))
    return;

  std::filesystem::path temporary = fromUtf8(message(path_, ".", std::random_device()(), ".tmp"));
  std::ofstream file(temporary, std::ios::binary);
  std::error_code error;
  if (auto old = std::filesystem::status(fromUtf8(path_), error); std::filesystem::exists(old))
    std::filesystem::permissions(temporary, old.permissions(), error);
  file.write(reinterpret_cast<const char *>(&header), sizeof header) << data;
  file.close();
  if (file)
    std::filesystem::rename(temporary, fromUtf8(path_), error);
  if (!file || error)
    logMessage(PUMICE_LOG_WARNING, "cannot write the pipeline cache ", path_);
  std::filesystem::remove(temporary, error);
}

} // namespace pumice::engine
