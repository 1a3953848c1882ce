#include "support/Log.h"

#include <atomic>
#include <mutex>

namespace pumice::engine {
namespace {

/// Recursive, since the callback may use the runtime.
std::recursive_mutex logMutex;
std::atomic<pumice_log_callback> logCallback = nullptr;
void *logUserData = nullptr;

} // namespace

void setLogCallback(pumice_log_callback callback, void *userData) {
  std::scoped_lock lock(logMutex);
  logCallback = callback;
  logUserData = userData;
}

bool isLogging() { return logCallback != nullptr; }

void logText(pumice_log_level level, const char *text) {
  if (!isLogging())
    return;
  std::scoped_lock lock(logMutex);
  if (pumice_log_callback callback = logCallback)
    callback(logUserData, level, text);
}

} // namespace pumice::engine
