#include "Reader/Node.h"
#include "pumice/Onnx/Onnx.h"

#include <nlohmann/json.hpp>

namespace pumice::onnx {

constexpr std::string_view kTableHeading = R"(
## ONNX

Each operator is read at every opset up to 27 and in every dtype that Pumice has, unless its row says
otherwise. Axes that decide the rank of a result must be constants. [ONNX](onnx.md) has the rest.

| Operator | Limits |
|---|---|
)";

std::string listOperators(const std::string &name, std::string_view format) {
  std::string rows;
  auto objects = nlohmann::ordered_json::array();
  for (const auto &[op, translation] : translations()) {
    if (!name.empty() && name != "onnx" && name != op)
      continue;
    const std::string &limits = translation.limits;
    objects.push_back({{"name", op}, {"limits", limits}});
    rows += format == "markdown"
                ? concat("| `", op, "` | ", limits, " |\n")
                : concat(op, " (ONNX)\n", limits.empty() ? "" : "    " + limits + "\n");
  }
  if (rows.empty() || format == "text")
    return rows;
  return format == "json" ? objects.dump(2) + "\n" : concat(kTableHeading, rows);
}

} // namespace pumice::onnx
