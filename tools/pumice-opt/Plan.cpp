// Both passes need the copies of --insert-transfers, which --optimize includes.
#include "Pass.h"

#include "pumice/Codegen/Codegen.h"
#include "pumice/Support/Text.h"

#include "llvm/Support/CommandLine.h"

namespace pumice::opt {
namespace {
namespace cl = llvm::cl;

cl::opt<StoragePolicy> storage(
    "storage", cl::desc("For --plan and --glsl"), cl::cat(optionCategory()),
    cl::values(clEnumValN(StoragePolicy::Auto, "auto", "Follow the target"),
               clEnumValN(StoragePolicy::Buffer, "buffer", "Only buffers"),
               clEnumValN(StoragePolicy::Texture, "texture", "Textures wherever they fit")));

enum class Floats : uint8_t { AsInModel, Halves };
cl::opt<Floats> precision("precision", cl::desc("For --plan and --glsl"), cl::cat(optionCategory()),
                          cl::values(clEnumValN(Floats::AsInModel, "fp32", "Keep the dtypes"),
                                     clEnumValN(Floats::Halves, "fp16", "Store halves")));

/// Nothing if nodes must move to the CPU first, which is then the finding.
std::optional<FusedGraph> planFor(Session &session) {
  std::vector<Eviction> evictions;
  FusedGraph fused = makePlan(session.module.entry(), session.target,
                              {storage, precision == Floats::Halves}, evictions);
  for (const Eviction &eviction : evictions)
    session.findings +=
        concat("evict ", session.module.nodes[eviction.node].name, ": ", eviction.reason, "\n");
  return evictions.empty() ? std::optional(std::move(fused)) : std::nullopt;
}

void printPlan(Session &session) {
  if (std::optional<FusedGraph> fused = planFor(session)) {
    session.findings += toString(*fused, session.module.entry());
    for (const Guard &guard : session.module.entry().guards)
      session.findings += concat("guard ", guard.condition, ": ", guard.message, "\n");
  }
}

void printShaders(Session &session) {
  std::optional<FusedGraph> fused = planFor(session);
  if (!fused)
    return;
  Code code = generateShaders(session.module.entry(), *fused, session.target,
                              {precision == Floats::Halves});
  compileShaders(code);
  for (size_t kernel = 0; kernel < code.variants.size(); ++kernel)
    for (const Variant &variant : code.variants[kernel])
      session.findings += concat(
          "kernel %", session.module.entry()[fused->kernels[kernel].kernel.members.back()].name,
          ": shader ", variant.shader, " (", variant.description, ")\n");
  for (size_t shader = 0; shader < code.shaders.size(); ++shader)
    session.findings += concat("shader ", shader, ":\n", code.shaders[shader].glsl);
}

const PassRegistration planning({"plan", "Print kernels, storage, memory and guards", printPlan});
const PassRegistration generating({"glsl", "FusedGraph, then print and compile the shaders",
                                   printShaders});

} // namespace
} // namespace pumice::opt
