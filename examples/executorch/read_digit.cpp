// Reads one digit with the .pte file from write_pte.py. Linking Pumice is all that it takes.
#include <algorithm>
#include <cstdio>
#include <executorch/extension/module/module.h>
#include <executorch/extension/tensor/tensor.h>

using namespace executorch;

int main(int argc, char **argv) {
  if (argc < 2 || argc > 3) {
    std::fprintf(stderr, "usage: read_digit digits.pte [DEVICE]\n");
    return 2;
  }
  uint8_t pixels[8][8] = {
      {0, 0, 14, 16, 16, 16, 10, 0}, {0, 0, 3, 4, 4, 15, 6, 0},  {0, 0, 0, 0, 5, 15, 0, 0},
      {0, 1, 8, 10, 15, 14, 7, 0},   {0, 2, 9, 16, 12, 7, 2, 0}, {0, 0, 3, 16, 2, 0, 0, 0},
      {0, 0, 9, 12, 0, 0, 0, 0},     {0, 0, 14, 7, 0, 0, 0, 0},
  };

  runtime::BackendOptions<1> options;
  options.set_option("device", argc == 3 ? argv[2] : "");
  runtime::LoadBackendOptionsMap backends;
  backends.set_options("PumiceBackend", options.view());

  extension::Module module(argv[1]);
  if (module.load(backends) != runtime::Error::Ok)
    return 1;
  auto image = extension::from_blob(pixels, {1, 8, 8}, aten::ScalarType::Byte);
  auto results = module.forward(image);
  if (!results.ok())
    return 1; // ExecuTorch's log has the reason.

  const float *probabilities = results->front().toTensor().const_data_ptr<float>();
  const float *best = std::max_element(probabilities, probabilities + 10);
  std::printf("This is a %td, with probability %.4f.\n", best - probabilities, *best);
}
