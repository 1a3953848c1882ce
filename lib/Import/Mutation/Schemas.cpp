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

/// Some views mean more for a complex tensor than for a real one.
std::optional<ViewKind> certainView(std::string_view op, bool isComplex) {
  OperatorTraits traits = traitsOf(op);
  if (!isComplex)
    return traits.view;
  if (traits.parts == PartRule::Conjugates)
    return ViewKind::Conjugate;
  std::optional<ViewKind> onParts = traitsOf(complexFormOf(op)).view;
  return onParts ? onParts : traits.view;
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

std::string complexFormOf(std::string_view op) {
  return concat("complex", op.substr(op.find('.')));
}

bool holdsData(std::string_view argument) {
  return argument != "index" && argument != "indices" && argument != "mask" &&
         argument != "repeats" && argument != "tensor_indices_or_sections" && argument != "start";
}

std::optional<ValueRef> takeDestination(ModelNode &node) {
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
  if (traitsOf(node.op).view || (name.ends_with("dropout") && dropsNothing(node)))
    return std::nullopt;
  return *self.value.as<ValueRef>();
}

ReadTime readTimeOf(std::string_view op, std::string_view argument) {
  if (atenName(op).ends_with("fill") && argument == "value")
    return ReadTime::BeforeWriting;
  return traitsOf(op).readsAnywhere && argument != "self" && argument != "mask"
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
      certainView(node.op, model[*base].isComplex() || result.isComplex());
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
  const ModelArgument *format = node.find("memory_format");
  return traitsOf(node.op).copiesIfItMust ||
         (atenName(node.op) == "to" && format && !format->isNone());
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
