#pragma once

#include "Command.h"

#include "pumice/pumice.hpp"

namespace pumice::cli {

/// The program, and the flags that say where and how to run it.
class RuntimeFlags {
public:
  void declare(Parameters &parameters);

  const std::string &path() const { return path_; }
  /// Stands for the entry point that --entry-point names, or else for the first.
  runtime::Program load() const;
  /// Refuses to guess among several entry points.
  void requireEntryPoint(const runtime::Program &program, const std::string &otherWay = {}) const;
  const std::optional<std::string> &entryPoint() const { return entryPoint_; }
  pumice_instance_options instanceOptions() const;

private:
  std::string path_;
  std::optional<std::string> entryPoint_;
  std::string plan_;
  std::string device_;
  std::string pipelineCache_;
  std::optional<std::string> weights_;
  bool verbose_ = false;
  std::optional<int64_t> maxDispatches_;
  std::optional<int64_t> budget_;
};

} // namespace pumice::cli
