#include "Registry/Binding.h"

namespace pumice::ops {
namespace {

std::string describeRanks(const Constraint &constraint) {
  if (constraint.highestRank == kAnyRank)
    return concat(constraint.lowestRank, " or more");
  if (constraint.lowestRank == constraint.highestRank)
    return concat(constraint.lowestRank);
  return concat(constraint.lowestRank, " to ", constraint.highestRank);
}

/// What in `argument` breaks the constraint, if anything does.
std::optional<std::string> offendingValue(const Constraint &constraint, const Argument &argument) {
  for (const Argument &item : argument.items)
    if (std::optional<std::string> value = offendingValue(constraint, item))
      return value;
  if (constraint.kind == Constraint::Kind::Static && argument.kind == Argument::Kind::Number &&
      !argument.number.constant())
    return concat("is ", argument.number.value);
  if (!argument.tensor)
    return std::nullopt;
  DType dtype = argument.tensor->dtype();
  if (constraint.kind == Constraint::Kind::InputDType && !constraint.dtypes.contains(dtype))
    return concat("is ", dtype);
  size_t rank = argument.tensor->rank();
  if (rank < constraint.lowestRank || rank > constraint.highestRank)
    return concat("has rank ", rank);
  return std::nullopt;
}

} // namespace

std::string toString(DTypeSet set) {
  std::vector<DType> members;
  for (unsigned number = 0; number < kDTypeCount; ++number)
    if (auto dtype = static_cast<DType>(number); set.contains(dtype))
      members.push_back(dtype);
  return join(members, "|");
}

std::string toString(const Constraint &constraint) {
  if (constraint.kind == Constraint::Kind::OutputDType)
    return concat("result ", constraint.output, " must be ", constraint.dtypes);
  if (constraint.kind == Constraint::Kind::InputDType)
    return concat(constraint.argument, " must be ", constraint.dtypes);
  if (constraint.kind == Constraint::Kind::Rank)
    return concat(constraint.argument, " must have rank ", describeRanks(constraint));
  return concat(constraint.argument, " must be the same at every call");
}

std::optional<std::string> findBreach(const Constraint &constraint,
                                      std::span<const Argument> arguments,
                                      std::span<const DType> results) {
  if (constraint.kind == Constraint::Kind::OutputDType && constraint.output < results.size() &&
      !constraint.dtypes.contains(results[constraint.output]))
    return concat(constraint, ", but is ", results[constraint.output]);
  for (const Argument &argument : arguments)
    if (argument.name == constraint.argument)
      if (std::optional<std::string> value = offendingValue(constraint, argument))
        return concat(constraint, ", but ", *value);
  return std::nullopt;
}

} // namespace pumice::ops
