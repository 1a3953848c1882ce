#pragma once

#include "Archive/Json.h"
#include "pumice/Import/Model.h"

#include <map>
#include <unordered_map>

namespace pumice {

/// Reads the archive's symbolic numbers. It never looks at their hints.
class SizeReader {
public:
  explicit SizeReader(Json rangeConstraints) : ranges_(rangeConstraints) {}

  /// Declares the symbols that the inputs' sizes and integers use, naming each after the first
  /// input that it appears in. Every other symbol is a stand-in that only data could give.
  void declareInputs(const Json &graph, const std::vector<std::pair<std::string, Json>> &inputs);

  /// A recorded size, stride or number. One that Pumice cannot express gives a stand-in.
  Expr read(const Json &number);
  Expr readInteger(const Json &number);
  Shape readAll(const Json &sizes);

  /// Applies the recorded ranges of derived sizes, such as `2*s0 + 1`.
  void restrictDerivedSizes(Model &model) const;

private:
  using SymbolMaker = std::function<Expr(const std::string &name, bool isInteger)>;

  Expr parse(const std::string &text, const SymbolMaker &makeSymbol);
  void declare(const Json &number, const std::string &name, bool isSize, bool derivedToo);
  Interval recordedRange(const std::string &key) const;

  Json ranges_;
  std::map<std::string, Expr, std::less<>> symbols_;
  std::unordered_map<std::string, Expr> parsed_;
};

} // namespace pumice
