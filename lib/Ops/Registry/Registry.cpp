#include "pumice/Ops/Registry.h"

#include "pumice/Support/EmbeddedFile.h"

#include <algorithm>

namespace pumice {
std::span<const EmbeddedFile> decompositionLists();
} // namespace pumice

namespace pumice::ops {
namespace {

/// A definition as it was written. It is parsed on first use, so that a bad one can be reported.
struct Registration {
  std::vector<std::string> schemas;
  std::vector<Constraint> constraints;
  Lowering lowering;
};

std::vector<Registration> &registrations() {
  static std::vector<Registration> all;
  return all;
}

std::optional<size_t> positionOf(std::string_view name, const std::vector<SchemaArgument> &among) {
  auto found = std::ranges::find(among, name, &SchemaArgument::name);
  return found == among.end() ? std::nullopt : std::optional<size_t>(found - among.begin());
}

std::vector<std::optional<size_t>> matchArguments(const Schema &schema,
                                                  const std::vector<SchemaArgument> &parameters) {
  std::vector<std::optional<size_t>> sources;
  for (const SchemaArgument &parameter : parameters) {
    size_t position = sources.size();
    sources.push_back(positionOf(parameter.name, schema.arguments));
    if (!sources.back() && position < schema.arguments.size() &&
        !positionOf(schema.arguments[position].name, parameters))
      sources.back() = position;
  }
  return sources;
}

std::map<std::string, Operator, std::less<>> parseRegistrations() {
  std::map<std::string, Operator, std::less<>> table;
  for (const auto &[schemas, constraints, lowering] : registrations()) {
    auto definition = std::make_shared<const Definition>(
        Definition{parseSchema(schemas.at(0)).arguments, constraints, lowering});
    invariant(lowering.parameterCount() <= definition->parameters.size() + 1, "the lowering of ",
              schemas[0], " has too many parameters");
    for (const Constraint &constraint : constraints)
      invariant(constraint.argument.empty() ||
                    positionOf(constraint.argument, definition->parameters).has_value(),
                schemas[0], " has no argument named ", constraint.argument);
    for (const std::string &text : schemas) {
      Schema schema = parseSchema(text);
      Operator op{schema, definition, matchArguments(schema, definition->parameters)};
      invariant(table.emplace(schema.name, std::move(op)).second, schema.name, " is defined twice");
    }
  }
  return table;
}

} // namespace

Op::Op(Schemas schemas, std::initializer_list<Constraint> constraints, Lowering lowering) {
  registrations().push_back({std::move(schemas.texts), constraints, std::move(lowering)});
}

Op::Op(Schemas schemas, const OperatorTraits &traits, std::initializer_list<Constraint> constraints,
       Lowering lowering)
    : Op(std::move(schemas), constraints, std::move(lowering)) {
  for (const std::string &schema : registrations().back().schemas) {
    std::string name = operatorNameOf(schema);
    OperatorTraits own = traits;
    if (name.find("_copy.") != std::string::npos)
      own.view.reset();
    declareTraits(std::move(name), own);
  }
}

std::vector<std::string> spell(std::initializer_list<std::string_view> names,
                               std::initializer_list<std::string_view> signatures) {
  std::vector<std::string> schemas;
  for (std::string_view name : names)
    for (std::string_view signature : signatures)
      schemas.push_back(concat(name, signature));
  return schemas;
}

std::vector<Constraint> Operator::constraints() const {
  std::vector<Constraint> own;
  for (size_t parameter = 0; parameter < sources.size(); ++parameter) {
    std::optional<size_t> source = sources[parameter];
    if (!source)
      continue;
    const SchemaArgument &argument = schema.arguments[*source];
    for (Constraint constraint : definition->constraints)
      if (constraint.argument == definition->parameters[parameter].name) {
        constraint.argument = argument.name;
        own.push_back(constraint);
      }
    if (definition->lowering.needsConstant(parameter) && !argument.isFlag)
      own.push_back(isStatic(argument.name));
  }
  for (const Constraint &constraint : definition->constraints)
    if (constraint.kind == Constraint::Kind::OutputDType)
      own.push_back(constraint);
  return own;
}

const std::map<std::string, Operator, std::less<>> &operators() {
  static const auto table = parseRegistrations();
  return table;
}

const Operator *findOperator(std::string_view name) {
  auto found = operators().find(name);
  return found == operators().end() ? nullptr : &found->second;
}

bool namesOperator(std::string_view pattern, std::string_view op) {
  return op == pattern || op.substr(0, op.rfind('.')) == pattern;
}

bool decomposes(std::string_view op) {
  std::string list(decompositionLists().front().text);
  std::ranges::replace(list, '\n', ' ');
  return op.starts_with("aten.") &&
         list.find(concat(" ", op.substr(op.find('.') + 1), " ")) != std::string::npos;
}

} // namespace pumice::ops
