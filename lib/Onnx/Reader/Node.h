// What the translation of an operator sees, and how one is registered.
#pragma once

#include "Writer/Aten.h"

#include <set>

namespace pumice::onnx {

class Reader;
class Names;

/// One for each output, or fewer. Nothing stands for one that no node reads.
using Results = std::vector<MaybeValue>;

class Node {
public:
  Node(Reader &reader, Names &names, const GraphDef &graph, const NodeDef &definition,
       Results inputs);

  Writer &writer() const;
  const std::string &op() const { return definition_.op; }
  int64_t opset() const { return definition_.opset; }

  size_t inputCount() const { return inputs_.size(); }
  /// Nothing if it is left out.
  MaybeValue optional(size_t position);
  Value operator[](size_t position);
  Values inputsFrom(size_t first);
  /// The numbers of an input that older opsets have as an attribute.
  std::optional<std::vector<Expr>> numbers(size_t position, std::string_view attribute,
                                           int64_t most = kLongestListForAxes);
  /// The same for numbers that decide a rank.
  std::optional<Ints> constants(size_t position, std::string_view attribute);

  size_t outputCount() const { return definition_.outputs.size(); }
  /// Whether anything reads that output.
  bool wants(size_t position) const;

  /// An attribute without a fallback is required.
  bool has(std::string_view name) const { return definition_.attributes.contains(name); }
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = {});
  bool flag(std::string_view name, bool fallback = false) { return integer(name, fallback) != 0; }
  double real(std::string_view name, std::optional<double> fallback = {});
  std::string text(std::string_view name, std::optional<std::string> fallback = {});
  Ints integers(std::string_view name, const Ints &fallback = {});
  std::vector<double> reals(std::string_view name);
  std::vector<std::string> texts(std::string_view name);
  DType dtype(std::string_view name, std::optional<DType> fallback = {});
  Value tensor(std::string_view name);
  const GraphDef &graph(std::string_view name);
  /// For an attribute or an input that cannot change the answer.
  void ignore(std::string_view name) { find(name, false); }
  void ignore(size_t position) { optional(position); }

  /// Translates a subgraph of this node in place.
  Values run(const GraphDef &subgraph, const Values &arguments);
  /// Translates the function by which the standard defines the operator.
  Results expandFunction();
  /// Refuses the node if the translation passed over an input or an attribute.
  void requireAllRead() const;

private:
  const Attribute *find(std::string_view name, bool isRequired);

  Reader &reader_;
  Names &names_;
  const GraphDef &graph_;
  const NodeDef &definition_;
  Results inputs_;
  std::set<size_t> readInputs_;
  std::set<std::string, std::less<>> readAttributes_;
};

struct Translation {
  std::function<Results(Node &)> translate;
  /// For the listing.
  std::string limits;
};
/// By operator.
const std::map<std::string, Translation, std::less<>> &translations();

/// A constant of this type at namespace scope registers the translation of some operators, whose
/// names are separated by spaces. `limits` says what it refuses.
class Op {
public:
  Op(std::string_view names, Value (*translate)(Node &), const char *limits = "");
  Op(std::string_view names, Results (*translate)(Node &), const char *limits = "");
  /// For operators that differ in a word, such as the ATen operator that each becomes.
  Op(std::initializer_list<std::pair<const char *, const char *>> family,
     Value (*translate)(Node &, const char *word));
};

} // namespace pumice::onnx
