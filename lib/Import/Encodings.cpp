#include "Encodings.h"

#include "Mutation/NodeWriter.h"
#include "Mutation/Schemas.h"

#include <algorithm>
#include <set>

namespace pumice {
namespace {

bool holdsBits(Encoding encoding) {
  return encoding != Encoding::Plain && encoding != Encoding::Complex;
}

/// The dtype in which an operator computes on such elements.
DType decodedType(Encoding encoding) {
  if (encoding == Encoding::U16)
    return DType::I32;
  return encoding == Encoding::U32 ? DType::I64 : DType::F32;
}

ModelValue decoded(ModelValue value) {
  value.dtype = decodedType(value.encoding);
  value.encoding = Encoding::Plain;
  return value;
}

bool needsValues(const ModelNode &node, const Model &model) {
  std::set<Encoding> encodings;
  auto look = [&](ValueRef value) {
    if (model[value].kind == PortKind::Tensor)
      encodings.insert(model[value].encoding);
  };
  bool isControlFlow = false;
  for (const NamedArgument &argument : node.arguments) {
    isControlFlow |= argument.value.as<Subgraph>() != nullptr;
    if (holdsData(argument.name))
      forEachValue(argument.value, look);
  }
  std::ranges::for_each(node.results, look);
  bool viewsBits = node.op == "aten.view.dtype" || node.op == "aten.view_copy.dtype";
  return std::ranges::any_of(encodings, holdsBits) && !isControlFlow && !viewsBits &&
         (encodings.size() > 1 || traitsOf(node.op).parts != PartRule::Moves);
}

void appendDecoding(ModelNode node, NodeWriter &out) {
  Model &model = out.model();
  auto numberOf = [&](ValueRef value) {
    return ModelNumber{static_cast<int>(model[value].encoding)};
  };
  for (NamedArgument &argument : node.arguments) {
    argument.value = replaceValues(argument.value, [&](ValueRef value) {
      if (!holdsBits(model[value].encoding))
        return value;
      return out.append("pumice.decode", {{"self", value}, {"encoding", numberOf(value)}},
                        decoded(model[value]));
    });
    if (const auto *dtype = argument.value.as<DType>(); dtype && !node.results.empty())
      if (const ModelValue &result = model[node.results[0]];
          holdsBits(result.encoding) && *dtype == result.dtype)
        argument.value = decodedType(result.encoding);
  }
  std::vector<ModelNode> encoders;
  for (ValueRef &result : node.results) {
    if (!holdsBits(model[result].encoding))
      continue;
    ValueRef wide = out.valueLike(decoded(model[result]));
    encoders.push_back(
        {"pumice.encode", {{"self", wide}, {"encoding", numberOf(result)}}, {result}, node.source});
    result = wide;
  }
  out.nodes().push_back(std::move(node));
  out.nodes().insert(out.nodes().end(), encoders.begin(), encoders.end());
}

std::vector<ModelNode> spelledOut(const std::vector<ModelNode> &nodes, Model &model,
                                  UniqueNames &names) {
  NodeWriter out(model, names);
  for (ModelNode node : nodes) {
    out.setSource(node.source);
    for (NamedArgument &argument : node.arguments)
      if (const auto *block = argument.value.as<Subgraph>())
        argument.value = std::make_shared<const ModelBlock>(
            (*block)->parameters, spelledOut((*block)->nodes, model, names), (*block)->results);
    if (needsValues(node, model))
      appendDecoding(std::move(node), out);
    else
      out.nodes().push_back(std::move(node));
  }
  return std::move(out.nodes());
}

} // namespace

void spellOutEncodings(Model &model) {
  if (std::ranges::none_of(model.values, holdsBits, &ModelValue::encoding))
    return;
  UniqueNames names;
  for (const ModelValue &value : model.values)
    names.claim(value.name);
  model.nodes = spelledOut(model.nodes, model, names);
  for (std::vector<ModelPort> *ports : {&model.inputs, &model.outputs})
    for (ModelPort &port : *ports)
      if (const auto *value = port.value.as<ValueRef>(); value && holdsBits(model[*value].encoding))
        port.encoding = model[*value].encoding;
  for (ModelValue &value : model.values)
    if (holdsBits(value.encoding))
      value.encoding = Encoding::Plain;
}

} // namespace pumice
