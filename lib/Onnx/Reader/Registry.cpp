#include "Reader/Node.h"

#include <llvm/ADT/StringExtras.h>

namespace pumice::onnx {
namespace {

std::map<std::string, Translation, std::less<>> &registered() {
  static std::map<std::string, Translation, std::less<>> all;
  return all;
}

void registerAs(std::string_view names, const Translation &translation) {
  for (llvm::StringRef name : llvm::split(names, ' '))
    registered().emplace(name, translation);
}

} // namespace

Op::Op(std::string_view names, Results (*translate)(Node &), const char *limits) {
  registerAs(names, {translate, limits});
}

Op::Op(std::string_view names, Value (*translate)(Node &), const char *limits) {
  registerAs(names, {[=](Node &node) { return Results{translate(node)}; }, limits});
}

Op::Op(std::initializer_list<std::pair<const char *, const char *>> family,
       Value (*translate)(Node &, const char *word)) {
  for (auto [name, word] : family)
    registerAs(name, {[=](Node &node) { return Results{translate(node, word)}; }});
}

const std::map<std::string, Translation, std::less<>> &translations() { return registered(); }

} // namespace pumice::onnx
