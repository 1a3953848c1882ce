// An ONNX file is refused, or is read and lowered.
#include "Refusal.h"

#include "pumice/Onnx/Onnx.h"
#include "pumice/Ops/Lower.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  using namespace pumice;
  // `run.py` writes the seeds' external weights into the working folder.
  test::unlessRefused(
      [&] { return lowerToPrimitives(onnx::importBytes(test::asText(data, size), "input.onnx")); });
  return 0;
}
