// A .npy file is refused, or read into an array that survives being written and read again.
#include "tools/pumice/Npy.h"

#include "pumice/Support/Error.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  using namespace pumice::cli;
  Array array;
  try {
    array = parseNpy({reinterpret_cast<const char *>(data), size});
  } catch (const pumice::Error &) {
    return 0;
  }
  // Pumice never writes None, nor a dtype that it does not know.
  if (array.type == "f4" || array.type == "i8" || array.type == "U2") {
    Array again = parseNpy(npyHeader(array) + array.data);
    pumice::invariant(again.shape == array.shape && again.data == array.data, "it changed");
  }
  return 0;
}
