#include "Archive/Provenance.h"

#include "llvm/ADT/StringRef.h"

namespace pumice {

using llvm::StringRef;

/// Archives from torch 2.9 name only a node's results.
static std::string nodeName(const Json &node, StringRef op) {
  if (std::optional<Json> name = node.find("name"))
    return name->text();
  for (const Json &output : node["outputs"].items()) {
    Json result = output.choice();
    if (result.key() == "as_tensor" && node["outputs"].items().size() == 1)
      return result["name"].text();
    if (result.key().starts_with("as_sym_") && !result.isArray() && result.choice().isText())
      return result.choice().text();
  }
  return op.split('.').second.split('.').first.str();
}

/// The stack is `key,path,class` items joined by semicolons, innermost last.
static std::string innermostModule(StringRef stack) {
  StringRef item = stack.substr(stack.rfind(';') + 1);
  StringRef path = item.split(',').second.rsplit(',').first;
  // PyTorch's own passes mark the nodes that they add with a made-up module.
  return path.starts_with("_empty_nn_module_stack") ? "" : path.str();
}

/// Takes the innermost frame outside PyTorch itself, if there is one.
static void readTraceback(StringRef trace, SourceNode &source) {
  constexpr llvm::StringLiteral kFrameStart = "File \"";
  for (size_t start = 0; (start = trace.rfind(kFrameStart)) != StringRef::npos;) {
    auto [heading, body] = trace.substr(start + kFrameStart.size()).split('\n');
    trace = trace.take_front(start);
    auto [file, rest] = heading.split("\", line ");
    bool isTorch = file.contains("-packages/torch/") || file.contains("-packages\\torch\\") ||
                   file.starts_with("<eval_with_key>");
    if (file.starts_with("torch/fx/"))
      continue;
    if (!isTorch || source.location.empty()) {
      source.location = file.str() + ":" + rest.split(',').first.str();
      source.code = body.split('\n').first.trim();
    }
    if (!isTorch)
      return;
  }
}

std::string readFormerOperator(const Json &node) {
  std::optional<Json> metadata = node.find("metadata");
  std::optional<Json> origins = metadata ? metadata->find("from_node") : std::nullopt;
  if (!origins)
    return {};
  // Each pass nests the earlier origins within its own, so the last is the model's.
  StringRef rest = StringRef(origins->text()).rsplit("\"target\": \"aten.").second;
  return rest.empty() ? "" : "aten." + rest.split('"').first.str();
}

SourceNode readProvenance(const Json &node) {
  StringRef op = node["target"].text();
  op.consume_front("torch.ops.");
  SourceNode source{.name = nodeName(node, op), .op = op.str()};
  if (std::optional<Json> metadata = node.find("metadata")) {
    if (std::optional<Json> stack = metadata->find("nn_module_stack"))
      source.module = innermostModule(stack->text());
    if (std::optional<Json> trace = metadata->find("stack_trace"))
      readTraceback(trace->text(), source);
  }
  return source;
}

} // namespace pumice
