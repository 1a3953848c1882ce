#include "BenchText.h"

#include "pumice/Support/Text.h"

#include <algorithm>
#include <cstdio>
#include <functional>
#include <nlohmann/json.hpp>
#include <span>

namespace pumice::cli {
namespace {

using Json = nlohmann::ordered_json;

constexpr size_t kMostRowsShown = 20;

/// Prints the slowest rows, each with its time and share and then what `rest` prints.
void printSlowest(Json rows, double total, const std::function<void(const Json &)> &rest) {
  auto timeOf = [](const Json &row) { return row["microseconds"].get<double>(); };
  auto &sorted = rows.get_ref<Json::array_t &>();
  std::ranges::stable_sort(sorted, std::greater(), timeOf);
  for (const Json &row : std::span(sorted).first(std::min(kMostRowsShown, sorted.size()))) {
    std::printf("%10.1f %5.1f%% ", timeOf(row), total > 0 ? timeOf(row) / total * 100 : 0);
    rest(row);
  }
  if (sorted.size() > kMostRowsShown)
    std::printf("%17s and %zu more, which --json lists\n", "", sorted.size() - kMostRowsShown);
}

void printProfile(const Json &result) {
  double total = result["dispatch_ms"].get<double>() * 1e3;
  std::printf("\nEach dispatch alone, by GPU timestamps:\n%10s %6s %9s %8s  %s\n", "us", "share",
              "GFLOP/s", "GB/s", "kernel (nodes)");
  printSlowest(result["profile"], total, [](const Json &row) {
    std::printf("%9.1f %8.1f  %s (%s)\n", row["flops_per_second"].get<double>() * 1e-9,
                row["bytes_per_second"].get<double>() * 1e-9,
                row["kernel"].get<std::string>().c_str(),
                join(row["nodes"].get<std::vector<std::string>>()).c_str());
  });
  std::printf("%10.1f in %zu dispatches\n", total, result["profile"].size());
  for (auto [key, title] : {std::pair("operators", "By operator"),
                            std::pair("modules", "By module, with those within it")}) {
    std::printf("\n%s:\n%10s %6s %10s\n", title, "us", "share", "dispatches");
    printSlowest(result[key], total, [](const Json &row) {
      std::printf("%10zu  %s\n", row["dispatches"].get<size_t>(),
                  row["name"].get<std::string>().c_str());
    });
  }
}

} // namespace

void printTimings(const Json &result) {
  auto number = [&](const char *key) { return result[key].get<double>(); };
  std::vector<std::string> inputs;
  for (const auto &[name, shape] : result["inputs"].items())
    inputs.push_back(concat(name, "[", join(shape.get<std::vector<int64_t>>()), "]"));
  std::printf("device  %s\nplan    %s\n", result["device"].get<std::string>().c_str(),
              result["plan"].get<std::string>().c_str());
  for (const auto &[name, reason] : result["plans_passed_over"].items())
    std::printf("        not %s: %s\n", name.c_str(), reason.get<std::string>().c_str());
  std::printf("inputs  %s\n", join(inputs).c_str());
  std::printf("load    %.1f ms, then %.3f ms for the first call\n", number("load_ms"),
              number("first_call_ms"));
  std::printf("median  %.3f ms over %.0f calls (fastest %.3f, 90th percentile %.3f)\n",
              number("median_ms"), number("iterations"), number("min_ms"), number("p90_ms"));
  std::printf("host    %.3f ms, %.1f%% of the call\n", number("host_ms"),
              number("host_share") * 100);
  std::printf("memory  %.1f MiB on the device, %.1f MiB on the host\n",
              number("device_bytes") * 0x1p-20, number("host_bytes") * 0x1p-20);
  if (result.contains("profile"))
    printProfile(result);
}

} // namespace pumice::cli
