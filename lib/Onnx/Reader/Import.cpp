// From a file to a model: its inputs, their symbols, and its outputs.
#include "Reader/Reader.h"
#include "pumice/Onnx/Onnx.h"

#include <fstream>
#include <llvm/Support/FileSystem.h>

namespace pumice::onnx {
namespace {

/// Converters write these where a size has no name, so equal ones need not be equal sizes.
bool isPlaceholder(const std::string &name) {
  return name.empty() || name == "?" || name == "*" || name == "-1" || name == "None";
}

/// A cache starts empty. Other sizes are at least 1, as in an archive, which keeps indices simple.
bool mayStartEmpty(const GraphDef &graph, const InputDef &input, size_t axis) {
  for (llvm::StringRef name : {input.name.c_str(), (*input.shape)[axis].name.c_str()})
    if (axis > 0 && (name.contains_insensitive("past") || name.contains_insensitive("cache")))
      return true;
  auto rank = static_cast<int64_t>(input.shape->size());
  return std::ranges::any_of(graph.nodes, [&](const NodeDef &node) {
    // The operators of attention take their caches after the query, the key and the value.
    if (node.op.ends_with("Attention") && node.inputs.size() > 3)
      return rank >= 4 && std::cmp_equal(axis, rank - 2) &&
             std::count(node.inputs.begin() + 3, node.inputs.end(), input.name) > 0;
    auto along = node.op == "Concat" ? node.attributes.find("axis") : node.attributes.end();
    return along != node.attributes.end() && std::ranges::count(node.inputs, input.name) > 0 &&
           (along->second.integers == Ints{static_cast<int64_t>(axis)} ||
            along->second.integers == Ints{static_cast<int64_t>(axis) - rank});
  });
}

DType dtypeOfInput(const InputDef &input) {
  require(input.elementCode != 0, "its input '", input.name, "' is not a tensor");
  require(input.shape.has_value(), "its input '", input.name,
          "' has no declared rank; give it a shape, whose sizes may be names");
  try {
    return dtypeOfCode(input.elementCode);
  } catch (const Error &error) {
    fail(error.kind(), "its input '", input.name, "' cannot be taken: ", error.what());
  }
}

/// Sizes of one name share a symbol, which is named after the first of them.
Results defineInputs(const GraphDef &graph, Writer &writer) {
  auto keyOf = [](const InputDef &input, size_t axis) {
    const std::string &name = (*input.shape)[axis].name;
    return isPlaceholder(name) ? concat("at ", input.name, ":", axis) : concat("named ", name);
  };
  std::set<std::string> emptiable;
  for (const InputDef &input : graph.inputs)
    for (size_t axis = 0; input.shape && axis < input.shape->size(); ++axis)
      if ((*input.shape)[axis].size < 0 && mayStartEmpty(graph, input, axis))
        emptiable.insert(keyOf(input, axis));

  std::map<std::string, Expr> symbols;
  std::set<std::string> names;
  Results inputs;
  for (const InputDef &input : graph.inputs) {
    expect(!input.name.empty() && names.insert(input.name).second, "its input '", input.name,
           "' has no name of its own");
    Type type{dtypeOfInput(input)};
    for (size_t axis = 0; axis < input.shape->size(); ++axis) {
      int64_t size = (*input.shape)[axis].size;
      std::string key = keyOf(input, axis);
      if (size < 0)
        symbols.try_emplace(key, Expr::symbol(concat(input.name, ":", axis),
                                              {.lower = emptiable.contains(key) ? 0 : 1}));
      type.shape.push_back(size < 0 ? symbols.at(key) : size);
    }
    inputs.emplace_back(writer.input(input.name, type));
  }
  return inputs;
}

Model readModel(Document &document) {
  Model model;
  Writer writer(model);
  Reader reader(document, writer);
  if (model.sources.empty())
    writer.addSource({"output", "Identity"});
  try {
    auto name = document.graph().outputs.begin();
    for (const MaybeValue &output :
         reader.translate(document.graph(), defineInputs(document.graph(), writer), nullptr)) {
      expect(output.has_value(), "one of its outputs has no name");
      size_t first = model.outputs.size();
      writer.output(*output);
      for (size_t index = first; index < model.outputs.size(); ++index)
        model.outputs[index].key = (*output)->items ? concat(*name, ".", index - first) : *name;
      ++name;
    }
  } catch (const Unavailable &) {
    // The unsupported nodes have their obstacles, which lowering reports.
  }
  writer.finish();
  return model;
}

bool isOnnxFile(const std::string &path) {
  // A model starts with its IR version, which is field 1.
  constexpr int kFirstTag = 0x08;
  if (!llvm::sys::fs::is_regular_file(path))
    return llvm::StringRef(path).ends_with_insensitive(".onnx");
  std::string start(2, '\0');
  std::ifstream(path, std::ios::binary).read(start.data(), 2);
  return start[0] == kFirstTag ||
         (llvm::StringRef(path).ends_with_insensitive(".onnx") && start != "PK");
}

} // namespace

Model importBytes(std::string_view bytes, const std::string &path) {
  try {
    if (bytes.empty() || bytes.starts_with("version https://git-lfs"))
      fail(ErrorKind::BadInput, "it is ",
           bytes.empty() ? "empty" : "a Git LFS pointer, whose contents were not fetched",
           "; fetch the model again");
    Document document(bytes, path);
    Model model = readModel(document);
    model.weightFiles = document.externalFiles();
    return model;
  } catch (const Error &error) {
    fail(error.kind(), path, ": ", error.what());
  }
}

Model importAnyModel(const std::string &path, const ImportOptions &options) {
  if (!isOnnxFile(path))
    return importModel(path, options);
  Model model = importBytes(mapFile(path, path + ": it").text(), path);
  for (const InputBound &bound : options.bounds)
    applyBound(model, bound);
  return model;
}

} // namespace pumice::onnx
