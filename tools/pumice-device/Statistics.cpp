#include "Command.h"

#include "engine/PlanChoice.h"
#include "gpu/Pipelines.h"
#include "program/ProgramFile.h"
#include "pumice/Support/Error.h"

#include <nlohmann/json.hpp>

#include <cstdio>

namespace pumice::cli {
namespace {

using Statistic = VkPipelineExecutableStatisticKHR;

nlohmann::ordered_json valueOf(const Statistic &statistic) {
  switch (statistic.format) {
  case VK_PIPELINE_EXECUTABLE_STATISTIC_FORMAT_BOOL32_KHR:
    return statistic.value.b32 != VK_FALSE;
  case VK_PIPELINE_EXECUTABLE_STATISTIC_FORMAT_INT64_KHR:
    return statistic.value.i64;
  case VK_PIPELINE_EXECUTABLE_STATISTIC_FORMAT_UINT64_KHR:
    return statistic.value.u64;
  default:
    return statistic.value.f64;
  }
}

/// A line for each executable that the driver makes of the kernel, which is usually one.
void printStatistics(const engine::Device &device, const fb::Kernel &kernel) {
  const engine::DeviceFunctions &vk = device.vk();
  engine::Layout layout(device, kernel);
  engine::PipelineSource source = engine::PipelineSource::of(kernel);
  source.flags = VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR;
  engine::Owned<VkPipeline> pipeline = engine::compilePipeline(device, source, layout);
  VkPipelineInfoKHR whole{VK_STRUCTURE_TYPE_PIPELINE_INFO_KHR, nullptr, pipeline.get()};
  uint32_t executables = 0;
  engine::checkVulkan(
      vk.GetPipelineExecutablePropertiesKHR(device.handle(), &whole, &executables, nullptr),
      "describe a pipeline");
  for (uint32_t index = 0; index < executables; ++index) {
    VkPipelineExecutableInfoKHR part{VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_INFO_KHR, nullptr,
                                     pipeline.get(), index};
    nlohmann::ordered_json line = {{"kernel", engine::text(kernel.name())},
                                   {"statistics", nlohmann::ordered_json::object()}};
    for (const Statistic &statistic : engine::enumerate(
             Statistic{VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_STATISTIC_KHR},
             [&](uint32_t *count, Statistic *items) {
               return vk.GetPipelineExecutableStatisticsKHR(device.handle(), &part, count, items);
             }))
      line["statistics"][statistic.name] = valueOf(statistic);
    std::puts(line.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace).c_str());
  }
}

class Statistics : public Command {
public:
  void declare(Parameters &parameters) override {
    parameters.add(path_,
                   {.names = "PROGRAM", .help = "A file from `pumice lower`", .required = true});
    parameters.add(plan_,
                   {"--plan",
                    "The plan to build. By default, the first whose requirements the device meets",
                    "NAME"});
    parameters.add(device_, {"--device", "The device's index or part of its name", "INDEX|NAME"});
  }

  int run() override {
    engine::ProgramFile file(path_);
    engine::Device device(device_, {}, /*reportsStatistics=*/true);
    if (!device.hasEnabled(engine::kPipelineStatistics))
      fail(ErrorKind::BadInput, "the driver of ", device.physical().info().name,
           " lacks VK_KHR_pipeline_executable_properties, so it gives no statistics");
    for (const fb::EntryPoint *entryPoint : *file.program().entry_points()) {
      // Nothing runs, so that a compiler can be asked without its hardware.
      engine::PlanChoice choice(file.program(), *entryPoint, &device, plan_, /*testsDevice=*/false);
      for (const fb::Kernel *kernel : engine::list(choice.plan().kernels()))
        printStatistics(device, *kernel);
    }
    return 0;
  }

private:
  std::string path_;
  std::string plan_;
  std::string device_;
};

const Registration<Statistics> kStatistics({
    .name = "statistics",
    .summary = "Print what the driver's compiler says of each kernel",
    .examples = "pumice statistics model.pumice",
});

} // namespace
} // namespace pumice::cli
