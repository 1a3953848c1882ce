// The report as JSON. `docs/explain.md` lists the fields.
#include "Json.h"

#include "pumice/Report/Formats.h"
#include "pumice/Symbolic/Analysis.h"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace pumice {
namespace {

using ReportJson = nlohmann::ordered_json;

template <class T> ReportJson orNull(const std::optional<T> &value) {
  return value ? ReportJson(*value) : ReportJson();
}

template <class Range, class Function> ReportJson arrayOf(const Range &items, Function function) {
  ReportJson array = ReportJson::array();
  for (const auto &item : items)
    array.push_back(function(item));
  return array;
}

class JsonWriter {
public:
  explicit JsonWriter(const Report &report) : report_(report) {}

  ReportJson whole() const {
    const DeviceWork &device = report_.device;
    auto ifPlanned = [&](const ReportJson &value) {
      return report_.isPlanned() ? value : ReportJson();
    };
    ReportJson json;
    json["model"] = report_.model;
    json["target"] = report_.target;
    json["precision"] = report_.precision;
    json["inputs"] = listOf(report_.inputs);
    json["outputs"] = listOf(report_.outputs);
    json["sizes"] = listOf(report_.sizes);
    json["guards"] = listOf(report_.narrowing.guards);
    json["refused_share"] = report_.narrowing.refusedShare;
    json["dispatches"] = ifPlanned(device.kernels.size());
    json["conversions"] =
        ifPlanned(std::ranges::count(device.kernels, true, &DeviceKernel::isConversion));
    json["activation_bytes"] = ifPlanned(orNull(device.activationBytes));
    json["program_bytes"] = orNull(report_.programBytes);
    json["advice"] = adviceFor(report_);
    json["partitions"] = listOf(report_.partitions);
    json["nodes"] = listOf(report_.nodes);
    json["kernels"] = listOf(device.kernels);
    for (size_t kernel = 0; kernel < report_.kernelTimes.size(); ++kernel)
      json["kernels"][kernel]["microseconds"] = orNull(report_.kernelTimes[kernel]);
    if (!report_.kernelTimes.empty()) {
      json["operator_times"] = listOf(report_.timeTotals.byOperator());
      json["module_times"] = listOf(report_.timeTotals.byModule());
    }
    json["tensors"] = listOf(device.tensors);
    json["weights"] = listOf(report_.weights);
    json["refused_fusions"] = listOf(device.refusedFusions);
    json["algorithms"] = listOf(device.algorithms);
    json["kept_in_fp32"] = listOf(device.keptInFp32);
    return json;
  }

private:
  template <class T> ReportJson listOf(const std::vector<T> &items) const {
    return arrayOf(items, [&](const T &item) { return of(item); });
  }

  static ReportJson of(const ReportValue &value) {
    return {{"name", value.name}, {"type", value.type}};
  }

  static ReportJson of(const ReportSize &size) {
    Interval range = size.range;
    return {{"name", size.name},
            {"min", range.lower == Interval::kNoLower ? ReportJson() : ReportJson(range.lower)},
            {"max", range.hasUpper() ? ReportJson(range.upper) : ReportJson()}};
  }

  static ReportJson of(const TimeTotal &total) {
    return {{"name", total.name},
            {"microseconds", total.microseconds},
            {"dispatches", total.dispatches}};
  }

  static ReportJson of(const NarrowingGuard &guard) {
    ReportJson json;
    json["condition"] = guard.condition;
    json["refused"] = arrayOf(guard.refused, [](const std::vector<NamedSize> &sizes) {
      ReportJson example = ReportJson::object();
      for (const NamedSize &size : sizes)
        example[size.name] = size.value;
      return example;
    });
    json["refused_share"] = guard.refusedShare;
    json["remedy"] = guard.remedy;
    return json;
  }

  ReportJson of(const ReportPartition &partition) const {
    ReportJson json;
    json["placement"] = partition.onCpu ? "cpu" : "gpu";
    json["nodes"] = partition.nodes;
    json["crossing"] = listOf(partition.crossing);
    json["crossing_size"] = toString(partition.crossingBytes);
    json["crossing_bytes"] = orNull(upperBound(partition.crossingBytes));
    return json;
  }

  ReportJson of(const ReportNode &node) const {
    ReportJson json;
    json["name"] = node.source.name;
    json["op"] = node.source.op;
    json["placement"] = toString(node.source.placement);
    json["reason"] = node.source.reason;
    json["module"] = node.source.module;
    json["location"] = node.source.location;
    json["code"] = node.source.code;
    json["operands"] = node.operands;
    json["results"] = listOf(node.results);
    json["producers"] = node.producers;
    json["within"] = orNull(node.within);
    json["block"] = node.block;
    json["partition"] = orNull(node.partition);
    json["kernels"] = node.kernels;
    return json;
  }

  static ReportJson of(const Choice &decision) {
    return {
        {"problem", decision.problem},
        {"chosen", toString(decision.chosen)},
        {"reason", decision.reason},
        {"runner_up", decision.runnerUp ? ReportJson(toString(*decision.runnerUp)) : ReportJson()}};
  }

  static ReportJson of(const ChosenAlgorithm &algorithm) {
    return {{"name", algorithm.name},
            {"nodes", algorithm.sources},
            {"algorithm", of(algorithm.decision)}};
  }

  static ReportJson of(const KeptPrecision &kept) {
    return {{"name", kept.name}, {"node", orNull(kept.node)}, {"reason", kept.reason}};
  }

  static ReportJson of(const DeviceKernel &kernel) {
    ReportJson json;
    json["name"] = kernel.name;
    json["kind"] = kernel.kind;
    json["schedule"] = of(kernel.decision);
    json["nodes"] = kernel.nodes;
    json["reads"] = kernel.reads;
    json["writes"] = kernel.writes;
    return json;
  }

  static ReportJson of(const DeviceTensor &tensor) {
    ReportJson json;
    json["name"] = tensor.name;
    json["node"] = orNull(tensor.node);
    json["role"] = tensor.role;
    json["dtype"] = toString(tensor.dtype);
    json["shape"] = arrayOf(tensor.shape, [](Expr size) { return toString(size); });
    json["max_shape"] = arrayOf(tensor.shape, [](Expr size) { return orNull(upperBound(size)); });
    json["storage"] = tensor.isTexture ? "texture" : "buffer";
    json["layout"] = tensor.layout;
    json["reason"] = tensor.reason;
    json["bytes"] = orNull(tensor.bytes);
    json["offset"] = orNull(tensor.offset);
    return json;
  }

  static ReportJson of(const QuantizedWeight &weight) {
    return {{"name", weight.name},
            {"elements", weight.elements},
            {"bits", weight.bits},
            {"error", weight.error},
            {"reason", weight.reason}};
  }

  static ReportJson of(const RefusedFusion &fusion) {
    return {
        {"producer", fusion.producer}, {"consumer", fusion.consumer}, {"reason", fusion.reason}};
  }

  const Report &report_;
};

/// Names and source lines come from the model, and need not be valid UTF-8.
std::string jsonText(const ReportJson &json, int indent = 1) {
  return json.dump(indent, ' ', false, ReportJson::error_handler_t::replace) + "\n";
}

} // namespace

std::string toJson(const Report &report) { return jsonText(JsonWriter(report).whole()); }

std::string toJson(std::span<const NamedReport> reports) {
  ReportJson parts;
  for (const auto &[name, report] : reports)
    parts[name] = JsonWriter(report).whole();

  ReportJson json;
  for (const char *shared : {"target", "precision", "program_bytes"})
    json[shared] = parts.front()[shared];
  for (const char *amount : {"dispatches", "conversions", "activation_bytes"}) {
    json[amount] = 0;
    for (const ReportJson &part : parts)
      json[amount] = json[amount].is_null() || part[amount].is_null()
                         ? ReportJson()
                         : ReportJson(json[amount].get<int64_t>() + part[amount].get<int64_t>());
  }
  for (const char *list : {"guards", "partitions", "nodes", "kernels", "tensors"}) {
    json[list] = ReportJson::array();
    for (const auto &[name, part] : parts.items())
      for (const ReportJson &item : part[list])
        json[list].emplace_back(item)["entry_point"] = name;
  }
  json["entry_points"] = std::move(parts);
  return jsonText(json);
}

std::string toJson(std::span<const NamedReport> reports, std::span<const ShaderListing> listings) {
  ReportJson entryPoints = ReportJson::array();
  for (const auto &[name, report] : reports) {
    const ShaderListing &listing = listings[entryPoints.size()];
    ReportJson json = JsonWriter(report).whole();
    json["shaders"] = arrayOf(listing.shaders, [](const auto &shader) {
      return ReportJson{{"glsl", shader.first}, {"spirv", shader.second}};
    });
    for (size_t kernel = 0; kernel < listing.shaderOfKernel.size(); ++kernel)
      json["kernels"][kernel]["shader"] = listing.shaderOfKernel[kernel];
    entryPoints.push_back({{"name", name}, {"report", std::move(json)}});
  }
  return jsonText(entryPoints, -1);
}

std::string toJson(const Comparison &comparison) {
  ReportJson json;
  json["first_target"] = comparison.firstTarget;
  json["second_target"] = comparison.secondTarget;
  json["differences"] = arrayOf(comparison.differences, [](const Difference &difference) {
    return ReportJson{{"kind", difference.kind},
                      {"name", difference.name},
                      {"first", difference.first},
                      {"second", difference.second}};
  });
  json["left_gpu"] = comparison.leftGpu;
  return jsonText(json);
}

} // namespace pumice
