#pragma once

#include "engine/HostPlan.h"
#include "gpu/GpuProgram.h"
#include "program/Signature.h"

namespace pumice::engine {

/// A loaded program. It never changes, so its instances share it across threads.
struct Program {
  /// `source` is a path or bytes.
  template <class Source>
  Program(const Source &source, const LoadOptions &options)
      : file(source), signature(tables()), hostPlan(tables()) {
    // A device that was asked for is opened, so that a wrong one is not passed over in silence.
    if (usesGpu(tables()) || options.vulkan.device || !options.device.empty())
      gpu.emplace(file, options);
  }

  const fb::Program &tables() const { return file.program(); }

  ProgramFile file;
  Signature signature;
  HostPlan hostPlan;
  std::optional<GpuProgram> gpu;
};

} // namespace pumice::engine
