#include "gpu/Commands.h"

namespace pumice::engine {

void recordBarrier(const Device &device, VkCommandBuffer commands, Scope before, Scope after) {
  VkMemoryBarrier barrier{.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                          .srcAccessMask = before.access,
                          .dstAccessMask = after.access};
  device.vk().CmdPipelineBarrier(commands, before.stages, after.stages, 0, 1, &barrier, 0, nullptr,
                                 0, nullptr);
}

CommandPool::CommandPool(const Device &device)
    : device_(device),
      pool_(device.create(device.vk().CreateCommandPool, device.vk().DestroyCommandPool,
                          {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                           .queueFamilyIndex = device.queueFamily()},
                          "create a command pool")) {}

VkCommandBuffer CommandPool::allocate() {
  VkCommandBufferAllocateInfo info{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                   .commandPool = pool_.get(),
                                   .level = VK_COMMAND_BUFFER_LEVEL_PRIMARY,
                                   .commandBufferCount = 1};
  VkCommandBuffer commands = VK_NULL_HANDLE;
  checkVulkan(device_.vk().AllocateCommandBuffers(device_.handle(), &info, &commands),
              "allocate a command buffer");
  return commands;
}

void CommandPool::begin(VkCommandBuffer commands) const {
  VkCommandBufferBeginInfo info{VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
  checkVulkan(device_.vk().BeginCommandBuffer(commands, &info), "record commands");
}

void CommandPool::end(VkCommandBuffer commands) const {
  checkVulkan(device_.vk().EndCommandBuffer(commands), "record commands");
}

void CommandPool::reset() {
  checkVulkan(device_.vk().ResetCommandPool(device_.handle(), pool_.get(), 0), "reset commands");
}

Submitter::Submitter(const Device &device) : device_(device) {
  for (Owned<VkFence> &fence : fences_)
    fence = device.create(device.vk().CreateFence, device.vk().DestroyFence,
                          {VK_STRUCTURE_TYPE_FENCE_CREATE_INFO}, "create a fence");
}

double Submitter::run(VkCommandBuffer commands, Cancellation *cancellation) {
  auto start = std::chrono::steady_clock::now();
  std::array both = {std::exchange(ahead_, VK_NULL_HANDLE), commands};
  device_.submit(std::span(both).last(both[0] ? 2 : 1), fences_[0].get());
  pendingSince_ = start;
  VkFence next = fences_[1].get();
  if (device_.vk().ResetFences(device_.handle(), 1, &next) != VK_SUCCESS)
    giveUp();
  settle(cancellation);
  auto taken = std::chrono::steady_clock::now() - start;
  busy_ += taken;
  return std::chrono::duration<double>(taken).count();
}

void Submitter::settle(Cancellation *cancellation) {
  if (!pendingSince_)
    return;
  // A wait may succeed on a lost device.
  if (wait(cancellation) != VK_SUCCESS || device_.isLost())
    giveUp();
  pendingSince_.reset();
  std::swap(fences_[0], fences_[1]);
}

void Submitter::giveUp() {
  pendingSince_.reset();
  device_.abandon();
  raiseVulkan(VK_ERROR_DEVICE_LOST, "finish its work");
}

VkResult Submitter::wait(Cancellation *cancellation) const {
  // Waking a sleeping thread is a large part of a short call. Other kinds of device share their
  // power or their cores with the host, which spinning would take from them.
  constexpr std::chrono::milliseconds kSpinTime(5);
  constexpr uint64_t kSlice = std::chrono::nanoseconds(Cancellation::kInterval).count();
  VkFence fence = fences_[0].get();
  VkResult result = VK_NOT_READY;
  if (device_.physical().info().type == PUMICE_DEVICE_DISCRETE)
    while (result == VK_NOT_READY && std::chrono::steady_clock::now() - kSpinTime < pendingSince_)
      result = device_.vk().GetFenceStatus(device_.handle(), fence);
  if (result != VK_NOT_READY)
    return result;
  auto waitFor = [&](uint64_t time) {
    return device_.vk().WaitForFences(device_.handle(), 1, &fence, VK_TRUE, time);
  };
  if (cancellation == nullptr)
    return waitFor(UINT64_MAX);
  for (result = waitFor(kSlice); result == VK_TIMEOUT; result = waitFor(kSlice))
    cancellation->check();
  return result;
}

} // namespace pumice::engine
