// Every operator that has a definition.
#pragma once

#include "pumice/Ops/Definition.h"

#include <map>

namespace pumice::ops {

struct SchemaArgument {
  std::string name;
  /// The 2 of `int[2]`, to which a lone number is repeated. Otherwise 0.
  size_t listLength = 0;
  /// It can hold no size, so it is never symbolic.
  bool isFlag = false;
  std::optional<Argument> defaultValue;
};

struct Schema {
  /// Such as "aten.add.Tensor".
  std::string name;
  std::string text;
  std::vector<SchemaArgument> arguments;
};
Schema parseSchema(std::string_view text);
/// The name that `parseSchema` would give.
std::string operatorNameOf(std::string_view schema);

/// What the operators of a family share.
struct Definition {
  std::vector<SchemaArgument> parameters;
  std::vector<Constraint> constraints;
  Lowering lowering;
};

struct Operator {
  Schema schema;
  std::shared_ptr<const Definition> definition;
  /// For each parameter of the definition, the argument of the schema that it receives.
  std::vector<std::optional<size_t>> sources;

  /// Those that concern this schema, in terms of its own names.
  std::vector<Constraint> constraints() const;
};

/// By name.
const std::map<std::string, Operator, std::less<>> &operators();
/// Null if it has no definition.
const Operator *findOperator(std::string_view name);
/// Whether `pattern` is `op`, or `op` without its overload.
bool namesOperator(std::string_view pattern, std::string_view op);
/// Whether PyTorch's `run_decompositions()` replaces `op`.
bool decomposes(std::string_view op);

} // namespace pumice::ops
