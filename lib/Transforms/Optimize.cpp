#include "pumice/Transforms/Passes.h"

namespace pumice {

void optimize(Graph &graph, const Target &target) {
  simplify(graph);
  recognizeAttention(graph, target);
  limitKeys(graph);
  foldScales(graph);
  mergeProducts(graph);
  splitLongReductions(graph);
  simplify(graph);
  useIntegerProducts(graph);
  insertTransfers(graph);
  inlineMaps(graph);
}

} // namespace pumice
