// The report as JSON. `docs/explain.md` lists the fields, and none may ever be removed.
#include "pumice/Report/Report.h"

#include "pumice/Support/Text.h"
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
  JsonWriter(const Report &report, bool withCode) : report_(report), withCode_(withCode) {}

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
    json["dispatches"] = ifPlanned(device.kernels.size());
    json["conversions"] =
        ifPlanned(std::ranges::count(device.kernels, true, &DeviceKernel::isConversion));
    json["activation_bytes"] = ifPlanned(orNull(device.activationBytes));
    json["program_bytes"] = orNull(report_.programBytes);
    json["advice"] = adviceFor(report_);
    json["partitions"] = listOf(report_.partitions);
    json["nodes"] = listOf(report_.nodes);
    json["kernels"] = listOf(device.kernels);
    json["tensors"] = listOf(device.tensors);
    json["refused_fusions"] = listOf(device.refusedFusions);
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
    json["partition"] = orNull(node.partition);
    json["kernels"] = node.kernels;
    return json;
  }

  ReportJson of(const DeviceKernel &kernel) const {
    ReportJson json;
    json["name"] = kernel.name;
    json["kind"] = kernel.kind;
    json["nodes"] = kernel.nodes;
    json["reads"] = kernel.reads;
    json["writes"] = kernel.writes;
    if (!report_.kernelTimes.empty())
      json["microseconds"] = orNull(report_.kernelTimes[&kernel - report_.device.kernels.data()]);
    if (withCode_)
      json["glsl"] = kernel.glsl;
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

  static ReportJson of(const RefusedFusion &fusion) {
    return {
        {"producer", fusion.producer}, {"consumer", fusion.consumer}, {"reason", fusion.reason}};
  }

  const Report &report_;
  bool withCode_;
};

} // namespace

std::string toJson(const Report &report, bool withCode) {
  // Names and source lines come from the model, and need not be valid UTF-8.
  return JsonWriter(report, withCode)
             .whole()
             .dump(withCode ? -1 : 1, ' ', false, ReportJson::error_handler_t::replace) +
         "\n";
}

} // namespace pumice
