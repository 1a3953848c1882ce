#include "Archive/Program.h"

#include "Archive/Examples.h"
#include "Archive/GraphReader.h"
#include "Archive/Guards.h"
#include "Archive/Weights.h"
#include "Bounds.h"
#include "Complex.h"
#include "Encodings.h"
#include "Mutation/Functionalize.h"
#include "Mutation/Layouts.h"
#include "Mutation/Observers.h"
#include "pumice/Support/Scanner.h"

#include <algorithm>
#include <set>

namespace pumice {
namespace {

class ProgramReader {
public:
  explicit ProgramReader(Package &package)
      : package_(package), module_(package.program()["graph_module"]),
        sizes_(package.program()["range_constraints"]), reader_(model_, sizes_),
        weights_(package, reader_, model_), scope_{module_["graph"], model_.nodes},
        paths_(readInputPaths(module_)) {}

  Model read() {
    readInputs();
    ModelList results = reader_.readBody(scope_);
    weights_.unwrapSubclasses();
    readOutputs(results);
    readStructures();
    readGuards();
    sizes_.restrictDerivedSizes(model_);
    narrowToGuards(model_);
    functionalize(model_);
    checkRepeatedExamples(package_, reader_, model_);
    weights_.load();
    freezeIdleObservers(model_);
    spellOutEncodings(model_);
    splitComplexValues(model_);
    return std::move(model_);
  }

private:
  /// A whole argument of `forward` keeps its name; a part of one takes the graph's name for it.
  std::string inputName(size_t position, const Json &spec) const {
    if (position < paths_.size() && paths_[position].size() == 1 &&
        Scanner(paths_[position][0], "").isAtWord())
      return paths_[position][0];
    if (spec.key() == "constant_input")
      return spec["name"].text();
    Json argument = spec["arg"].choice();
    return argument.key() == "as_tensor" ? argument["name"].text() : argument.choice().text();
  }

  void readInputs() {
    std::vector<Json> arguments = scope_.graph["inputs"].items();
    std::vector<Json> specs = module_["signature"]["input_specs"].items();
    if (arguments.size() != specs.size())
      fail(ErrorKind::BadInput, "the signature does not fit the graph; export the model again");
    auto isUsers = [](const Json &spec) {
      return spec.key() == "user_input" || spec.key() == "constant_input";
    };

    UniqueNames names;
    std::vector<std::pair<std::string, Json>> inputs;
    for (size_t position = 0; position < specs.size(); ++position)
      if (Json spec = specs[position].choice(); isUsers(spec))
        inputs.emplace_back(names.claim(inputName(inputs.size(), spec)),
                            arguments[position].choice());
    sizes_.declareInputs(scope_.graph, inputs);

    for (size_t position = 0; position < specs.size(); ++position) {
      Json spec = specs[position].choice();
      ModelArgument value = reader_.define(arguments[position], scope_);
      if (isUsers(spec))
        addInput(inputs[model_.inputs.size()].first, value);
      else if (spec.key() == "parameter" || spec.key() == "buffer" ||
               spec.key() == "tensor_constant")
        addWeight(spec[concat(spec.key(), "_name")].text(), spec["arg"]["name"].text(),
                  spec.key() == "parameter");
      else if (spec.key() != "token" && spec.key() != "custom_obj")
        fail(ErrorKind::Unsupported, "it has an input of the unknown kind '", spec.key(), "'");
    }
  }

  void requireUsable(const ModelArgument &port) const {
    forEachValue(port, [&](ValueRef value) {
      if (const std::string *reason = reader_.whyUnusable(value))
        fail(ErrorKind::Unsupported, *reason);
    });
    if (port.as<ModelList>() || port.as<Subgraph>() || port.as<DType>())
      fail(ErrorKind::Unsupported, "an input or output is not a tensor, a number or a string");
  }

  void addInput(const std::string &name, const ModelArgument &argument) {
    requireUsable(argument);
    if (const auto *ref = argument.as<ValueRef>()) {
      const ModelValue &value = model_[*ref];
      auto isUnknown = [](Expr size) { return size->hasDataSymbol || size.isReal(); };
      if (isUnknown(value.number) || std::ranges::any_of(value.shape, isUnknown))
        fail(ErrorKind::Unsupported, "the input ", name,
             " is a dynamic float or bool, or has sizes that Pumice cannot express; pass a tensor");
      inputPositions_[value.name] = model_.inputs.size();
    }
    model_.inputs.push_back({name, argument});
  }

  void addWeight(const std::string &path, const std::string &name, bool isLearned) {
    const auto *defined = scope_.values[name].as<ValueRef>();
    if (!defined || model_[*defined].kind != PortKind::Tensor)
      fail(ErrorKind::BadInput, path, " is not a tensor; export the model again");
    scope_.values[name] = weights_.declare(path, *defined, isLearned);
  }

  /// A decomposed graph leaves out the `copy_` that ends a mutation, even one that broadcasts or
  /// converts.
  ValueRef copiedInto(const ModelArgument &target, ValueRef source) {
    const auto *destination = target.as<ValueRef>();
    if (!destination || model_[*destination].kind != PortKind::Tensor)
      fail(ErrorKind::BadInput, "an output mutates what is not a tensor; export the model again");
    ModelValue result = model_[*destination];
    if (haveSameType(result, model_[source]) && result.shape == model_[source].shape)
      return source;
    result.name.insert(0, "copy_");
    return reader_.appendNode("aten.copy.default", {{"self", target}, {"src", source}}, result);
  }

  /// The graph has one name for the source and the result of each copy from `firstCopy` on. That is
  /// harmless only if nothing else reads it.
  void refuseAmbiguousCopies(size_t firstCopy) {
    for (ModelNode &copy : std::span(model_.nodes).subspan(firstCopy)) {
      bool isRead = false;
      auto look = [&](ValueRef value) { isRead |= value == *copy.find("src")->as<ValueRef>(); };
      for (const ModelPort &output : model_.outputs)
        forEachValue(output.value, look);
      for (const ModelNode &node : std::span(model_.nodes).first(firstCopy))
        for (const NamedArgument &argument : node.arguments)
          forEachValue(argument.value, look);
      if (isRead)
        copy.obstacle = "it broadcasts or converts, and the graph does not say whether the model "
                        "goes on with its source or its result; save without run_decompositions()";
    }
  }

  void readOutputs(const ModelList &results) {
    std::vector<Json> specs = module_["signature"]["output_specs"].items();
    if (results.size() != specs.size())
      fail(ErrorKind::BadInput, "the signature does not fit the graph; export the model again");
    // The nodes that give an unusable output are refused with their source lines, which says more.
    bool hasObstacles = std::ranges::any_of(
        model_.nodes, [](const ModelNode &node) { return !node.obstacle.empty(); });
    std::vector<ModelPort> mutated;
    size_t archiveNodes = model_.nodes.size();
    for (size_t position = 0; position < specs.size(); ++position) {
      Json spec = specs[position].choice();
      const ModelArgument &result = results[position];
      auto requireKnown = [&](bool isKnown, const std::string &name) {
        if (!isKnown || !result.as<ValueRef>())
          fail(ErrorKind::BadInput, "an output mutates the unknown '", name,
               "'; export the model again");
      };
      if (spec.key() == "user_output") {
        if (!hasObstacles)
          requireUsable(result);
        model_.outputs.push_back({concat("output_", model_.outputs.size()), result});
      } else if (spec.key() == "buffer_mutation" || spec.key() == "parameter_mutation") {
        const std::string &path =
            spec[spec.key() == "buffer_mutation" ? "buffer_name" : "parameter_name"].text();
        ModelWeight *weight = weights_.find(path);
        requireKnown(weight != nullptr, path);
        weight->update = copiedInto(weight->value, *result.as<ValueRef>());
      } else if (spec.key() == "user_input_mutation") {
        const std::string &name = spec["user_input_name"].text();
        requireKnown(inputPositions_.contains(name), name);
        size_t input = inputPositions_[name];
        mutated.push_back({"mutated_" + model_.inputs[input].name,
                           copiedInto(model_.inputs[input].value, *result.as<ValueRef>()), input});
      } else if (spec.key() != "token") {
        fail(ErrorKind::Unsupported, "it has an output of the kind '", spec.key(),
             "'; export the model for inference");
      }
    }
    refuseAmbiguousCopies(archiveNodes);
    model_.outputs.insert(model_.outputs.end(), mutated.begin(), mutated.end());
  }

  void readStructures() {
    std::vector<Json> modules = module_["module_call_graph"].items();
    if (std::optional<Json> signature =
            modules.empty() ? std::nullopt : modules[0].find("signature")) {
      model_.inputStructure = (*signature)["in_spec"].text();
      model_.outputStructure = (*signature)["out_spec"].text();
    }
  }

  void readGuards() {
    std::optional<Json> guards = package_.program().find("guards_code");
    std::set<const ExprNode *> seen;
    for (const Json &code : guards ? guards->items() : std::vector<Json>())
      if (std::optional<Guard> guard = readGuard(code.text(), model_, paths_))
        if (seen.insert(guard->condition.node()).second)
          model_.guards.push_back(std::move(*guard));
  }

  Package &package_;
  Json module_;
  Model model_;
  SizeReader sizes_;
  GraphReader reader_;
  WeightReader weights_;
  GraphReader::Scope scope_;
  std::vector<InputPath> paths_;
  std::map<std::string, size_t> inputPositions_;
};

} // namespace

Model readProgram(Package &package) { return ProgramReader(package).read(); }

} // namespace pumice
