#include "Pass.h"

#include "pumice/Quantize/Quantize.h"

namespace pumice::opt {

static const PassRegistration int8Registration(
    {"quantize-int8", "Quantize the weights of products and embeddings to 8 bits",
     [](Session &session) { quantizeWeights(session.module, {WeightFormat::Int8}); }});
static const PassRegistration int4Registration(
    {"quantize-int4", "Quantize the weights of products and embeddings to 4 bits",
     [](Session &session) { quantizeWeights(session.module, {WeightFormat::Int4}); }});

} // namespace pumice::opt
