// What the text forms of a model and of a graph have in common.
#pragma once

#include "pumice/IR/Print.h"
#include "pumice/Support/Scanner.h"

#include <map>

namespace pumice {

/// Bare if it is a word, otherwise in quotes.
std::string nameText(std::string_view name);

/// Tells equal names apart, as `name`, `name~1`, `name~2` and so on.
class Labeller {
public:
  std::string next(const std::string &name);

private:
  std::map<std::string, size_t> counts_;
};

/// Writes expressions, and then declares the symbols that they used.
class SyntaxWriter {
public:
  explicit SyntaxWriter(const std::vector<SourceNode> &nodes);

  /// `indirect` gives the text of an indirect index's source.
  std::string expr(Expr value, const std::function<std::string(Scalar)> &indirect = {});
  std::string tensorType(DType dtype, const Shape &sizes);
  std::string shape(const Shape &sizes);
  /// Such as `int(x:0)`.
  std::string number(PortKind kind, Expr value);
  std::string guardLines(const std::vector<Guard> &guards);
  const std::string &node(NodeId id) const { return nodeLabels_.at(id); }

  std::string symbolLines() const;
  std::string nodeLines() const;

private:
  const std::vector<SourceNode> &nodes_;
  std::vector<std::string> nodeLabels_;
  std::multimap<std::string, Expr> symbols_;
};

std::string elementsText(const TensorData &data, DType dtype, const Shape &shape,
                         const PrintOptions &options);
std::string structureLine(const std::string &ofInputs, const std::string &ofOutputs);
/// What follows the value of an output: the input that it replaces, and any unusual name.
std::string outputSuffix(const std::string &name, size_t position, const std::string *mutatedInput);

/// The name that the output at `position` has unless the text gives another.
std::string usualOutputName(size_t position, const std::string *mutatedInput);

class SyntaxReader : public Scanner {
public:
  /// Reads a part of an index that only a body can hold, if one comes next.
  using IndexReader = std::function<std::optional<Expr>()>;

  struct Label {
    std::string name;
    /// With the suffix that makes it unique.
    std::string key;
    size_t position = 0;
  };

  using Scanner::Scanner;

  std::string name();
  Label label();
  Expr expr(const IndexReader &readIndex = {});
  Expr integerExpr(const IndexReader &readIndex = {});
  Shape shape();
  std::optional<DType> acceptDType();
  DType dtype();
  /// Reads `int(`, `real(` or `bool(`, and the rest of such a number.
  std::optional<std::pair<PortKind, Expr>> acceptNumber();
  TensorData elements(DType dtype, const Shape &shape);
  NodeId node();

  /// Reads a line that declares a symbol, a node, a guard or the structure, if one comes next.
  bool acceptDeclaration(std::vector<SourceNode> &nodes, std::vector<Guard> &guards,
                         std::string &inputStructure, std::string &outputStructure);

  /// Reads what `outputSuffix` writes.
  template <class PortType>
  void outputSuffix(PortType &output, size_t position, const std::vector<PortType> &inputs) {
    if (accept("mutates")) {
      Label input = label();
      for (size_t candidate = 0; candidate < inputs.size(); ++candidate)
        if (inputs[candidate].name == input.name)
          output.mutatedInput = candidate;
      if (!output.mutatedInput)
        errorAt(input.position, "there is no such input");
    }
    const std::string *mutated = output.mutatedInput ? &inputs[*output.mutatedInput].name : nullptr;
    output.name = accept("as") ? name() : usualOutputName(position, mutated);
  }

  /// Reads one of the words that `toString` gives for the enumerators up to `last`.
  template <class Enum> std::optional<Enum> acceptEnumerator(Enum last) {
    for (unsigned value = 0; value <= static_cast<unsigned>(last); ++value)
      if (accept(toString(static_cast<Enum>(value))))
        return static_cast<Enum>(value);
    return std::nullopt;
  }

private:
  void declareSymbol();
  SourceNode declareNode(NodeId id);
  Expr sum(const IndexReader &readIndex);
  Expr term(const IndexReader &readIndex);
  Expr factor(const IndexReader &readIndex);
  Expr call(const std::string &function, size_t start, const IndexReader &readIndex);
  Expr requireInteger(Expr value, size_t start) const;

  std::map<std::string, Expr> symbols_;
  std::map<std::string, NodeId> nodes_;
};

} // namespace pumice
