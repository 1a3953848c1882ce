#include "pumice/Support/MappedFile.h"

#include "pumice/Support/Error.h"

#include <llvm/Support/MemoryBuffer.h>

namespace pumice {

SharedBytes mapFile(const std::string &path, std::string_view subject) {
  auto opened =
      llvm::MemoryBuffer::getFile(path, /*IsText=*/false, /*RequiresNullTerminator=*/false);
  if (!opened)
    fail(ErrorKind::BadInput, subject, " cannot be read: ", opened.getError().message());
  std::shared_ptr<llvm::MemoryBuffer> buffer = std::move(*opened);
  return {buffer, std::as_bytes(std::span(buffer->getBufferStart(), buffer->getBufferSize())),
          buffer->getBufferKind() == llvm::MemoryBuffer::MemoryBuffer_MMap};
}

} // namespace pumice
