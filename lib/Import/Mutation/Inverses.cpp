#include "Mutation/Inverses.h"

#include "Mutation/Layouts.h"
#include "pumice/Support/Error.h"

namespace pumice {
namespace {

/// The view's node, with `base` in place of what it viewed.
ModelNode viewing(const View &view, ValueRef base) {
  ModelNode node = *view.node;
  for (NamedArgument &argument : node.arguments)
    argument.value = replaceValues(argument.value,
                                   [&](ValueRef ref) { return ref == view.of.base ? base : ref; });
  return node;
}

ModelList inversePermutation(const ModelArgument *dims) {
  const auto *list = dims ? dims->as<ModelList>() : nullptr;
  ModelList inverse(list ? list->size() : 0);
  for (size_t axis = 0; axis < inverse.size(); ++axis)
    if (const auto *dim = (*list)[axis].as<ModelNumber>(); dim && dim->value.constant())
      inverse[mod(dim->value, inverse.size()).constant().value_or(0)] = ModelNumber{axis};
  return inverse;
}

ModelArgument dimOf(const ModelNode &node) {
  return node.find("dim") ? *node.find("dim") : ModelNumber{0};
}

ValueRef flattened(NodeWriter &out, ValueRef tensor) {
  ModelValue value = out.model()[tensor];
  return out.append("aten.flatten.using_ints", {{"self", tensor}},
                    withShape(value, {product(value.shape)}));
}

ValueRef reshapedAs(NodeWriter &out, ValueRef tensor, ValueRef other) {
  return out.append("aten.reshape_as.default", {{"self", tensor}, {"other", other}},
                    withTypeOf(out.model()[other], out.model()[tensor]));
}

/// The complex tensor `base`, with `written` as one of its parts.
ValueRef withPart(NodeWriter &out, ValueRef base, ValueRef written, bool isImaginary) {
  ValueRef kept = out.append(isImaginary ? "aten.real.default" : "aten.imag.default",
                             {{"self", base}}, out.model()[written]);
  return out.append(
      "aten.complex.default",
      {{"real", isImaginary ? kept : written}, {"imag", isImaginary ? written : kept}},
      out.model()[base]);
}

} // namespace

std::vector<ValueRef> retakeView(NodeWriter &out, const View &view, ValueRef base) {
  ModelNode node = viewing(view, base);
  for (size_t position = 0; position < node.results.size(); ++position) {
    ModelValue value = out.model()[node.results[position]];
    if (operandBehind(*view.node, position) == view.of.base &&
        haveSameType(value, out.model()[view.of.base]))
      value = withTypeOf(value, out.model()[base]);
    node.results[position] = out.valueLike(std::move(value));
  }
  out.nodes().push_back(node);
  return node.results;
}

ValueRef followIfShared(NodeWriter &out, const View &view, ValueRef own, ValueRef other) {
  ValueRef isShared =
      out.append("aten.scalar_tensor.default",
                 {{"s", ModelNumber{view.of.when, PortKind::Boolean}}, {"dtype", DType::Bool}},
                 {.name = "is_view", .dtype = DType::Bool});
  ValueRef shared = reshapedAs(out, other, own);
  return out.append("aten.where.self", {{"condition", isShared}, {"self", shared}, {"other", own}},
                    out.model()[own]);
}

ValueRef undoView(NodeWriter &out, const View &view, ValueRef base, ValueRef written) {
  ModelValue result = out.model()[view.of.base];
  const ModelNode &node = *view.node;
  auto scatter = [&](std::string op) {
    std::vector<NamedArgument> arguments = viewing(view, base).arguments;
    arguments.insert(arguments.begin() + 1, {"src", written});
    return out.append(std::move(op), std::move(arguments), result);
  };
  switch (view.of.kind) {
  case ViewKind::Identity:
    return written;
  case ViewKind::Reshape:
    return reshapedAs(out, written, base);
  case ViewKind::SwapsAxes:
  case ViewKind::Conjugate:
  case ViewKind::Negated:
    return out.append(node.op, viewing(view, written).arguments, result);
  case ViewKind::Permute:
    return out.append(node.op, {{"self", written}, {"dims", inversePermutation(node.find("dims"))}},
                      result);
  case ViewKind::Slice:
    return scatter("aten.slice_scatter.default");
  case ViewKind::Select:
    return scatter("aten.select_scatter.default");
  case ViewKind::Diagonal:
    return scatter("aten.diagonal_scatter.default");
  case ViewKind::Unbind:
    return out.append("aten.select_scatter.default",
                      {{"self", base},
                       {"src", written},
                       {"dim", dimOf(node)},
                       {"index", ModelNumber{view.position}}},
                      result);
  case ViewKind::Split: {
    std::vector<ValueRef> pieces = retakeView(out, view, base);
    pieces[view.position] = written;
    return out.append("aten.cat.default",
                      {{"tensors", ModelList(pieces.begin(), pieces.end())}, {"dim", dimOf(node)}},
                      result);
  }
  case ViewKind::Bitcast:
    return out.append(node.op, {{"self", written}, {"dtype", result.dtype}}, result);
  case ViewKind::Pairs:
    return out.append(result.isComplex() ? "aten.view_as_complex.default"
                                         : "aten.view_as_real.default",
                      {{"self", written}}, result);
  case ViewKind::Part:
    return withPart(out, base, written, atenName(node.op) == "imag");
  case ViewKind::Other:
  case ViewKind::Repeating:
    break;
  }
  fail(ErrorKind::Internal, node.op, " has no direct inverse");
}

ValueRef undoViews(NodeWriter &out, std::span<const View> chain, ValueRef base, ValueRef written) {
  ValueRef elements = flattened(out, base);
  ModelValue flat = out.model()[elements];
  ValueRef count =
      out.append("aten.sym_size.int", {{"self", elements}, {"dim", ModelNumber{0}}},
                 {.name = "count", .kind = PortKind::Integer, .number = flat.shape[0]});
  ValueRef positions = out.append("aten.arange.default", {{"end", count}},
                                  {.name = "positions", .dtype = DType::I64, .shape = flat.shape});
  positions = reshapedAs(out, positions, base);
  for (const View &view : chain) {
    if (view.of.kind != ViewKind::Identity) {
      positions = retakeView(out, view, positions)[view.position];
      out.nodes().back().source = out.source();
    }
  }
  ValueRef updated = out.append(
      "aten.index_put.default",
      {{"self", elements}, {"indices", ModelList{positions}}, {"values", written}}, flat);
  return reshapedAs(out, updated, base);
}

} // namespace pumice
