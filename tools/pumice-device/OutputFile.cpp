// What the device's commands need of OutputFile, with the standard library alone.
#include "pumice/Support/OutputFile.h"

#include "pumice/Support/Error.h"

#include <filesystem>
#include <fstream>
#include <random>

namespace pumice {
namespace fs = std::filesystem;

struct OutputFile::State {
  fs::path destination;
  /// Empty for a device or a pipe.
  fs::path temporary;
  std::ofstream stream;

  std::error_code error() const { return {stream ? 0 : errno, std::generic_category()}; }
};

OutputFile::OutputFile(std::string path) : path_(std::move(path)), state_(new State) {
  std::error_code absent;
  state_->destination = fs::exists(path_, absent) ? fs::canonical(path_, absent) : fs::path();
  if (state_->destination.empty())
    state_->destination = path_;
  fs::file_status old = fs::status(path_, absent);
  if (!fs::exists(old) || fs::is_regular_file(old))
    (state_->temporary = state_->destination) += concat(".", std::random_device()(), ".tmp");
  state_->stream.open(state_->temporary.empty() ? fs::path(path_) : state_->temporary,
                      std::ios::binary);
  check(state_->error());
  if (fs::is_regular_file(old))
    fs::permissions(state_->temporary, old.permissions(), absent);
}

OutputFile::~OutputFile() {
  state_->stream.close();
  std::error_code absent;
  fs::remove(state_->temporary, absent);
}

void OutputFile::write(std::span<const std::byte> bytes) {
  state_->stream.write(reinterpret_cast<const char *>(bytes.data()), std::ssize(bytes));
  check(state_->error());
}

void OutputFile::commit() {
  state_->stream.close();
  std::error_code error = state_->error();
  if (!error && !state_->temporary.empty())
    fs::rename(state_->temporary, state_->destination, error);
  check(error);
}

void OutputFile::check(std::error_code error) const {
  if (error)
    fail(ErrorKind::BadInput, "cannot write '", path_, "': ", error.message());
}

} // namespace pumice
