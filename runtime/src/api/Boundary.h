// What each function of the C API does on the way in and out.
#pragma once

#include "support/Bytes.h"
#include "support/Failure.h"

#include <algorithm>

namespace pumice::engine {

/// Call in a handler. Keeps the exception's message for pumice_last_error.
pumice_status translateException() noexcept;

template <class Action> pumice_status guarded(const Action &action) noexcept {
  try {
    action();
    return PUMICE_OK;
  } catch (...) {
    return translateException();
  }
}

template <class T> T &required(T *pointer, const char *name) {
  if (!pointer)
    raise(PUMICE_ERROR_USAGE, "the argument '", name, "' is null");
  return *pointer;
}

/// Reads a structure that begins with its size, as an older or a newer application declared it.
template <class Options> Options readOptions(const Options *given, const char *name) {
  Options options{};
  if (!given)
    return options;
  if (given->struct_size < sizeof given->struct_size)
    raise(PUMICE_ERROR_USAGE, "set struct_size to sizeof(", name, ")");
  Bytes bytes(reinterpret_cast<const std::byte *>(given), given->struct_size);
  size_t known = std::min(bytes.size(), sizeof options);
  if (std::ranges::any_of(bytes.subspan(known), [](std::byte byte) { return byte != std::byte{}; }))
    raise(PUMICE_ERROR_USAGE, name, " sets a field that Pumice ", pumice_version(),
          " does not have. Update the runtime.");
  std::memcpy(&options, given, known);
  return options;
}

template <class T> const T *elementOrNull(std::span<const T> items, size_t index) {
  return index < items.size() ? &items[index] : nullptr;
}

} // namespace pumice::engine
