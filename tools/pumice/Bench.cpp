#include "BenchText.h"
#include "Call.h"
#include "Progress.h"
#include "RuntimeFlags.h"
#include "SampleInputs.h"

#include "api/Handles.h"
#include "pumice/Support/Error.h"
#include "pumice/Support/TimeTotals.h"

#include <nlohmann/json.hpp>

#include <chrono>
#include <cstdio>

namespace pumice::cli {
namespace {

using Json = nlohmann::ordered_json;

constexpr double kWarmUpMs = 250;
constexpr double kMeasureMs = 1000;
constexpr size_t kFewestCalls = 5;

class Stopwatch {
public:
  double ms() const {
    return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start_)
        .count();
  }

private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

double quantile(std::vector<double> samples, double fraction) {
  std::ranges::sort(samples);
  double position = fraction * static_cast<double>(samples.size() - 1);
  auto below = static_cast<size_t>(position);
  return std::lerp(samples[below], samples[std::min(below + 1, samples.size() - 1)],
                   position - static_cast<double>(below));
}

double median(std::vector<double> samples) { return quantile(std::move(samples), 0.5); }

/// From inputs in host memory to outputs in host memory.
double timeCall(const runtime::Program &program, runtime::Instance &instance, const Call &call) {
  Stopwatch stopwatch;
  call.run(instance);
  for (size_t index = 0; index < program.outputCount(); ++index)
    instance.output(index);
  return stopwatch.ms();
}

Json totalsAsJson(const std::vector<TimeTotal> &totals) {
  Json rows = Json::array();
  for (const auto &[name, microseconds, dispatches] : totals)
    rows.push_back({{"name", name}, {"microseconds", microseconds}, {"dispatches", dispatches}});
  return rows;
}

class Bench : public Command {
public:
  void declare(Parameters &parameters) override {
    flags_.declare(parameters);
    parameters.add(callPath_,
                   {.names = "CALL", .help = "Inputs, as for `run`. Without it they are made up"});
    parameters.add(iterations_,
                   {.names = "--iterations",
                    .help = "Calls to time after warming up; by default, a second's worth",
                    .value = "N"},
                   1, INT32_MAX);
    parameters.add(profile_, {.names = "--profile", .help = "Also time each dispatch on the GPU"});
    parameters.add(onDevice_, {.names = "--on-device", .help = "Leave the results on the device"});
    parameters.add(json_, {.names = "--json", .help = "Print JSON"});
  }

  int run() override {
    measure();
    if (json_)
      std::puts(result_.dump(2, ' ', false, Json::error_handler_t::replace).c_str());
    else
      printTimings(result_);
    return 0;
  }

private:
  void measure() {
    Progress progress("Timing " + flags_.path());
    Stopwatch loading;
    runtime::Program program = flags_.load();
    flags_.requireEntryPoint(program);
    std::optional<runtime::Instance> instance(std::in_place, program, flags_.instanceOptions());
    result_["load_ms"] = loading.ms();
    result_["device"] = program.device() ? program.device()->name : "CPU";
    result_["entry_point"] = flags_.entryPoint().value_or(program.entryPoints().front());
    result_["plan"] = program.chosenPlan().name;
    result_["plans_passed_over"] = Json::object();
    for (size_t index = 0; index < program.planCount() && program.plan(index).reason; ++index)
      result_["plans_passed_over"][program.plan(index).name] = program.plan(index).reason;
    for (size_t index = 0; onDevice_ && index < program.outputCount(); ++index)
      if (program.output(index).kind == PUMICE_TENSOR)
        instance->keepOutput(index);

    std::unique_ptr<Call> call = makeFirstCall(program, *instance);
    std::vector<double> whole;
    std::vector<double> host;
    double longest = 0;
    repeat(program, *instance, *call, [&](double ms) {
      whole.push_back(ms);
      host.push_back(ms - (instance->deviceSeconds() * 1e3));
      longest = std::max(longest, instance->longestSubmissionSeconds() * 1e3);
    });
    result_.update({{"iterations", whole.size()},
                    {"median_ms", median(whole)},
                    {"min_ms", quantile(whole, 0)},
                    {"p90_ms", quantile(whole, 0.9)},
                    {"host_ms", median(host)},
                    {"host_share", median(host) / median(whole)},
                    {"longest_submission_ms", longest},
                    {"uploaded_bytes", instance->traffic().uploaded_bytes},
                    {"downloaded_bytes", instance->traffic().downloaded_bytes}});
    pumice_memory shared = program.memory(), own = instance->memory();
    result_["device_bytes"] = shared.device_bytes + own.device_bytes;
    result_["host_bytes"] = shared.host_bytes + own.host_bytes;
    instance.reset();
    if (profile_)
      profile(program, *call);
  }

  std::unique_ptr<Call> makeFirstCall(const runtime::Program &program,
                                      runtime::Instance &instance) {
    auto attempt = [&](Arrays arrays, const std::string &origin) {
      result_["inputs"] = Json::object();
      for (const auto &[name, array] : arrays)
        result_["inputs"][name] = array.shape;
      auto call = std::make_unique<Call>(program, std::move(arrays), origin);
      result_["first_call_ms"] = timeCall(program, instance, *call);
      return call;
    };
    if (callPath_)
      return attempt(readArrays(*callPath_), *callPath_);
    // Integers of 1 suit divisors and masks, but are no index into an axis of size 1.
    const char *origin = "made-up inputs (give a CALL.npz instead)";
    try {
      return attempt(sampleInputs(flags_.path(), 1, flags_.entryPoint()), origin);
    } catch (const runtime::Error &) {
      instance.resetState();
      return attempt(sampleInputs(flags_.path(), 0, flags_.entryPoint()), origin);
    }
  }

  /// Warms up, then gives `record` the time of each call.
  void repeat(const runtime::Program &program, runtime::Instance &instance, const Call &call,
              const std::function<void(double)> &record) const {
    auto once = [&] {
      try {
        return timeCall(program, instance, call);
      } catch (const runtime::Error &error) {
        // The first call worked, so this is state that has filled up, such as a cache.
        if (error.status() != PUMICE_ERROR_EXECUTION)
          throw;
        instance.resetState();
        return timeCall(program, instance, call);
      }
    };
    for (Stopwatch warming; warming.ms() < kWarmUpMs;)
      once();
    Stopwatch measuring;
    for (size_t count = 0; iterations_ ? std::cmp_less(count, *iterations_)
                                       : count < kFewestCalls || measuring.ms() < kMeasureMs;
         ++count)
      record(once());
  }

  void profile(const runtime::Program &program, const Call &call) {
    pumice_instance_options options = flags_.instanceOptions();
    options.profile = 1;
    runtime::Instance instance(program, options);
    // State can change which dispatches run, so a row is a kernel at a position in the call.
    std::map<std::pair<size_t, const char *>, std::vector<double>> seconds;
    repeat(program, instance, call, [&](double) {
      for (size_t index = 0; index < instance.timingCount(); ++index)
        seconds[{index, instance.timing(index).kernel}].push_back(instance.timing(index).seconds);
    });

    Json rows = Json::array();
    TimeTotals totals;
    double total = 0;
    for (size_t index = 0; index < instance.timingCount(); ++index) {
      const pumice_dispatch_timing &timing = instance.timing(index);
      double time = median(seconds[{index, timing.kernel}]);
      auto rate = [&](uint64_t work) { return time > 0 ? static_cast<double>(work) / time : 0; };
      total += time;
      totals.add(timing.op, timing.module_path, time * 1e6);
      rows.push_back(
          {{"kernel", timing.kernel},
           {"nodes", std::vector<std::string>(timing.nodes, timing.nodes + timing.node_count)},
           {"op", timing.op},
           {"module", timing.module_path},
           {"microseconds", time * 1e6},
           {"flops", timing.flops},
           {"bytes", timing.bytes},
           {"flops_per_second", rate(timing.flops)},
           {"bytes_per_second", rate(timing.bytes)}});
    }
    result_["dispatch_ms"] = total * 1e3;
    result_["profile"] = rows;
    result_["operators"] = totalsAsJson(totals.byOperator());
    result_["modules"] = totalsAsJson(totals.byModule());
    result_["checksum"] = toString(program.get()->shared->file.header().checksum);
  }

  RuntimeFlags flags_;
  std::optional<std::string> callPath_;
  std::optional<int64_t> iterations_;
  bool profile_ = false;
  bool onDevice_ = false;
  bool json_ = false;
  Json result_ = Json::object();
};

const Registration<Bench> kBench({
    .name = "bench",
    .summary = "Time whole calls of a program",
    .examples = "pumice bench model.pumice\n"
                "pumice bench model.pumice call.npz --profile --json > profile.json",
});

} // namespace
} // namespace pumice::cli
