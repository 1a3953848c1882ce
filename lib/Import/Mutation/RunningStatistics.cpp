#include "Mutation/RunningStatistics.h"

#include "Mutation/Schemas.h"

namespace pumice {

std::vector<ModelNode> takeStatisticsUpdates(NodeWriter &out, ModelNode &node) {
  std::string_view name = atenName(node.op);
  bool perInstance = name == "instance_norm" && isTrue(node.find("use_input_stats"));
  bool perBatch =
      (name.ends_with("batch_norm") || node.op == "aten._native_batch_norm_legit.default") &&
      isTrue(node.find("training"));
  if (!(perInstance || perBatch) || !node.find("momentum") ||
      !node.arguments[0].value.as<ValueRef>())
    return {};
  ValueRef input = *node.arguments[0].value.as<ValueRef>();
  ModelValue value = out.model()[input];
  if (value.shape.size() < 2)
    return {};

  std::vector<ModelNode> updates;
  auto append = [&](std::string op, std::vector<NamedArgument> arguments, ModelValue result) {
    updates.push_back(
        {std::move(op), std::move(arguments), {out.valueLike(std::move(result))}, node.source});
    return updates.back().results[0];
  };
  std::vector<size_t> axes;
  for (size_t axis = 0; axis < value.shape.size(); ++axis)
    if (axis > 1 || (axis == 0 && perBatch))
      axes.push_back(axis);
  ModelValue perChannel = withShape(value, {value.shape[1]});

  for (NamedArgument &argument : node.arguments) {
    const auto *running = argument.value.as<ValueRef>();
    if (!running || (argument.name != "running_mean" && argument.name != "running_var"))
      continue;
    ValueRef statistic =
        append(argument.name == "running_mean" ? "aten.mean.dim" : "aten.var.dim",
               {{"self", input}, {"dim", numberList(axes)}},
               perBatch ? perChannel : withShape(value, {value.shape[0], value.shape[1]}));
    if (perInstance)
      statistic = append("aten.mean.dim", {{"self", statistic}, {"dim", ModelList{ModelNumber{0}}}},
                         perChannel);
    append("aten.lerp_.Scalar",
           {{"self", *running}, {"end", statistic}, {"weight", *node.find("momentum")}},
           out.model()[*running]);
    argument.value = {};
  }
  if (name == "_native_batch_norm_legit")
    node.op = "aten.native_batch_norm.default";
  return updates;
}

} // namespace pumice
