#include "Archive/Program.h"

#include "Archive/GraphReader.h"
#include "Archive/Guards.h"
#include "Complex.h"
#include "Mutation/Functionalize.h"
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
        scope_{module_["graph"], model_.nodes}, paths_(readInputPaths(module_)) {}

  Model read() {
    readInputs();
    readOutputs(reader_.readBody(scope_));
    readStructures();
    readGuards();
    sizes_.restrictDerivedSizes(model_);
    functionalize(model_);
    loadWeights();
    freezeIdleObservers(model_);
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
        addWeight(spec[concat(spec.key(), "_name")].text(), spec["arg"]["name"].text());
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

  void addWeight(const std::string &path, const std::string &name) {
    const auto *defined = scope_.values[name].as<ValueRef>();
    if (!defined || model_[*defined].kind != PortKind::Tensor)
      fail(ErrorKind::BadInput, path, " is not a tensor; export the model again");
    ValueRef ref = *defined;
    Payload payload = package_.payload(path);
    if (payload.isPickled)
      reader_.markUnusable(ref,
                           concat(path, " is a pickled tensor subclass, which Pumice never "
                                        "loads; unwrap it into plain tensors before exporting"));
    else if (model_[ref].shape != Shape(payload.sizes.begin(), payload.sizes.end()) ||
             model_[ref].dtype != archiveDType(payload.dtypeCode).value_or(DType::F32))
      fail(ErrorKind::BadInput, "the data of ", path,
           " has another shape or dtype than the graph expects; export the model again");

    auto [tied, isNew] = weightsByPayload_.try_emplace(payload, model_.weights.size());
    if (isNew)
      model_.weights.push_back({ref, path});
    scope_.values[name] = model_.weights[tied->second].value;
    weightsByPath_[path] = tied->second;
  }

  /// A decomposed graph leaves out the `copy_` that ends a mutation, even one that broadcasts or
  /// converts.
  ValueRef copiedInto(const ModelArgument &target, ValueRef source) {
    const auto *destination = target.as<ValueRef>();
    if (!destination || model_[*destination].kind != PortKind::Tensor)
      fail(ErrorKind::BadInput, "an output mutates what is not a tensor; export the model again");
    ModelValue result = model_[*destination];
    if (result.dtype == model_[source].dtype && result.shape == model_[source].shape)
      return source;
    result.name = reader_.claimName("copy_" + result.name);
    model_.sources.push_back({.name = result.name, .op = "aten.copy.default"});
    model_.nodes.push_back({model_.sources.back().op,
                            {{"self", target}, {"src", source}},
                            {model_.add(std::move(result))},
                            static_cast<NodeId>(model_.sources.size() - 1)});
    return model_.nodes.back().results[0];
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
      auto target = [&](const std::map<std::string, size_t> &positions, std::string_view field) {
        auto found = positions.find(spec[field].text());
        if (found == positions.end() || !result.as<ValueRef>())
          fail(ErrorKind::BadInput, "an output mutates the unknown '", spec[field].text(),
               "'; export the model again");
        return found->second;
      };
      if (spec.key() == "user_output") {
        if (!hasObstacles)
          requireUsable(result);
        model_.outputs.push_back({concat("output_", model_.outputs.size()), result});
      } else if (spec.key() == "buffer_mutation" || spec.key() == "parameter_mutation") {
        size_t weight = target(weightsByPath_,
                               spec.key() == "buffer_mutation" ? "buffer_name" : "parameter_name");
        model_.weights[weight].update =
            copiedInto(model_.weights[weight].value, *result.as<ValueRef>());
      } else if (spec.key() == "user_input_mutation") {
        size_t input = target(inputPositions_, "user_input_name");
        mutated.push_back({"mutated_" + model_.inputs[input].name,
                           copiedInto(model_.inputs[input].value, *result.as<ValueRef>()), input});
      } else if (spec.key() != "token") {
        fail(ErrorKind::Unsupported, "it has an output of the kind '", spec.key(),
             "'; export the model for inference");
      }
    }
    for (ModelNode &copy : std::span(model_.nodes).subspan(archiveNodes))
      if (std::ranges::any_of(model_.outputs, [&](const ModelPort &output) {
            const auto *returned = output.value.as<ValueRef>();
            return returned && *returned == *copy.find("src")->as<ValueRef>();
          }))
        copy.obstacle = "it broadcasts or converts, and the graph does not say whether the model "
                        "returns its source or its result; save without run_decompositions()";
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

  /// Drops the weights that nothing uses, and reads the others.
  void loadWeights() {
    std::vector<bool> used = model_.usedValues();
    std::erase_if(model_.weights, [&](const ModelWeight &weight) {
      return !used[static_cast<size_t>(weight.value)];
    });
    std::map<std::string, std::vector<std::pair<Payload, const ModelWeight *>>> byStorage;
    for (ModelWeight &weight : model_.weights) {
      const ModelValue &value = model_[weight.value];
      if (reader_.whyUnusable(weight.value)) {
        static constexpr std::byte kZeros[sizeof(double)] = {};
        weight.data = {nullptr, kZeros, std::vector<int64_t>(value.shape.size())};
        continue;
      }
      Payload payload = package_.payload(weight.path);
      if (value.isComplex)
        payload.addAxisOfParts();
      weight.data = package_.load(payload, value.dtype, weight.path);
      for (const auto &[other, otherWeight] : byStorage[payload.entry])
        if ((weight.update || otherWeight->update) && payload.offset < other.end() &&
            other.offset < payload.end())
          fail(ErrorKind::Unsupported, weight.path, " and ", otherWeight->path,
               " overlap in memory and the model changes one; keep one, and take the view in "
               "forward");
      byStorage[payload.entry].emplace_back(payload, &weight);
    }
  }

  Package &package_;
  Json module_;
  Model model_;
  SizeReader sizes_;
  GraphReader reader_;
  GraphReader::Scope scope_;
  std::vector<InputPath> paths_;
  std::map<std::string, size_t> inputPositions_;
  std::map<std::string, size_t> weightsByPath_;
  std::map<Payload, size_t> weightsByPayload_;
};

} // namespace

Model readProgram(Package &package) { return ProgramReader(package).read(); }

} // namespace pumice
