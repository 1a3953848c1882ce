#include "ShaderWriter.h"

#include "pumice/Support/EmbeddedFile.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringSet.h>

#include <ranges>

namespace pumice {
std::span<const EmbeddedFile> glslFiles();

namespace codegen {
namespace {

struct LibraryFunction {
  llvm::StringRef name;
  llvm::StringRef text;
};

llvm::StringRef identifierEnding(llvm::StringRef text) {
  size_t start = text.size();
  while (start > 0 && llvm::isAlnum(text[start - 1]))
    --start;
  return text.substr(start);
}

/// Each function is one paragraph, with its comment.
std::vector<LibraryFunction> readLibrary() {
  std::vector<LibraryFunction> functions;
  for (std::string_view file : {"lib_ordered.glsl", "lib_storage.glsl", "lib_integer.glsl",
                                "lib_nonfinite.glsl", "lib_float.glsl"}) {
    for (llvm::StringRef paragraph : llvm::split(glslFile(file), "\n\n")) {
      llvm::StringRef code = paragraph;
      while (code.starts_with("//"))
        code = code.split('\n').second;
      if (!code.empty())
        functions.push_back({identifierEnding(code.split('(').first), paragraph.rtrim()});
    }
  }
  return functions;
}

void addCalls(llvm::StringRef text, llvm::StringSet<> &called) {
  for (llvm::StringRef beforeParenthesis : llvm::split(text, '('))
    called.insert(identifierEnding(beforeParenthesis));
}

} // namespace

std::string_view glslFile(std::string_view name) {
  for (const EmbeddedFile &file : glslFiles())
    if (file.name == name)
      return file.text;
  fail(ErrorKind::Internal, "there is no template ", name);
}

std::string libraryFunctionsFor(const std::string &text) {
  static const std::vector<LibraryFunction> functions = readLibrary();
  llvm::StringSet<> called;
  addCalls(text, called);
  std::string needed;
  for (const LibraryFunction &function : std::views::reverse(functions)) {
    if (!called.contains(function.name))
      continue;
    addCalls(function.text, called);
    needed.insert(0, "\n" + function.text.str() + "\n");
  }
  return needed;
}

} // namespace codegen
} // namespace pumice
