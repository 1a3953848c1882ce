#include "File/Messages.h"

namespace pumice::onnx {

/// Its inputs, and the names that its subgraphs read from outside.
static std::vector<std::string> namesReadBy(const NodeDef &node) {
  std::vector<std::string> names = node.inputs;
  for (const auto &[name, attribute] : node.attributes)
    if (attribute.graph)
      names.insert(names.end(), attribute.graph->outerNames.begin(),
                   attribute.graph->outerNames.end());
  std::erase(names, "");
  return names;
}

void orderNodes(GraphDef &graph) {
  std::map<std::string, size_t> makers;
  for (size_t position = 0; position < graph.nodes.size(); ++position)
    for (const std::string &name : graph.nodes[position].outputs)
      if (!name.empty() && !makers.emplace(name, position).second)
        fail(ErrorKind::BadInput, "two nodes define '", name, "'", kIsDamaged);

  std::vector<std::vector<size_t>> followers(graph.nodes.size());
  std::map<size_t, size_t> waitsFor;
  for (std::vector<std::string> pending = graph.outputs; !pending.empty();) {
    std::string name = std::move(pending.back());
    pending.pop_back();
    if (name.empty())
      continue;
    ++graph.readers[name];
    auto maker = makers.find(name);
    if (maker == makers.end() || !waitsFor.emplace(maker->second, 0).second)
      continue;
    for (const std::string &operand : namesReadBy(graph.nodes[maker->second])) {
      pending.push_back(operand);
      if (auto earlier = makers.find(operand); earlier != makers.end()) {
        followers[earlier->second].push_back(maker->second);
        ++waitsFor[maker->second];
      }
    }
  }

  std::set<size_t> ready;
  for (auto [node, count] : waitsFor)
    if (count == 0)
      ready.insert(node);
  while (!ready.empty()) {
    graph.order.push_back(ready.extract(ready.begin()).value());
    for (size_t follower : followers[graph.order.back()])
      if (--waitsFor[follower] == 0)
        ready.insert(follower);
  }
  for (auto [node, count] : waitsFor)
    if (count > 0)
      fail(ErrorKind::BadInput, "node '", graph.nodes[node].name, "' depends on a cycle",
           kIsDamaged);

  std::set<std::string> inputs;
  for (const InputDef &input : graph.inputs)
    inputs.insert(input.name);
  for (const auto &[name, count] : graph.readers)
    if (!makers.contains(name) && !graph.initializers.contains(name) && !inputs.contains(name))
      graph.outerNames.push_back(name);
}

} // namespace pumice::onnx
