#pragma once

#include "Command.h"

#include "pumice/pumice.hpp"

namespace pumice::cli {

/// The program, and the flags that say where and how to run it.
class RuntimeFlags {
public:
  void declare(Parameters &parameters);

  const std::string &path() const { return path_; }
  runtime::Program load() const;
  pumice_instance_options instanceOptions() const;

private:
  std::string path_;
  std::string device_;
  std::string pipelineCache_;
  std::optional<int64_t> maxDispatches_;
};

} // namespace pumice::cli
