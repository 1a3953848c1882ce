#pragma once

#include <llvm/Support/JSON.h>

namespace pumice {

/// Whether it is UTF-8 with no NUL, and so can pass as a C string and in JSON.
inline bool isPlainText(llvm::StringRef bytes) {
  return !bytes.contains('\0') && llvm::json::isUTF8(bytes);
}

} // namespace pumice
