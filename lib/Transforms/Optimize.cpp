#include "pumice/Transforms/Passes.h"

namespace pumice {

void matchPatterns(Graph &graph, const Target &target) {
  simplify(graph);
  recognizeAttention(graph, target);
  limitKeys(graph);
  foldScales(graph);
  mergeProducts(graph);
}

void prepareForFusion(Graph &graph) {
  simplify(graph);
  useIntegerProducts(graph);
  insertTransfers(graph);
  inlineMaps(graph);
}

} // namespace pumice
