// Messages for the application's callback. Without one, none is even put together.
#pragma once

#include "support/Failure.h"

namespace pumice::engine {

void setLogCallback(pumice_log_callback callback, void *userData);
bool isLogging();
void logText(pumice_log_level level, const char *text);

template <class... Parts> void logMessage(pumice_log_level level, const Parts &...parts) {
  if (isLogging())
    logText(level, message(parts...).c_str());
}

} // namespace pumice::engine
