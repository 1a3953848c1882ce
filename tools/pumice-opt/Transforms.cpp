#include "Pass.h"

#include "pumice/Transforms/Passes.h"

namespace pumice::opt {
namespace {

template <void (*Transform)(Graph &)> void onGraph(Session &session) {
  Transform(session.module.entry());
}

template <void (*Transform)(Graph &, const Target &)> void forTarget(Session &session) {
  Transform(session.module.entry(), session.target);
}

const PassRegistration simplifying({"simplify", "See through views, and merge equal values",
                                    onGraph<simplify>});
const PassRegistration recognizing({"recognize-attention",
                                    "Make product, softmax, product one value",
                                    forTarget<recognizeAttention>});
const PassRegistration limiting({"limit-keys", "Find where masks end the keys of attention",
                                 onGraph<limitKeys>});
const PassRegistration folding({"fold-scales", "Fold a constant scale and shift into weights",
                                onGraph<foldScales>});
const PassRegistration merging({"merge-products", "Join products of one activation",
                                onGraph<mergeProducts>});
const PassRegistration narrowing({"use-integer-products", "Multiply quantized operands as bytes",
                                  onGraph<useIntegerProducts>});
const PassRegistration transferring({"insert-transfers", "Add the copies at the edges of the GPU",
                                     onGraph<insertTransfers>});
const PassRegistration inlining({"inline-maps", "Compute cheap maps inside their users",
                                 onGraph<inlineMaps>});

} // namespace
} // namespace pumice::opt
