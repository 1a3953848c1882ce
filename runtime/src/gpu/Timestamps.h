#pragma once

#include "gpu/Device.h"

namespace pumice::engine {

/// Times numbered stretches of commands on a device that `hasTimestamps`.
class Timestamps {
public:
  Timestamps(const Device &device, size_t count)
      : device_(device),
        pool_(device.create(device.vk().CreateQueryPool, device.vk().DestroyQueryPool,
                            {.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                             .queryType = VK_QUERY_TYPE_TIMESTAMP,
                             .queryCount = startOf(count)},
                            "create a query pool")) {}

  void recordReset(VkCommandBuffer commands, size_t begin, size_t end) const {
    device_.vk().CmdResetQueryPool(commands, pool_.get(), startOf(begin), startOf(end - begin));
  }
  void recordStart(VkCommandBuffer commands, size_t stretch) const {
    record(commands, startOf(stretch));
  }
  void recordEnd(VkCommandBuffer commands, size_t stretch) const {
    record(commands, startOf(stretch) + 1);
  }

  /// Once the commands have run.
  double readSeconds(size_t stretch) const {
    std::array<uint64_t, 2> ticks{};
    device_.check(
        device_.vk().GetQueryPoolResults(device_.handle(), pool_.get(), startOf(stretch),
                                         ticks.size(), sizeof ticks, ticks.data(), sizeof(uint64_t),
                                         VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT),
        "read timestamps");
    uint64_t mask = UINT64_MAX >> (64 - device_.timestampBits());
    return static_cast<double>((ticks[1] - ticks[0]) & mask) * device_.limits().timestampPeriod *
           1e-9;
  }

private:
  static uint32_t startOf(size_t stretch) { return static_cast<uint32_t>(2 * stretch); }
  void record(VkCommandBuffer commands, uint32_t query) const {
    device_.vk().CmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, pool_.get(),
                                   query);
  }

  const Device &device_;
  Owned<VkQueryPool> pool_;
};

} // namespace pumice::engine
