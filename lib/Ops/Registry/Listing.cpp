#include "pumice/Ops/Listing.h"

#include "pumice/Ops/Registry.h"
#include "pumice/Support/Suggest.h"

#include <nlohmann/json.hpp>

namespace pumice::ops {
namespace {

constexpr std::string_view kIntroduction = R"(# Operators

`pumice ops --format markdown` writes this page. `pumice ops NAME` prints an operator's schema.

An operator takes every dtype, every rank and symbolic arguments, unless its row says otherwise. It
runs on the GPU, except that a node that computes in f64 runs on the CPU. An in-place operator such
as `add_` shares the row of `add`. Arithmetic on sizes (`_operator.*`, `math.*`, `torch.sym_*`) is
done by the host at each call.

| Operator | Overloads | Constraints |
|---|---|---|
)";

std::string_view withoutOverload(std::string_view name) { return name.substr(0, name.rfind('.')); }

std::vector<const Operator *> operatorsNamed(const std::string &pattern) {
  std::vector<const Operator *> named;
  std::vector<std::string> names;
  for (const auto &[name, op] : operators()) {
    if (pattern.empty() || namesOperator(pattern, name) || namesOperator("aten." + pattern, name))
      named.push_back(&op);
    names.emplace_back(withoutOverload(name));
  }
  std::string qualified = pattern.starts_with("aten.") ? pattern : "aten." + pattern;
  if (named.empty())
    fail(ErrorKind::Unsupported, "Pumice has no definition of ", pattern, ".",
         didYouMean(qualified, names), " `pumice ops` lists every operator.");
  return named;
}

nlohmann::ordered_json toJson(const Constraint &constraint) {
  using enum Constraint::Kind;
  nlohmann::ordered_json json{{"text", toString(constraint)}};
  if (constraint.kind == OutputDType)
    json["result"] = constraint.output;
  else
    json["argument"] = constraint.argument;
  if (constraint.kind == Static)
    json["static"] = true;
  if (constraint.kind == Rank)
    json["lowest_rank"] = constraint.lowestRank;
  if (constraint.highestRank != kAnyRank)
    json["highest_rank"] = constraint.highestRank;
  for (unsigned number = 0; number < kDTypeCount; ++number)
    if (auto dtype = static_cast<DType>(number); constraint.dtypes.contains(dtype))
      json["dtypes"].push_back(toString(dtype));
  return json;
}

std::string constraintsCell(const Operator &op) {
  std::string cell;
  for (char letter : join(op.constraints(), "; "))
    cell += letter == '|' ? '/' : letter;
  return cell;
}

} // namespace

std::string listAsText(const std::string &pattern) {
  std::string text;
  for (const Operator *op : operatorsNamed(pattern)) {
    text += op->schema.name + "\n";
    if (!pattern.empty())
      text += concat("    ", op->schema.text, "\n");
    for (const Constraint &constraint : op->constraints())
      text += concat("    ", constraint, "\n");
  }
  return text;
}

std::string listAsJson(const std::string &pattern) {
  auto list = nlohmann::ordered_json::array();
  for (const Operator *op : operatorsNamed(pattern)) {
    auto constraints = nlohmann::ordered_json::array();
    for (const Constraint &constraint : op->constraints())
      constraints.push_back(toJson(constraint));
    OperatorTraits traits = traitsOf(op->schema.name);
    list.push_back({{"name", op->schema.name},
                    {"schema", op->schema.text},
                    {"constraints", constraints},
                    {"view", traits.view || traits.copiesIfItMust}});
  }
  return list.dump(2) + "\n";
}

std::string listAsMarkdown(const std::string &pattern) {
  // Overloads with the same constraints share a row.
  std::map<std::pair<std::string_view, std::string>, std::vector<std::string>> rows;
  for (const Operator *op : operatorsNamed(pattern)) {
    std::string_view name = withoutOverload(op->schema.name);
    rows[{name, constraintsCell(*op)}].push_back(op->schema.name.substr(name.size() + 1));
  }
  std::string page(kIntroduction);
  for (const auto &[key, overloads] : rows)
    page += concat("| `", key.first, "` | ", join(overloads), " | ", key.second, " |\n");
  return page;
}

} // namespace pumice::ops
