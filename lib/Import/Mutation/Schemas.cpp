#include "Mutation/Schemas.h"

#include "Mutation/Layouts.h"
#include "Mutation/NodeWriter.h"
#include "pumice/Support/Text.h"

#include <llvm/ADT/StringRef.h>

#include <algorithm>
#include <map>
#include <set>

namespace pumice {
namespace {

/// The functional forms that dropping the underscore or the `out` does not give.
std::string irregularForm(const std::string &regular) {
  static const std::map<std::string_view, std::string_view> forms = {
      {"bernoulli.float", "bernoulli.p"},
      {"float_power.Scalar", "float_power.Tensor_Scalar"},
      {"float_power.Tensor", "float_power.Tensor_Tensor"},
      {"floor_divide.Tensor", "floor_divide.default"},
      {"ldexp.default", "ldexp.Tensor"},
      {"normal.default", "normal_functional.default"},
      {"pow.Scalar", "pow.Tensor_Scalar"},
      {"pow.Tensor", "pow.Tensor_Tensor"},
      {"transpose.default", "transpose.int"},
      {"add.default", "add.Tensor"},
      {"sub.default", "sub.Tensor"},
      {"mul.default", "mul.Tensor"},
      {"div.default", "div.Tensor"},
      {"sum.IntList", "sum.dim_IntList"},
  };
  auto found = forms.find(regular);
  return concat("aten.", found == forms.end() ? regular : found->second);
}

std::optional<ValueRef> takeOutArgument(ModelNode &node, std::string_view name,
                                        std::string_view overload) {
  auto out = std::ranges::find(node.arguments, "out", &NamedArgument::name);
  if (out == node.arguments.end() || !out->value.as<ValueRef>() || !overload.ends_with("out"))
    return std::nullopt;
  ValueRef destination = *out->value.as<ValueRef>();
  node.arguments.erase(out);
  node.op = irregularForm(
      concat(name, ".", overload == "out" ? "default" : overload.substr(0, overload.size() - 4)));
  return destination;
}

std::optional<ViewKind> certainView(std::string_view name) {
  using enum ViewKind;
  static const std::map<std::string_view, ViewKind> views = {
      {"alias", Identity},
      {"detach", Identity},
      {"lift_fresh", Identity},
      {"positive", Identity},
      {"real", Identity},
      {"conj", Identity},
      {"resolve_conj", Identity},
      {"resolve_neg", Identity},
      {"view", Reshape},
      {"view_as", Reshape},
      {"_unsafe_view", Reshape},
      {"squeeze", Reshape},
      {"unsqueeze", Reshape},
      {"unflatten", Reshape},
      {"atleast_1d", Reshape},
      {"atleast_2d", Reshape},
      {"atleast_3d", Reshape},
      {"t", SwapsAxes},
      {"transpose", SwapsAxes},
      {"swapaxes", SwapsAxes},
      {"swapdims", SwapsAxes},
      {"mT", SwapsAxes},
      {"mH", SwapsAxes},
      {"adjoint", SwapsAxes},
      {"numpy_T", SwapsAxes},
      {"matrix_H", SwapsAxes},
      {"permute", Permute},
      {"slice", Slice},
      {"select", Select},
      {"diagonal", Diagonal},
      {"unbind", Unbind},
      {"split", Split},
      {"split_with_sizes", Split},
      {"chunk", Split},
      {"unsafe_split", Split},
      {"unsafe_split_with_sizes", Split},
      {"unsafe_chunk", Split},
      {"as_strided", Repeating},
      {"broadcast_tensors", Repeating},
      {"broadcast_to", Repeating},
      {"dsplit", Other},
      {"expand", Repeating},
      {"expand_as", Repeating},
      {"hsplit", Other},
      {"linalg_diagonal", Other},
      {"meshgrid", Repeating},
      {"moveaxis", Other},
      {"movedim", Other},
      {"narrow", Other},
      {"tensor_split", Other},
      {"unfold", Repeating},
      {"vsplit", Other},
      {"data", Identity},
      {"_reshape_alias", Reshape},
      {"_conj", Identity},
      {"_neg_view", Negated},
      {"_add_batch_dim", Other},
      {"_remove_batch_dim", Other},
      {"imag", Part},
      {"view_as_real", Pairs},
      {"view_as_complex", Pairs},
  };
  auto found = views.find(name);
  return found == views.end() ? std::nullopt : std::optional(found->second);
}

bool dropsNothing(const ModelNode &dropout) {
  const ModelArgument *share = dropout.find("p");
  const ModelNumber *number = share ? share->as<ModelNumber>() : nullptr;
  return !isTrue(dropout.find("train")) ||
         (number && (number->value == Expr(0) || number->value == Expr::real(0)));
}

/// Whether an equation of one operand keeps each of its labels.
bool sumsNothing(const ModelArgument *equation) {
  const auto *text = equation ? equation->as<std::string>() : nullptr;
  if (!text)
    return false;
  auto [operand, result] = llvm::StringRef(*text).split("->");
  return std::ranges::all_of(operand, [&](char label) {
    return label == ' ' ||
           (text->find("->") == std::string::npos ? label == '.' || operand.count(label) == 1
                                                  : result.contains(label));
  });
}

bool convertsNothing(const ModelNode &conversion, const ModelValue &base,
                     const ModelValue &result) {
  return haveSameType(base, result) && !isTrue(conversion.find("copy")) &&
         layoutOf(base).device == layoutOf(result).device;
}

/// For the views that mean more for a complex tensor than for a real one.
std::optional<ViewKind> complexView(std::string_view name) {
  if (name == "conj" || name == "_conj" || name == "mH" || name == "adjoint" || name == "matrix_H")
    return ViewKind::Conjugate;
  return name == "real" ? std::optional(ViewKind::Part) : std::nullopt;
}

/// For the operators that copy only if they must.
std::optional<ViewKind> possibleView(const ModelNode &node, std::string_view name,
                                     const ModelValue &base, const ModelValue &result) {
  if ((name == "to" || name == "type_as") && convertsNothing(node, base, result) &&
      haveSameStrides(base, result))
    return ViewKind::Identity;
  if (name.ends_with("dropout") && name != "native_dropout" && dropsNothing(node))
    return ViewKind::Identity;
  const ModelArgument *list = node.find("tensors");
  bool isAlone = list && list->as<ModelList>() && list->as<ModelList>()->size() == 1;
  if (name == "cartesian_prod" && isAlone)
    return ViewKind::Identity;
  if (name == "einsum" && isAlone && sumsNothing(node.find("equation")))
    return ViewKind::Other;
  if (name == "conj_physical" && !base.isComplex())
    return ViewKind::Identity;
  if (name == "sum_to_size" && base.shape == result.shape && !base.shape.empty())
    return ViewKind::Identity;
  return std::nullopt;
}

/// For the operators whose need to copy depends on sizes.
ViewOf viewIfNoCopyIsNeeded(const ModelNode &node, ValueRef operand, const ModelValue &base,
                            const ModelValue &result) {
  std::string_view name = atenName(node.op);
  ViewOf view{.base = operand, .kind = ViewKind::Reshape, .dependsOnStrides = true};
  if (name == "to") {
    // It goes by the format that the strides suggest, which a size of 1 can make ambiguous.
    view.when = convertsNothing(node, base, result) ? whenStridesAgree(base, result) : 0;
    view.isKnown = negation(view.when);
    return view;
  }
  bool reshapes = name != "ravel" && name != "contiguous";
  // A reshaped copy would be row-major.
  if (reshapes && !isRowMajor(result))
    return view;
  Expr isDense =
      whenStridesAgree(base, name == "contiguous" ? result : withShape(base, base.shape));
  Expr when = reshapes ? whenViewableAs(base, result.shape) : isDense;
  if (!when->hasDataSymbol && holdsFromSmallToLarge(when)) {
    view.kind = name == "contiguous" ? ViewKind::Identity : ViewKind::Reshape;
    view.isKnown = either(when, isEqual(product(base.shape), 0));
  } else {
    view.when = when;
    view.hasTracedStrides = reshapes ? either(negation(when), isDense) : 1;
  }
  return view;
}

} // namespace

bool isTrue(const ModelArgument *flag) {
  return flag && flag->as<ModelNumber>() && flag->as<ModelNumber>()->value != Expr(0);
}

std::string_view atenName(std::string_view op) {
  constexpr std::string_view kPrefix = "aten.";
  if (!op.starts_with(kPrefix))
    return {};
  op.remove_prefix(kPrefix.size());
  return op.substr(0, op.find('.'));
}

std::optional<ValueRef> takeDestination(ModelNode &node) {
  static const std::set<std::string_view> stridesOnly = {
      "as_strided", "detach", "squeeze", "swapaxes", "swapdims", "t", "transpose", "unsqueeze"};
  static const std::set<std::string_view> augmented = {"__iand__", "__ior__", "__ixor__",
                                                       "__ilshift__", "__irshift__"};
  std::string name(atenName(node.op));
  std::string overload = node.op.substr(node.op.rfind('.') + 1);
  if (name.empty() || node.results.size() != 1 || node.arguments.empty())
    return std::nullopt;
  if (augmented.contains(name))
    name.erase(2, 1);
  else if (name.ends_with('_') && !name.ends_with("__"))
    name.pop_back();
  else
    return takeOutArgument(node, name, overload);

  NamedArgument &self = node.arguments[0];
  if (!self.value.as<ValueRef>())
    return std::nullopt;
  if (name == "resize" || name == "resize_as" || name == "set")
    node.obstacle = "it replaces a tensor's storage; make a new tensor instead";
  node.op = irregularForm(concat(name, ".", overload));
  if (name.ends_with("dropout"))
    self.name = "input";
  if (stridesOnly.contains(name) || (name.ends_with("dropout") && dropsNothing(node)))
    return std::nullopt;
  return *self.value.as<ValueRef>();
}

ReadTime readTimeOf(std::string_view op, std::string_view argument) {
  static const std::set<std::string_view> readsElsewhere = {
      "addbmm",    "addmm",      "addmv",       "addr",          "baddbmm",
      "index_add", "index_copy", "index_put",   "index_reduce",  "masked_scatter",
      "put",       "scatter",    "scatter_add", "scatter_reduce"};
  std::string_view name = atenName(op);
  if (name.ends_with("fill") && argument == "value")
    return ReadTime::BeforeWriting;
  return readsElsewhere.contains(name) && argument != "self" && argument != "mask"
             ? ReadTime::Any
             : ReadTime::AtSamePosition;
}

std::optional<ValueRef> operandBehind(const ModelNode &node, size_t position) {
  std::string_view name = atenName(node.op);
  if (name.empty() || node.arguments.empty())
    return std::nullopt;
  const ModelArgument *first = node.find(name == "einsum" ? "tensors" : "self");
  if (!first)
    first = &node.arguments[0].value;
  if (const auto *list = first->as<ModelList>(); list && position < list->size())
    first = &(*list)[position];
  const auto *operand = first->as<ValueRef>();
  return operand ? std::optional(*operand) : std::nullopt;
}

std::optional<ViewOf> findViewed(const Model &model, const ModelNode &node, size_t position) {
  std::string_view name = atenName(node.op);
  std::optional<ValueRef> base = operandBehind(node, position);
  const ModelValue &result = model[node.results[position]];
  if (!base || model[*base].kind != PortKind::Tensor || result.kind != PortKind::Tensor)
    return std::nullopt;
  std::optional<ViewKind> kind =
      node.op == "aten.view.dtype" ? ViewKind::Bitcast : certainView(name);
  if (model[*base].isComplex() && complexView(name))
    kind = complexView(name);
  if (!kind)
    kind = possibleView(node, name, model[*base], result);
  if (kind)
    return ViewOf{*base, *kind};
  if (!copiesIfItMust(node))
    return std::nullopt;
  ViewOf view = viewIfNoCopyIsNeeded(node, *base, model[*base], result);
  return view.when == 0 ? std::nullopt : std::optional(view);
}

bool copiesIfItMust(const ModelNode &node) {
  std::string_view name = atenName(node.op);
  const ModelArgument *format = node.find("memory_format");
  return name == "reshape" || name == "reshape_as" || name == "flatten" || name == "ravel" ||
         name == "contiguous" || (name == "to" && format && !format->isNone());
}

std::optional<ValueRef> formerDestination(const ModelNode &node) {
  std::string_view name = atenName(node.op), former = atenName(node.decomposedFrom);
  if (name.empty() || !former.ends_with('_') || former.substr(0, former.size() - 1) != name)
    return std::nullopt;
  ModelNode inPlace = node;
  inPlace.op = node.decomposedFrom;
  return takeDestination(inPlace);
}

} // namespace pumice
