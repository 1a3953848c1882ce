#pragma once

#include "Archive/Sizes.h"
#include "UniqueNames.h"

namespace pumice {

struct ElementType {
  DType dtype = DType::F32;
  Encoding encoding = Encoding::Plain;
};
/// Nothing for a dtype that Pumice lacks.
std::optional<ElementType> archiveType(int64_t code);

/// Turns the archive's graphs into nodes, as they were traced: they may still mutate and alias.
/// Wrappers such as `torch.no_grad` are inlined.
class GraphReader {
public:
  /// One of the archive's graphs, while it is read.
  struct Scope {
    Json graph;
    std::vector<ModelNode> &nodes;
    /// The dtype that `torch.autocast` lowers to, where it is enabled.
    std::optional<DType> autocast;
    unsigned depth = 0;
    /// Starts the names of its nodes, since a branch or a loop reuses those outside it.
    std::string prefix;
    std::unordered_map<std::string, ModelArgument> values;
  };

  GraphReader(Model &model, SizeReader &sizes) : model_(model), sizes_(sizes) {}

  /// Defines the values that a graph's input or a node's output names.
  ModelArgument define(const Json &argument, Scope &scope);
  /// What an argument means.
  ModelArgument resolve(const Json &argument, Scope &scope);
  /// Reads the nodes, and returns the graph's outputs.
  ModelList readBody(Scope &scope);

  /// Appends a node that the archive implies and does not hold, and gives its result.
  ValueRef appendNode(const std::string &op, std::vector<NamedArgument> arguments,
                      ModelValue result);
  /// Says why no node can use `value`.
  void markUnusable(ValueRef value, std::string reason) { unusable_[value] = std::move(reason); }
  /// Null if it is usable.
  const std::string *whyUnusable(ValueRef value) const;

private:
  using NameHandler = std::function<ModelArgument(const std::string &name, PortKind kind)>;

  ModelArgument decode(const Json &argument, Scope &scope, const NameHandler &named,
                       unsigned depth = 0);
  ValueRef defineValue(const std::string &name, PortKind kind, const Scope &scope);
  static Scope enter(const Json &subgraph, std::vector<ModelNode> &nodes, const Scope &outer);
  Subgraph readSubgraph(const Json &subgraph, const Scope &outer);
  ModelNumber readWideInteger(const Json &integer, const ModelNode &node);
  bool adoptBatching(ModelNode &node, const Json &json);
  void readNode(const Json &json, Scope &scope);
  void inlineWrapper(const Json &node, std::string_view op, Scope &scope);
  void insertAutocasts(ModelNode &node, Scope &scope);

  Model &model_;
  SizeReader &sizes_;
  UniqueNames names_;
  std::unordered_map<ValueRef, std::string> unusable_;
  /// Of the node being read.
  std::string obstacle_;
};

} // namespace pumice
