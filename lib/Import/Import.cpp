#include "pumice/Import/Import.h"

#include "Archive/Guards.h"
#include "Archive/Program.h"
#include "pumice/Import/TextForm.h"
#include "pumice/Support/Error.h"

namespace pumice {

/// What a file that is not a zip seems to be.
static std::string_view otherFormat(std::string_view bytes) {
  auto hasAt = [&](size_t position, std::string_view magic) {
    return bytes.size() > position && bytes.substr(position).starts_with(magic);
  };
  if (bytes.empty())
    return "empty";
  if (hasAt(4, "ET"))
    return "an ExecuTorch program, which is already lowered";
  if (hasAt(4, "TFL3"))
    return "a LiteRT model";
  if (hasAt(8, "{\""))
    return "a safetensors file, which holds weights but no graph";
  if (hasAt(0, "GGUF"))
    return "a GGUF file, which holds weights but no graph";
  if (hasAt(0, "\x80"))
    return "a pickle or an old checkpoint, which holds no graph";
  if (hasAt(0, "\x08"))
    return "an ONNX model";
  if (hasAt(0, "version https://git-lfs"))
    return "a Git LFS pointer, whose contents were not fetched";
  if (hasAt(0, "PUMICE"))
    return "a program that Pumice has already lowered";
  return "neither a .pt2 archive nor a model in text form";
}

static Model readArchive(const SharedBytes &file, const std::string &path) {
  try {
    if (!file.text().starts_with("PK"))
      fail(ErrorKind::BadInput, "it is ", otherFormat(file.text()), kHowToExport);
    Package package(file);
    Model model = readProgram(package);
    readOutputKeys(package.program()["graph_module"], model);
    model.metadata = package.extraFiles();
    return model;
  } catch (const Error &error) {
    fail(error.kind(), path, ": ", error.what());
  }
}

Model importModel(const std::string &path, const ImportOptions &options) {
  SharedBytes file = mapFile(path, path + ": it");
  Model model = isModelText(file.text()) ? parseModel(file.text(), path) : readArchive(file, path);
  for (const InputBound &bound : options.bounds)
    applyBound(model, bound);
  return model;
}

} // namespace pumice
