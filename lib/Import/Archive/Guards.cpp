#include "Archive/Guards.h"

#include "Archive/PythonExpr.h"
#include "Limits.h"

#include <algorithm>
#include <utility>

namespace pumice {
namespace {

/// The keys of a container's children, or nothing if they go by position.
std::vector<std::string> childKeys(const Json &spec, const Json &graphModule) {
  std::optional<Json> context = spec.find("context");
  if (!context || !context->isText())
    return {};
  const std::string &type = spec["type"].text();
  std::optional<JsonDocument> document;
  std::optional<Json> keys;
  if (type == "collections.namedtuple") {
    std::optional<Json> tuples = graphModule.find("treespec_namedtuple_fields");
    if (std::optional<Json> fields = tuples ? tuples->find(context->text()) : std::nullopt)
      keys = (*fields)["field_names"];
  } else if (context->text().starts_with('[')) {
    keys = document.emplace(context->text(), "in_spec").root();
    // A dataclass lists the fields that it has, then those that are None.
    if (std::vector<Json> parts = keys->items(); !parts.empty() && parts[0].isArray())
      keys = parts[0];
  }
  std::vector<std::string> names;
  for (const Json &key : keys ? keys->items() : std::vector<Json>())
    names.push_back(key.isText() ? key.text() : key.isInteger() ? toString(key.integer()) : "");
  return names;
}

void collectPaths(const Json &spec, const Json &graphModule, InputPath &path,
                  std::vector<InputPath> &paths) {
  if (!spec.find("type"))
    return paths.push_back(path);
  if (path.size() > kMaxModelNesting)
    fail(ErrorKind::BadInput, "the inputs are nested more than ", kMaxModelNesting, " levels deep");
  std::vector<std::string> keys = childKeys(spec, graphModule);
  std::vector<Json> children = spec["children_spec"].items();
  for (size_t child = 0; child < children.size(); ++child) {
    path.push_back(child < keys.size() ? keys[child] : toString(child));
    collectPaths(children[child], graphModule, path, paths);
    path.pop_back();
  }
}

/// One for each leaf. It has none unless a container on the way to it names its children.
void collectKeys(const Json &spec, const Json &graphModule, InputPath &path, bool isNamed,
                 std::vector<std::optional<std::string>> &found) {
  if (!spec.find("type"))
    return found.push_back(isNamed ? std::optional(join(path, ".")) : std::nullopt);
  if (path.size() > kMaxModelNesting)
    fail(ErrorKind::BadInput, "the results are nested more than ", kMaxModelNesting,
         " levels deep");
  std::vector<std::string> keys = childKeys(spec, graphModule);
  std::vector<Json> children = spec["children_spec"].items();
  for (size_t child = 0; child < children.size(); ++child) {
    path.push_back(child < keys.size() ? keys[child] : toString(child));
    collectKeys(children[child], graphModule, path, isNamed || child < keys.size(), found);
    path.pop_back();
  }
}

std::optional<size_t> findInput(const InputPath &written, const std::vector<InputPath> &paths) {
  std::vector<InputPath> spellings = {written};
  if (written.size() > 1) {
    // `*inputs` are listed as `inputs_0` and so on, and `**options` under their keys alone.
    InputPath rest(written.begin() + 1, written.end());
    spellings.push_back(rest);
    spellings.back()[0] = concat(written[0], "_", written[1]);
    spellings.push_back(rest);
  }
  for (const InputPath &spelling : spellings)
    if (auto found = std::ranges::find(paths, spelling); found != paths.end())
      return found - paths.begin();
  for (size_t position = 0; position < paths.size(); ++position)
    if (written == InputPath{"flat_args", toString(position)})
      return position;
  return std::nullopt;
}

class GuardReader {
public:
  GuardReader(const std::string &code, const Model &model, const std::vector<InputPath> &paths)
      : code_(code), in_(code, "a guard"), model_(model), paths_(paths) {}

  std::optional<Guard> read() {
    ModelNumber value = parsePythonExpr(in_, [&](std::string_view name) {
      return name == "L" ? std::optional(inputNumber(name.data() - code_.data())) : std::nullopt;
    });
    Expr holds = negation(isEqual(value.value, 0));
    if (provably(holds) || holds->hasDataSymbol)
      return std::nullopt;
    return Guard{holds,
                 concat("the model was traced for calls where ", message_, code_.substr(copied_),
                        "; export it with an example like this call")};
  }

private:
  bool isAtProperty() {
    return in_.isAt(".size(") || in_.isAt(".stride(") || in_.isAt(".storage_offset(");
  }

  const ModelPort &input(size_t start) {
    InputPath path;
    while (!isAtProperty() && (in_.isAt("[") || in_.isAt("."))) {
      if (in_.accept(".")) {
        path.emplace_back(in_.word());
        continue;
      }
      in_.expect("[");
      path.push_back(in_.isAt("'") || in_.isAt("\"") ? in_.string() : toString(in_.integer()));
      in_.expect("]");
    }
    std::optional<size_t> position = findInput(path, paths_);
    if (!position || *position >= model_.inputs.size())
      in_.errorAt(start, "this is none of the model's inputs", ErrorKind::Unsupported);
    return model_.inputs[*position];
  }

  size_t axis(size_t rank) {
    size_t start = in_.position();
    int64_t axis = in_.integer();
    if (axis < 0 || std::cmp_greater_equal(axis, rank))
      in_.errorAt(start, concat("the input has ", rank, " axes"));
    in_.expect("]");
    return axis;
  }

  /// Reads the rest of a reference to an input, and copies it to the message in the user's terms.
  ModelNumber inputNumber(size_t start) {
    const ModelPort &port = input(start);
    const auto *ref = port.value.as<ValueRef>();
    const ModelValue *value = ref ? &model_[*ref] : nullptr;
    bool isTensor = value && value->kind == PortKind::Tensor;
    std::string name = port.name;
    ModelNumber number;
    if (const auto *baked = port.value.as<ModelNumber>()) {
      number = *baked;
    } else if (value && !isTensor) {
      number = {value->number, value->kind};
    } else if (isTensor && in_.accept(".size()[")) {
      size_t position = axis(value->shape.size());
      number = {value->shape[position]};
      name += concat(":", position);
    } else if (isTensor && in_.accept(".stride()[")) {
      size_t position = axis(value->shape.size());
      number = {value->layout.value().strides[position]};
      name += concat(".stride(", position, ")");
    } else if (isTensor && in_.accept(".storage_offset()")) {
      number = {value->layout.value().offset};
      name += ".storage_offset()";
    } else {
      in_.errorAt(start, "only sizes and integers can be checked", ErrorKind::Unsupported);
    }
    message_ += code_.substr(copied_, start - copied_) + name;
    copied_ = start + in_.since(start).size();
    return number;
  }

  const std::string &code_;
  Scanner in_;
  const Model &model_;
  const std::vector<InputPath> &paths_;
  std::string message_;
  size_t copied_ = 0;
};

} // namespace

std::vector<InputPath> readInputPaths(const Json &graphModule) {
  std::vector<InputPath> paths;
  std::vector<Json> modules = graphModule["module_call_graph"].items();
  std::optional<Json> signature = modules.empty() ? std::nullopt : modules[0].find("signature");
  if (!signature)
    return paths;
  JsonDocument spec((*signature)["in_spec"].text(), "in_spec");
  std::vector<Json> versionAndTree = spec.root().items();
  if (versionAndTree.size() != 2)
    fail(ErrorKind::BadInput, "'in_spec' should be a version and a tree; export the model again");
  InputPath path;
  collectPaths(versionAndTree[1], graphModule, path, paths);

  // The tree is a pair: the positional arguments, and the keyword arguments by name.
  std::optional<Json> listed = signature->find("forward_arg_names");
  std::vector<Json> names = listed ? listed->items() : std::vector<Json>();
  for (InputPath &input : paths) {
    if (input.size() < 2)
      continue;
    for (size_t position = 0; input[0] == "0" && position < names.size(); ++position)
      if (input[1] == toString(position))
        input[1] = names[position].text();
    input.erase(input.begin());
  }
  return paths;
}

void readOutputKeys(const Json &graphModule, Model &model) {
  if (model.outputStructure.empty())
    return;
  JsonDocument spec(model.outputStructure, "out_spec");
  std::vector<Json> versionAndTree = spec.root().items();
  std::vector<std::optional<std::string>> keys;
  if (InputPath path; versionAndTree.size() == 2)
    collectKeys(versionAndTree[1], graphModule, path, false, keys);
  for (size_t output = 0; output < std::min(keys.size(), model.outputs.size()); ++output)
    model.outputs[output].key = keys[output];
}

std::optional<Guard> readGuard(const std::string &code, const Model &model,
                               const std::vector<InputPath> &paths) {
  return GuardReader(code, model, paths).read();
}

} // namespace pumice
