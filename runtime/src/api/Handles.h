// What the C API's opaque types are.
#pragma once

#include "engine/Instance.h"

struct pumice_program {
  std::shared_ptr<const pumice::engine::Program> shared;
  size_t position = 0;

  const pumice::engine::EntryPoint &entryPoint() const { return shared->entryPoints[position]; }
};

struct pumice_instance : pumice::engine::Instance {
  using Instance::Instance;
};

struct pumice_tensor {
  std::shared_ptr<const pumice::engine::DeviceTensor> shared;
};
