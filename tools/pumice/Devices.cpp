#include "Command.h"
#include "NativeTarget.h"

#include "pumice/Support/Text.h"

#include <array>
#include <cstdio>

namespace pumice::cli {
namespace {

std::string describeDevice(const pumice_device_info &device) {
  constexpr std::array kTypes = {"other", "integrated GPU", "discrete GPU", "virtual GPU",
                                 "software"};
  std::string text =
      concat("   type:     ", kTypes[device.type], ", ", device.memory_size >> 20, " MiB");
  if (device.compute_units != 0)
    text += concat(", ", device.compute_units, " compute units");
  if (device.subgroup_size != 0)
    text += concat(", subgroups of ", device.subgroup_size);
  text += concat("\n   driver:   ", device.driver, ", Vulkan ", (device.api_version >> 22) & 0x7F,
                 ".", (device.api_version >> 12) & 0x3FF, "\n");
  if (device.feature_count != 0)
    text += concat("   features: ", join(std::span(device.features, device.feature_count)), "\n");
  std::vector<std::string> shapes;
  for (auto [m, n, k] : std::span(device.matrix_shapes, device.matrix_shape_count))
    shapes.push_back(concat(m, "x", n, "x", k));
  return shapes.empty() ? text : concat(text, "   matrices: ", join(shapes), "\n");
}

class Devices : public Command {
public:
  void declare(Parameters &parameters) override {
    parameters.add(json_, {.names = "--json", .help = "Print one device as a file for --target"});
    parameters.add(device_, {.names = "--device",
                             .help = "This device, instead of all or, with --json, the default one",
                             .value = "INDEX|NAME"});
  }

  int run() override {
    if (json_) {
      std::fputs(toJson(nativeTarget(device_)).c_str(), stdout);
      return 0;
    }
    runtime::Devices devices;
    size_t chosen = devices.select(device_);
    for (size_t index = 0; index < devices.size(); ++index)
      if (device_.empty() || index == chosen)
        std::printf("%zu: %s%s\n%s", index, devices[index].name,
                    index == devices.select() ? " (default)" : "",
                    describeDevice(devices[index]).c_str());
    return 0;
  }

private:
  bool json_ = false;
  std::string device_;
};

const Registration<Devices> kDevices({
    .name = "devices",
    .summary = "List this machine's Vulkan devices",
    .examples = "pumice devices\n"
                "pumice devices --json --device 0 > my-gpu.json",
});

} // namespace
} // namespace pumice::cli
