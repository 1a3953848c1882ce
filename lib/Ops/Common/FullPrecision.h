#pragma once

#include "pumice/IR/Builder.h"

namespace pumice::ops {

/// Nothing that is built during its life is stored as halves, whatever the precision.
class FullPrecision {
public:
  explicit FullPrecision(Builder &b)
      : module_(b.module()), graph_(b.graph()), firstValue_(graph_.values.size()),
        firstFunction_(module_.functions.size()) {}
  FullPrecision(const FullPrecision &) = delete;
  FullPrecision &operator=(const FullPrecision &) = delete;
  ~FullPrecision() {
    mark(graph_, firstValue_);
    for (size_t block = firstFunction_; block < module_.functions.size(); ++block)
      mark(module_.functions[block], 0);
  }

private:
  static void mark(Graph &graph, size_t first) {
    for (Value &value : std::span(graph.values).subspan(first))
      value.keepsPrecision = true;
  }

  Module &module_;
  Graph &graph_;
  size_t firstValue_;
  size_t firstFunction_;
};

} // namespace pumice::ops
