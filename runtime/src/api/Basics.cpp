#include "api/Boundary.h"
#include "gpu/Driver.h"
#include "gpu/Fork.h"
#include "program/Schema.h"
#include "support/Log.h"

#include <system_error>

using namespace pumice::engine;

namespace {

thread_local std::string lastMessage;
thread_local const char *lastError = "";

pumice_status remember(pumice_status status, const char *text) noexcept {
  try {
    lastError = (lastMessage = text).c_str();
  } catch (const std::bad_alloc &) {
    lastError = "the host is out of memory";
  }
  logText(PUMICE_LOG_ERROR, lastError);
  return status;
}

} // namespace

pumice_status pumice::engine::translateException() noexcept {
  try {
    throw;
  } catch (const runtime::Error &error) {
    return remember(error.status(), error.what());
  } catch (const std::bad_alloc &) {
    return remember(PUMICE_ERROR_OUT_OF_MEMORY, "the host is out of memory");
  } catch (const std::system_error &error) {
    if (error.code() == std::errc::resource_unavailable_try_again)
      return remember(PUMICE_ERROR_OUT_OF_MEMORY, "the host cannot start another thread");
    return remember(PUMICE_ERROR_INTERNAL, error.what());
  } catch (const std::exception &error) {
    return remember(PUMICE_ERROR_INTERNAL, error.what());
  } catch (...) {
    return remember(PUMICE_ERROR_INTERNAL, "the Vulkan driver or a callback threw an exception");
  }
}

const char *pumice_last_error() { return lastError; }

void pumice_set_log_callback(pumice_log_callback callback, void *user_data) {
  setLogCallback(callback, user_data);
}

const char *pumice_version() { return PUMICE_VERSION; }

const char *pumice_dtype_name(pumice_dtype dtype) {
  constexpr std::array kNames = {
      "bool",    "uint8",    "int8",          "int16",       "int32",           "int64",
      "float16", "bfloat16", "float32",       "float64",     "complex64",       "complex128",
      "uint16",  "uint32",   "float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz"};
  return static_cast<size_t>(dtype) < kNames.size() ? kNames[dtype] : nullptr;
}

size_t pumice_dtype_size(pumice_dtype dtype) {
  if (!pumice_dtype_name(dtype))
    return 0;
  return dtype <= PUMICE_FLOAT64 ? elementSize(static_cast<pumice::fb::DType>(dtype))
                                 : elementSize(static_cast<pumice::fb::PortDType>(dtype));
}

struct pumice_devices {
  Driver driver{pumice_vulkan_context{}};
};

pumice_status pumice_devices_create(pumice_devices **devices) {
  return guarded([&] {
    required(devices, "devices") = nullptr;
    *devices = new pumice_devices;
  });
}

void pumice_devices_destroy(pumice_devices *devices) {
  if (!driverIsInherited())
    delete devices;
}

size_t pumice_devices_count(const pumice_devices *devices) {
  return devices ? devices->driver.devices().size() : 0;
}

const pumice_device_info *pumice_devices_get(const pumice_devices *devices, size_t index) {
  return index < pumice_devices_count(devices) ? &devices->driver.devices()[index].info() : nullptr;
}

pumice_status pumice_devices_select(const pumice_devices *devices, const char *selector,
                                    size_t *index) {
  return guarded([&] {
    required(index, "index") = required(devices, "devices").driver.select(selector ? selector : "");
  });
}
