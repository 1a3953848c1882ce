#include "Complex.h"

#include "Mutation/Schemas.h"
#include "UniqueNames.h"
#include "pumice/Support/Error.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

namespace pumice {
namespace {

/// Operators that are linear in all of their tensors that are not indices, or only read sizes.
bool treatsPartsAlike(std::string_view name) {
  // clang-format off
  static const std::set<std::string_view> names = {
      "_assert_tensor_metadata", "_neg_view", "resolve_neg", "_unsafe_view", "alias", "as_strided", "cat", "chunk", "clone",
      "contiguous", "copy", "cumsum", "detach", "expand", "fft_fftshift", "fft_ifftshift",
      "flatten", "flip", "gather", "index", "index_put", "index_select", "lift_fresh_copy",
      "mean", "movedim", "mT", "narrow", "neg", "permute", "ravel", "repeat", "reshape",
      "reshape_as", "resolve_conj", "roll", "select", "select_scatter", "slice", "slice_scatter",
      "split", "split_with_sizes", "squeeze", "stack", "sum", "sym_numel", "sym_size", "t",
      "transpose", "unbind", "unflatten", "unsqueeze", "view", "zeros", "zeros_like"};
  // clang-format on
  return names.contains(name);
}

class ComplexSplitter {
public:
  explicit ComplexSplitter(Model &model) : model_(model) {
    for (const ModelValue &value : model.values)
      names_.claim(value.name);
  }

  std::vector<ModelNode> split(const std::vector<ModelNode> &nodes) {
    std::vector<ModelNode> result;
    for (ModelNode node : nodes) {
      bool involved = std::ranges::any_of(node.results, [&](ValueRef r) { return isComplex(r); });
      for (NamedArgument &argument : node.arguments) {
        forEachValue(argument.value, [&](ValueRef value) { involved |= isComplex(value); });
        if (const auto *block = argument.value.as<Subgraph>())
          argument.value = std::make_shared<const ModelBlock>(
              (*block)->parameters, split((*block)->nodes), (*block)->results);
      }
      if (!involved || !node.obstacle.empty())
        result.push_back(node);
      else if (treatsPartsAlike(atenName(node.op)) && !mixesRealAndComplex(node))
        appendForEachPart(node, result);
      else
        result.push_back(onParts(node));
    }
    return result;
  }

  void splitWeights() {
    std::vector<ModelWeight> imaginaryParts;
    for (ModelWeight &weight : model_.weights) {
      if (!isComplex(weight.value))
        continue;
      if (weight.update)
        fail(ErrorKind::Unsupported, "the model changes the complex tensor ", weight.path,
             "; keep its torch.view_as_real instead");
      for (int64_t &stride : weight.data.strides)
        stride = (Interval{0, stride} * Interval{0, 2}).upper;
      ModelWeight &part =
          imaginaryParts.emplace_back(imaginary(weight.value), weight.path + ".imag", weight.data);
      if (!part.data.bytes.empty())
        part.data.bytes = part.data.bytes.subspan(byteSize(model_[weight.value].dtype));
    }
    model_.weights.insert(model_.weights.end(), imaginaryParts.begin(), imaginaryParts.end());
  }

private:
  bool isComplex(ValueRef value) const { return model_[value].isComplex(); }

  /// The value itself stands for the real part.
  ValueRef imaginary(ValueRef value) {
    if (auto found = imaginary_.find(value); found != imaginary_.end())
      return found->second;
    ModelValue part = model_[value];
    part.name = names_.claim(part.name + "_imag");
    return imaginary_[value] = model_.add(std::move(part));
  }

  bool mixesRealAndComplex(const ModelNode &node) const {
    bool mixes = false;
    auto visit = [&](ValueRef value) {
      mixes |= model_[value].kind == PortKind::Tensor && !isComplex(value);
    };
    for (const NamedArgument &argument : node.arguments)
      if (argument.name != "index" && argument.name != "indices")
        forEachValue(argument.value, visit);
    std::ranges::for_each(node.results, visit);
    return mixes;
  }

  void appendForEachPart(ModelNode node, std::vector<ModelNode> &nodes) {
    nodes.push_back(node);
    if (node.results.empty() || !isComplex(node.results[0]))
      return;
    for (NamedArgument &argument : node.arguments)
      argument.value = replaceValues(argument.value, [&](ValueRef value) {
        return isComplex(value) ? imaginary(value) : value;
      });
    for (ValueRef &result : node.results)
      result = imaginary(result);
    nodes.push_back(node);
  }

  ModelNode onParts(ModelNode node) {
    if (atenName(node.op).empty()) {
      node.obstacle = "it has a complex operand or result; use torch.view_as_real";
      return node;
    }
    node.op.replace(0, node.op.find('.'), "complex");
    for (NamedArgument &argument : node.arguments)
      argument.value = replaceValues(argument.value, [&](ValueRef value) -> ModelArgument {
        if (isComplex(value))
          return ModelList{value, imaginary(value)};
        return value;
      });
    for (ValueRef result : std::exchange(node.results, {})) {
      node.results.push_back(result);
      if (isComplex(result))
        node.results.push_back(imaginary(result));
    }
    return node;
  }

  Model &model_;
  UniqueNames names_;
  std::map<ValueRef, ValueRef> imaginary_;
};

void refuseComplexPorts(Model &model) {
  for (const ModelPort &input : model.inputs)
    if (const auto *value = input.value.as<ValueRef>(); value && model[*value].isComplex())
      fail(ErrorKind::Unsupported, "the input ", input.name,
           " is complex; pass its torch.view_as_real instead");
  for (const ModelPort &output : model.outputs) {
    const auto *value = output.value.as<ValueRef>();
    if (!value || !model[*value].isComplex())
      continue;
    std::string reason = concat(output.name, " is complex; return its torch.view_as_real instead");
    auto maker = std::ranges::find_if(model.nodes, [&](const ModelNode &node) {
      return std::ranges::count(node.results, *value) != 0;
    });
    if (maker == model.nodes.end())
      fail(ErrorKind::Unsupported, reason);
    maker->obstacle = reason;
  }
}

} // namespace

void splitComplexValues(Model &model) {
  if (std::ranges::none_of(model.values, &ModelValue::isComplex))
    return;
  refuseComplexPorts(model);
  ComplexSplitter splitter(model);
  splitter.splitWeights();
  model.nodes = splitter.split(model.nodes);
  for (ModelValue &value : model.values)
    value.encoding = Encoding::Plain;
}

} // namespace pumice
