#include "Errors.h"

#include "pumice/pumice.hpp"

#include <algorithm>
#include <executorch/runtime/platform/log.h>
#include <new>
#include <string_view>

namespace pumice::delegate {
namespace {

using executorch::runtime::Error;

/// ExecuTorch cuts an entry of its log at 255 bytes.
constexpr size_t kLongestEntry = 200;

/// Ends at a line break, else at a space, else between two characters.
size_t firstEntryLength(std::string_view text) {
  size_t length = std::min(text.find('\n'), text.size());
  if (length <= kLongestEntry)
    return length;
  if (size_t space = text.rfind(' ', kLongestEntry); space != std::string_view::npos && space > 0)
    return space;
  auto continuesCharacter = [](char byte) { return (byte & 0xC0) == 0x80; };
  for (length = kLongestEntry; length > 1 && continuesCharacter(text[length]);)
    --length;
  return length;
}

void logWhole(std::string_view text) {
  while (!text.empty()) {
    size_t length = firstEntryLength(text);
    ET_LOG(Error, "Pumice: %.*s", static_cast<int>(length), text.data());
    text.remove_prefix(length);
    if (text.starts_with(' ') || text.starts_with('\n'))
      text.remove_prefix(1);
  }
}

Error errorFor(pumice_status status) {
  switch (status) {
  case PUMICE_ERROR_USAGE:
  case PUMICE_ERROR_INPUT:
  case PUMICE_ERROR_EXECUTION:
    return Error::InvalidArgument;
  case PUMICE_ERROR_FILE:
    return Error::InvalidProgram;
  case PUMICE_ERROR_INVALID_STATE:
  case PUMICE_ERROR_DEVICE_LOST:
  case PUMICE_ERROR_FORKED:
    return Error::InvalidState;
  case PUMICE_ERROR_DEVICE:
    return Error::DelegateInvalidCompatibility;
  case PUMICE_ERROR_OUT_OF_MEMORY:
    return Error::DelegateMemoryAllocationFailed;
  default:
    return Error::Internal;
  }
}

} // namespace

Error reportFailure() noexcept {
  try {
    throw;
  } catch (const runtime::Error &error) {
    logWhole(error.what());
    if (error.status() == PUMICE_ERROR_INVALID_STATE)
      logWhole("To reset the state, unload the method and load it again.");
    return errorFor(error.status());
  } catch (const std::bad_alloc &) {
    logWhole("the host is out of memory");
    return Error::DelegateMemoryAllocationFailed;
  } catch (const std::exception &error) {
    logWhole(error.what());
    return Error::Internal;
  }
}

} // namespace pumice::delegate
