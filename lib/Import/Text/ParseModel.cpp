#include "Limits.h"
#include "Mutation/Functionalize.h"
#include "pumice/IR/Syntax.h"
#include "pumice/Import/TextForm.h"

#include <algorithm>
#include <set>
#include <utility>

namespace pumice {
namespace {

class ModelParser {
public:
  ModelParser(std::string_view text, const std::string &origin) : in_(text, origin) {}

  Model parse() {
    isTraced_ = in_.accept("traced");
    in_.expect("model");
    in_.expect("{");
    while (!in_.accept("}"))
      statement();
    in_.expectEnd();
    if (isTraced_)
      functionalize(model_);
    return std::move(model_);
  }

private:
  void statement() {
    if (in_.acceptDeclaration(model_.sources, model_.guards, model_.inputStructure,
                              model_.outputStructure))
      return;
    if (in_.accept("input")) {
      model_.inputs.push_back(input());
    } else if (in_.accept("weight")) {
      model_.weights.push_back(weight());
    } else if (in_.accept("update")) {
      update();
    } else if (in_.accept("output")) {
      ModelPort output{.value = portValue()};
      in_.outputSuffix(output, model_.outputs.size(), model_.inputs);
      model_.outputs.push_back(std::move(output));
    } else {
      model_.nodes.push_back(node());
    }
  }

  ValueRef reference() {
    size_t start = in_.position();
    in_.expect("%");
    auto found = scope_.find(in_.name());
    if (found == scope_.end())
      in_.errorAt(start, concat(in_.since(start), " is not defined here"));
    return found->second;
  }

  void readType(ModelValue &value) {
    size_t start = in_.position();
    if (auto number = in_.acceptNumber()) {
      std::tie(value.kind, value.number) = *number;
      return;
    }
    if (in_.accept("none")) {
      value.kind = PortKind::None;
      return;
    }
    value.dtype = in_.dtype();
    value.shape = in_.shape();
    if (value.shape.size() > kMaxModelRank)
      in_.errorAt(start, concat("more than ", kMaxModelRank, " axes"));
    value.isChannelsLast = in_.accept("channels_last");
    if (isTraced_ && in_.accept("strides")) {
      value.layout = {in_.shape(), in_.accept("offset") ? in_.integerExpr() : 0};
      if (value.layout->strides.size() != value.shape.size())
        in_.errorAt(start, "expected a stride for each axis");
    }
  }

  /// The value stays out of scope until it is defined.
  ValueRef declaration() {
    size_t start = in_.position();
    in_.expect("%");
    ModelValue value{in_.name()};
    if (!names_.insert(value.name).second)
      in_.errorAt(start, concat(in_.since(start), " is already defined"));
    in_.expect(":");
    readType(value);
    return model_.add(std::move(value));
  }

  ValueRef define(ValueRef ref) { return scope_[model_[ref].name] = ref; }

  ModelArgument portValue() {
    size_t start = in_.position();
    ModelArgument value = argument();
    if (value.as<ModelList>() || value.as<Subgraph>() || value.as<DType>())
      in_.errorAt(start, "expected a value, a number, a string or none");
    return value;
  }

  ModelPort input() {
    if (in_.isAt("%")) {
      ValueRef ref = define(declaration());
      return {in_.accept("as") ? in_.name() : model_[ref].name, ref};
    }
    std::string name = in_.name();
    in_.expect("=");
    if (in_.isAt("%"))
      in_.error("expected the constant that was baked into the graph");
    return {name, portValue()};
  }

  ModelWeight weight() {
    ValueRef ref = define(declaration());
    if (model_[ref].kind != PortKind::Tensor)
      in_.error("a weight must be a tensor");
    in_.expect("=");
    TensorData data = in_.elements(model_[ref].dtype, model_[ref].shape);
    return {ref, in_.accept("as") ? in_.name() : model_[ref].name, data};
  }

  void update() {
    size_t start = in_.position();
    auto state = std::ranges::find(model_.weights, reference(), &ModelWeight::value);
    if (state == model_.weights.end())
      in_.errorAt(start, "only a weight can be updated");
    in_.expect("=");
    state->update = reference();
  }

  Subgraph block() {
    auto outer = std::exchange(scope_, {});
    auto block = std::make_shared<ModelBlock>();
    in_.list(")", [&] { block->parameters.push_back(define(declaration())); });
    in_.expect("{");
    while (!in_.accept("yield"))
      block->nodes.push_back(node());
    in_.expect("[");
    in_.list("]", [&] { block->results.push_back(portValue()); });
    in_.expect("}");
    scope_ = std::move(outer);
    return block;
  }

  ModelArgument argument() {
    Scanner::Nested nested(in_);
    if (in_.isAt("%"))
      return reference();
    if (in_.peek() == '"')
      return in_.string();
    if (in_.accept("none"))
      return {};
    if (bool isTrue = in_.accept("true"); isTrue || in_.accept("false"))
      return ModelNumber{isTrue, PortKind::Boolean};
    if (auto number = in_.acceptNumber())
      return ModelNumber{number->second, number->first};
    if (std::optional<DType> dtype = in_.acceptDType())
      return *dtype;
    if (in_.accept("[")) {
      ModelList items;
      in_.list("]", [&] { items.push_back(argument()); });
      return items;
    }
    if (in_.isAtWord() && !in_.isAt("inf") && !in_.isAt("nan"))
      in_.error("expected an argument");
    std::variant<int64_t, double> number = in_.number();
    return number.index() == 0 ? ModelNumber{std::get<0>(number)}
                               : ModelNumber{Expr::real(std::get<1>(number)), PortKind::Real};
  }

  NamedArgument namedArgument() {
    Scanner::Nested nested(in_);
    size_t start = in_.position();
    std::string name(in_.isAtWord() ? in_.word() : "");
    if (!in_.accept("=")) {
      name.clear();
      in_.moveTo(start);
    }
    return {name, in_.accept("block(") ? block() : argument()};
  }

  ModelNode node() {
    ModelNode node;
    if (in_.isAt("%"))
      in_.list("=", [&] { node.results.push_back(declaration()); });
    if (!in_.isAtWord() && in_.peek() != '"')
      in_.error(node.results.empty() ? "expected a statement" : "expected an operator");
    node.op = in_.name();
    in_.expect("(");
    in_.list(")", [&] { node.arguments.push_back(namedArgument()); });
    node.inPlace = in_.accept("in_place");
    if (in_.accept("obstacle"))
      node.obstacle = in_.string();
    if (in_.accept("from")) {
      node.source = in_.node();
    } else {
      node.source = model_.sources.size();
      model_.sources.push_back(
          {node.results.empty() ? node.op : model_[node.results[0]].name, node.op});
    }
    for (ValueRef result : node.results)
      define(result);
    return node;
  }

  SyntaxReader in_;
  Model model_;
  bool isTraced_ = false;
  std::set<std::string> names_;
  std::map<std::string, ValueRef> scope_;
};

} // namespace

bool isModelText(std::string_view text) {
  Scanner in(text, {});
  in.accept("traced");
  return in.accept("model") && in.isAt("{");
}

Model parseModel(std::string_view text, const std::string &origin) {
  return ModelParser(text, origin).parse();
}

} // namespace pumice
