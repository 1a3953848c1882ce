// A .npy file is refused, or read into an array that survives being written and read again.
#include "tools/pumice/Npy.h"

#include "Refusal.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  using namespace pumice;
  std::string_view file = test::asText(data, size);
  auto array = test::unlessRefused(file, [&] { return cli::parseNpy(file); });
  // Pumice never writes None, nor a dtype that it does not know.
  if (array && (array->type == "f4" || array->type == "i8" || array->type == "U2")) {
    cli::Array again = cli::parseNpy(npyHeader(*array) + array->data);
    invariant(again.shape == array->shape && again.data == array->data, "it changed");
  }
  return 0;
}
