// Walks the graphs of a file, and translates each node that the outputs need.
#pragma once

#include "Reader/Node.h"

namespace pumice::onnx {

/// Thrown for a value that an unsupported node would have given. What reads it cannot be judged,
/// beyond whether its operator is known.
struct Unavailable {};

/// What the names of one graph stand for.
class Names {
public:
  Names(Reader &reader, const GraphDef &graph, Names *outer)
      : reader_(reader), graph_(graph), outer_(outer) {}

  void bind(const std::string &name, const MaybeValue &value);
  void markUnavailable(const std::string &name) { unavailable_.insert(name); }
  /// Nothing for an input that is left out.
  MaybeValue find(const std::string &name);

private:
  Reader &reader_;
  const GraphDef &graph_;
  Names *outer_;
  std::map<std::string, MaybeValue> values_;
  std::set<std::string> unavailable_;
};

class Reader {
public:
  /// Gives each node of the document its source.
  Reader(Document &document, Writer &writer);

  Document &document() { return document_; }
  Writer &writer() { return writer_; }

  /// Gives the graph's outputs. `outer` is null for the model's graph and for a function.
  Results translate(const GraphDef &graph, const Results &arguments, Names *outer);
  Results expandStandardFunction(const NodeDef &call, const Results &inputs);
  Value initializer(const std::string &name, const proto::TensorProto &tensor);

private:
  void declare(const GraphDef &graph, const std::string &prefix);
  void translate(const GraphDef &graph, const NodeDef &definition, Names &names);
  Results apply(const GraphDef &graph, const NodeDef &definition, Names &names);
  /// Refuses the operators that Pumice lacks in the subgraphs and the body of a node.
  void refuseUnknownWithin(const NodeDef &definition);
  const GraphDef &localBody(const NodeDef &call);
  bool isKnown(const NodeDef &definition) const;

  Document &document_;
  Writer &writer_;
  /// The nodes of a standard function have none: they belong to its call.
  std::map<const NodeDef *, std::pair<NodeId, std::string>> sources_;
  std::map<const proto::TensorProto *, Value> initializers_;
  std::set<const NodeDef *> searched_;
  unsigned depth_ = 0;
  uint64_t translated_ = 0;
};

} // namespace pumice::onnx
