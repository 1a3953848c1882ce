#include "Kernels.h"

namespace pumice {
using namespace codegen;

static void writeHooksOrLoops(ShaderWriter &writer) {
  switch (writer.kernel().kind) {
  case KernelKind::Rows:
  case KernelKind::Recurrence:
    return writeRows(writer);
  case KernelKind::Product:
    addOperandHooks(writer);
    return addFinishHook(writer);
  case KernelKind::Attention:
    return addAttentionHooks(writer);
  case KernelKind::Scan:
    return addScanHooks(writer);
  case KernelKind::Sort:
    return addSortHooks(writer);
  case KernelKind::Scatter:
    return writeScatter(writer);
  }
}

Code generateShaders(const Graph &graph, const FusedGraph &fused, Schedules schedules,
                     const CodeOptions &options) {
  Code code;
  if (options.previous)
    code = {.uniforms = options.previous->uniforms, .failures = options.previous->failures};
  for (size_t position = 0; position < fused.kernels.size(); ++position) {
    std::vector<Variant> &variants = code.variants.emplace_back();
    for (Schedule &schedule : schedules[position]) {
      ShaderWriter writer(graph, fused, fused.kernels[position], std::move(schedule), options,
                          code);
      writeHooksOrLoops(writer);
      variants.push_back(writer.finish());
    }
  }
  return code;
}

} // namespace pumice
