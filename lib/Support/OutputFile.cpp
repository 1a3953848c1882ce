#include "pumice/Support/OutputFile.h"

#include "pumice/Support/Error.h"

#include <llvm/ADT/SmallString.h>
#include <llvm/Support/Error.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/raw_ostream.h>

namespace pumice {
namespace fs = llvm::sys::fs;

struct OutputFile::State {
  State() = default;
  State(const State &) = delete;
  State &operator=(const State &) = delete;
  ~State() {
    if (stream)
      flush();
    if (temporary)
      llvm::consumeError(temporary->discard());
  }

  /// The stream would abort over an error that it still holds when it is destroyed.
  std::error_code flush() {
    stream->flush();
    std::error_code error = stream->error();
    stream->clear_error();
    return error;
  }

  llvm::SmallString<0> destination;
  std::optional<fs::TempFile> temporary;
  std::unique_ptr<llvm::raw_fd_ostream> stream;
};

OutputFile::OutputFile(std::string path) : path_(std::move(path)), state_(new State) {
  if (fs::exists(path_) && !fs::is_regular_file(path_)) {
    std::error_code error;
    state_->stream = std::make_unique<llvm::raw_fd_ostream>(path_, error);
    check(error);
    return;
  }
  // A link keeps pointing at the new file.
  if (fs::real_path(path_, state_->destination))
    state_->destination = path_;
  llvm::Expected<fs::TempFile> temporary =
      fs::TempFile::create(state_->destination + ".%%%%%%.tmp");
  check(llvm::errorToErrorCode(temporary.takeError()));
  state_->stream = std::make_unique<llvm::raw_fd_ostream>(temporary->FD, false);
  state_->temporary = std::move(*temporary);
}

OutputFile::~OutputFile() = default;

void OutputFile::write(std::span<const std::byte> bytes) {
  state_->stream->write(reinterpret_cast<const char *>(bytes.data()), bytes.size());
  check(state_->flush());
}

void OutputFile::overwrite(uint64_t offset, std::span<const std::byte> bytes) {
  if (!state_->stream->supportsSeeking())
    check(std::make_error_code(std::errc::invalid_seek));
  uint64_t end = state_->stream->tell();
  state_->stream->seek(offset);
  write(bytes);
  state_->stream->seek(end);
}

void OutputFile::commit() {
  if (std::optional<fs::TempFile> temporary = std::exchange(state_->temporary, std::nullopt))
    check(llvm::errorToErrorCode(temporary->keep(state_->destination)));
}

void OutputFile::check(std::error_code error) const {
  if (error)
    fail(ErrorKind::BadInput, "cannot write '", path_, "': ", error.message());
}

} // namespace pumice
