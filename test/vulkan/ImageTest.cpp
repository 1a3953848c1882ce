#include "Interposer.h"
#include "Models.h"

#include "gpu/Allocator.h"
#include "gpu/Copier.h"

#include <catch2/generators/catch_generators.hpp>

using namespace pumice;
using namespace pumice::test;

namespace {

struct Camera {
  Interposer loader;
  engine::Device device{"", loader.context};
  pumice_vulkan_context context = loader.context;

  Camera() {
    context.instance = device.instance();
    context.physical_device = device.physical().handle();
    context.device = device.handle();
    context.queue_family = device.queueFamily();
    device.vk().GetDeviceQueue(context.device, context.queue_family, 0, &context.queue);
  }

  template <class Record> void submit(const Record &record) const {
    engine::CommandPool pool(device);
    VkCommandBuffer commands = pool.allocate();
    pool.begin(commands);
    record(commands);
    engine::recordBarrier(device, commands, engine::kCopies, engine::kHostReads);
    pool.end(commands);
    engine::Submitter(device).run(commands);
  }
};

/// An image of four bytes a texel, which is undefined until it is filled or written.
class Frame {
public:
  Frame(const Camera &camera, uint32_t width, uint32_t height,
        VkFormat format = VK_FORMAT_R8G8B8A8_UNORM)
      : camera_(camera),
        bytes_(std::make_shared<engine::Buffer>(camera.device, size_t{4} * width * height,
                                                engine::Placement::Readback)),
        image_{sizeof image_, VK_NULL_HANDLE, format, VK_IMAGE_LAYOUT_SHADER_READ_ONLY_OPTIMAL,
               width,         height} {
    VkImageCreateInfo info{.sType = VK_STRUCTURE_TYPE_IMAGE_CREATE_INFO,
                           .imageType = VK_IMAGE_TYPE_2D,
                           .format = format,
                           .extent = {width, height, 1},
                           .mipLevels = 1,
                           .arrayLayers = 1,
                           .samples = VK_SAMPLE_COUNT_1_BIT,
                           .usage = VK_IMAGE_USAGE_SAMPLED_BIT | VK_IMAGE_USAGE_TRANSFER_SRC_BIT |
                                    VK_IMAGE_USAGE_TRANSFER_DST_BIT};
    VmaAllocationCreateInfo anywhere{};
    REQUIRE(vmaCreateImage(camera.device.allocator(), &info, &anywhere, &image_.image, &memory_,
                           nullptr) == VK_SUCCESS);
  }
  Frame(const Frame &) = delete;
  Frame &operator=(const Frame &) = delete;
  ~Frame() { vmaDestroyImage(camera_.device.allocator(), image_.image, memory_); }

  const pumice_vulkan_image *get() const { return &image_; }

  std::vector<uint8_t> fill() const {
    std::vector<uint8_t> texels = randomBytes(size());
    std::memcpy(bytes_->mapped().data(), texels.data(), size());
    bytes_->flush(0, size());
    camera_.submit([&](VkCommandBuffer commands) { picture().recordWrite(commands, *bytes_); });
    return texels;
  }

  std::vector<uint8_t> texels() const {
    camera_.submit([&](VkCommandBuffer commands) { picture().recordRead(commands, bytes_); });
    bytes_->invalidate(0, size());
    return elementsOf<uint8_t>({.data = bytes_->mapped().data(), .size = size()});
  }

private:
  size_t size() const { return size_t{4} * image_.width * image_.height; }
  engine::Picture picture() const {
    return {camera_.device, image_.image, image_.layout, {image_.width, image_.height}, {1, 4}};
  }

  const Camera &camera_;
  std::shared_ptr<const engine::Buffer> bytes_;
  pumice_vulkan_image image_;
  VmaAllocation memory_ = VK_NULL_HANDLE;
};

size_t commandCount = 0;

void countCommands() {
  REPLACE(CmdCopyBuffer, [](VkCommandBuffer commands, VkBuffer from, VkBuffer to, uint32_t count,
                            const VkBufferCopy *regions) {
    commandCount += count;
    ORIGINAL(CmdCopyBuffer)(commands, from, to, count, regions);
  });
  REPLACE(CmdDispatch, [](VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z) {
    ++commandCount;
    ORIGINAL(CmdDispatch)(commands, x, y, z);
  });
}

} // namespace

TEST_CASE("images pass through a model as NHWC bytes", "[images]") {
  Camera camera;
  runtime::Program program(lowered("invert", GENERATE("", "--target android", "--cpu-only")),
                           {.vulkan = &camera.context});
  runtime::Instance instance(program, {.poison = 1});
  for (auto [width, height] : {std::pair(5U, 3U), {1U, 1U}, {131U, 67U}}) {
    Frame frame(camera, width, height), result(camera, width, height, VK_FORMAT_B8G8R8A8_SRGB);
    std::vector<uint8_t> rgb = invertedRgb(frame.fill()), bgra;
    for (size_t at = 0; at < rgb.size(); at += 3)
      bgra.insert(bgra.end(), {rgb[at + 2], rgb[at + 1], rgb[at], 255});

    runtime::check(
        pumice_instance_set_input_image(instance.get(), 0, frame.get(), PUMICE_CHANNELS_LAST));
    runtime::check(
        pumice_instance_set_output_image(instance.get(), 0, result.get(), PUMICE_CHANNELS_LAST));
    instance.run();
    CHECK(instance.output(0).data == nullptr);
    CHECK((result.texels() == bgra));

    runtime::check(
        pumice_instance_set_output_image(instance.get(), 0, nullptr, PUMICE_CHANNELS_LAST));
    instance.run();
    CHECK((elementsOf<uint8_t>(instance.output(0)) == rgb));
  }
}

TEST_CASE("an image of bytes stands for NCHW floats from 0 to 1", "[images]") {
  Camera camera;
  runtime::Program program(lowered("dim"), {.vulkan = &camera.context});
  runtime::Instance instance(program, {.poison = 1});
  constexpr size_t kTexels = size_t{13} * 7;
  Frame frame(camera, 13, 7, VK_FORMAT_B8G8R8A8_UNORM);
  std::vector<uint8_t> bgra = frame.fill();
  runtime::check(
      pumice_instance_set_input_image(instance.get(), 0, frame.get(), PUMICE_CHANNELS_FIRST));
  instance.run();
  std::vector<float> planes = elementsOf<float>(instance.output(0));
  REQUIRE(planes.size() == 3 * kTexels);
  for (size_t at = 0; at < planes.size(); ++at)
    REQUIRE(std::abs(planes[at] - (bgra[(at % kTexels * 4) + 2 - (at / kTexels)] / 255.0 / 4)) <
            1e-6);

  runtime::check(
      pumice_instance_set_output_image(instance.get(), 0, frame.get(), PUMICE_CHANNELS_FIRST));
  instance.run();
  std::vector<uint8_t> dimmed = frame.texels();
  for (size_t at = 0; at < dimmed.size(); ++at)
    REQUIRE(std::abs(dimmed[at] - (at % 4 == 3 ? 255 : bgra[at] / 4.0)) <= 0.5);
}

TEST_CASE("a frame takes as many commands at 1080p as at 8x8", "[images]") {
  Camera camera;
  countCommands();
  runtime::Program program(lowered("invert"), {.vulkan = &camera.context});
  runtime::Instance instance(program);
  bool inBuffers = GENERATE(false, true);
  auto commandsAt = [&](uint32_t width, uint32_t height) {
    Frame frame(camera, width, height);
    std::vector<uint8_t> texels = frame.fill(), wanted = invertedRgb(texels);
    // At an odd offset, which no binding could have.
    engine::Buffer buffer(camera.device, wanted.size() + 1, engine::Placement::Readback);
    const std::array<int64_t, 4> shape = {1, height, width, 3};
    if (inBuffers) {
      std::ranges::transform(wanted, buffer.mapped().begin() + 1,
                             [](uint8_t byte) { return ~std::byte{byte}; });
      buffer.flush(0, buffer.size());
    }
    runtime::check(inBuffers ? pumice_instance_set_input_buffer(instance.get(), 0, PUMICE_UINT8, 4,
                                                                shape.data(), buffer.handle(), 1)
                             : pumice_instance_set_input_image(instance.get(), 0, frame.get(),
                                                               PUMICE_CHANNELS_LAST));
    runtime::check(
        pumice_instance_set_output_buffer(instance.get(), 0, buffer.handle(), 1, wanted.size()));
    commandCount = 0;
    instance.run();
    buffer.invalidate(0, buffer.size());
    CHECK(std::memcmp(&buffer.mapped()[1], wanted.data(), wanted.size()) == 0);
    CHECK(instance.traffic().uploaded_bytes + instance.traffic().downloaded_bytes == 0);
    return commandCount;
  };
  size_t few = commandsAt(8, 8);
  CHECK(few > 0);
  CHECK(commandsAt(1920, 1080) == few);
}

TEST_CASE("an image that does not suit its tensor is refused", "[images]") {
  Camera camera;
  runtime::Program program(lowered("dim"), {.vulkan = &camera.context});
  runtime::Instance instance(program);
  Frame frame(camera, 8, 8), wide(camera, 65, 8),
      packed(camera, 8, 8, VK_FORMAT_A2B10G10R10_UNORM_PACK32);
  frame.fill();
  auto input = [&](const Frame &given, pumice_channel_order order = PUMICE_CHANNELS_FIRST) {
    runtime::check(pumice_instance_set_input_image(instance.get(), 0, given.get(), order));
  };
  checkFails(PUMICE_ERROR_INPUT, "at most 64", [&] { input(wide); });
  checkFails(PUMICE_ERROR_INPUT, "takes only 3", [&] { input(frame, PUMICE_CHANNELS_LAST); });
  input(frame);
  checkFails(PUMICE_ERROR_USAGE, "VkFormat", [&] { input(packed); });
  checkFails(PUMICE_ERROR_INPUT, "is missing", [&] { instance.run(); });
  input(frame);
  runtime::check(
      pumice_instance_set_output_image(instance.get(), 0, wide.get(), PUMICE_CHANNELS_FIRST));
  checkFails(PUMICE_ERROR_USAGE, "its image holds [1, 3, 8, 65]", [&] { instance.run(); });
}
