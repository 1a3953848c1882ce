#include "pumice/IR/Syntax.h"

#include "llvm/ADT/StringExtras.h"

#include <algorithm>

namespace pumice {

static bool isWord(std::string_view name, std::string_view punctuation) {
  return !name.empty() && (llvm::isAlpha(name[0]) || name[0] == '_') &&
         std::ranges::all_of(name, [&](char c) {
           return llvm::isAlnum(c) || c == '_' || punctuation.find(c) != std::string_view::npos;
         });
}

std::string nameText(std::string_view name) {
  return isWord(name, ".") ? std::string(name) : inQuotes(name);
}

static std::string symbolText(const std::string &name) {
  bool looksLikeVariable = name.size() > 1 && name[0] == 'i' && llvm::isDigit(name[1]);
  bool isReserved = looksLikeVariable || name == "inf" || name == "nan" || name == "indirect";
  return isWord(name, ".:") && !isReserved ? name : inQuotes(name);
}

std::string Labeller::next(const std::string &name) {
  size_t earlier = counts_[name]++;
  return earlier == 0 ? nameText(name) : concat(nameText(name), "~", earlier);
}

SyntaxWriter::SyntaxWriter(const std::vector<SourceNode> &nodes) : nodes_(nodes) {
  Labeller labeller;
  for (const SourceNode &node : nodes)
    nodeLabels_.push_back(labeller.next(node.name));
}

std::string SyntaxWriter::expr(Expr value, const std::function<std::string(Scalar)> &indirect) {
  return toString(value, [&](Expr part) -> std::optional<std::string> {
    if (part.kind() == ExprKind::Indirect && indirect)
      return concat("indirect(", indirect(indirectSource(part)), ", ", expr(part->operands[0]),
                    ")");
    if (part.kind() != ExprKind::Symbol)
      return std::nullopt;
    auto [first, last] = symbols_.equal_range(part->name);
    if (std::none_of(first, last, [&](const auto &known) { return known.second == part; }))
      symbols_.emplace(part->name, part);
    return symbolText(part->name);
  });
}

std::string SyntaxWriter::shape(const Shape &sizes) {
  std::vector<std::string> parts;
  for (Expr size : sizes)
    parts.push_back(expr(size));
  return concat("[", join(parts), "]");
}

std::string SyntaxWriter::tensorType(DType dtype, const Shape &sizes) {
  return concat(dtype, shape(sizes));
}

std::string SyntaxWriter::number(PortKind kind, Expr value) {
  return concat(kind == PortKind::Integer ? "int"
                : kind == PortKind::Real  ? "real"
                                          : "bool",
                "(", expr(value), ")");
}

std::string SyntaxWriter::guardLines(const std::vector<Guard> &guards) {
  std::string text;
  for (const Guard &guard : guards)
    text += concat("  guard ", expr(guard.condition), " ", inQuotes(guard.message), "\n");
  return text;
}

std::string SyntaxWriter::symbolLines() const {
  std::string text;
  for (const auto &[name, symbol] : symbols_) {
    Interval range = symbol.range();
    text += concat("  symbol ", symbolText(name));
    if (symbol.isReal())
      text += " real";
    else if (symbol->origin != SymbolOrigin::Input)
      text += symbol->origin == SymbolOrigin::Data ? " data" : " random";
    if (!symbol.isReal() && range != Interval{})
      text += concat(" in [", range.lower == Interval::kNoLower ? "-inf" : toString(range.lower),
                     ", ", range.hasUpper() ? toString(range.upper) : "inf", "]");
    text += "\n";
  }
  return text;
}

std::string SyntaxWriter::nodeLines() const {
  std::string text;
  for (NodeId id = 0; id < nodes_.size(); ++id) {
    const SourceNode &source = nodes_[id];
    text += concat("  node ", node(id), " ", nameText(source.op));
    if (!source.module.empty())
      text += concat(" in ", inQuotes(source.module));
    if (!source.location.empty() || !source.code.empty())
      text += concat(" at ", inQuotes(source.location), " ", inQuotes(source.code));
    if (source.placement != Placement::Gpu || !source.reason.empty())
      text += concat(" ", source.placement, " ", inQuotes(source.reason));
    text += "\n";
  }
  return text;
}

std::string structureLine(const std::string &ofInputs, const std::string &ofOutputs) {
  if (ofInputs.empty() && ofOutputs.empty())
    return {};
  return concat("  structure ", inQuotes(ofInputs), " ", inQuotes(ofOutputs), "\n");
}

std::string usualOutputName(size_t position, const std::string *mutatedInput) {
  return mutatedInput ? "mutated_" + *mutatedInput : concat("output_", position);
}

std::string outputSuffix(const std::string &name, size_t position,
                         const std::string *mutatedInput) {
  return concat(mutatedInput ? " mutates " + nameText(*mutatedInput) : "",
                name == usualOutputName(position, mutatedInput) ? "" : " as " + nameText(name));
}

} // namespace pumice
