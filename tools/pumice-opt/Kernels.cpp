// The stages from algorithms to shaders. All but the first need the copies of --insert-transfers,
// which --optimize includes.
#include "Pass.h"

#include "pumice/Codegen/Codegen.h"
#include "pumice/Support/Text.h"
#include "pumice/Transforms/Passes.h"

#include "llvm/Support/CommandLine.h"

namespace pumice::opt {
namespace {
namespace cl = llvm::cl;

cl::opt<StoragePolicy> storage(
    "storage", cl::desc("For --fuse, --schedule and --glsl"), cl::cat(optionCategory()),
    cl::values(clEnumValN(StoragePolicy::Auto, "auto", "Follow the target"),
               clEnumValN(StoragePolicy::Buffer, "buffer", "Only buffers"),
               clEnumValN(StoragePolicy::Texture, "texture", "Textures wherever they fit")));

enum class Floats : uint8_t { AsInModel, Halves };
cl::opt<Floats> precision("precision", cl::desc("For --fuse, --schedule and --glsl"),
                          cl::cat(optionCategory()),
                          cl::values(clEnumValN(Floats::AsInModel, "fp32", "Keep the dtypes"),
                                     clEnumValN(Floats::Halves, "fp16", "Store halves")));

cl::list<std::string>
    choices("choose", cl::desc("Takes this algorithm or schedule for the problem, if it is legal"),
            cl::value_desc("PROBLEM: SETTING"), cl::cat(optionCategory()));

Chooser chooserFor(Session &session) {
  for (llvm::StringRef choice : choices) {
    auto [problem, setting] = choice.split(": ");
    session.target.tuning[problem.str()] = setting.str();
  }
  return {session.target, {}};
}

void noteMoves(Session &session, const Algorithms &algorithms) {
  for (const Unfit &unfit : algorithms.movedToCpu)
    for (NodeId node : unfit.nodes)
      session.findings += concat("cpu ", session.module.nodes[node].name, ": ", unfit.reason, "\n");
}

void expandAlgorithms(Session &session) {
  Chooser chooser = chooserFor(session);
  noteMoves(session,
            chooseAlgorithms(session.module.entry(), chooser, precision == Floats::Halves));
}

void listAlgorithms(Session &session) {
  Chooser chooser = chooserFor(session);
  Algorithms algorithms =
      chooseAlgorithms(session.module.entry(), chooser, precision == Floats::Halves);
  noteMoves(session, algorithms);
  for (const auto &[name, sources, decision] : algorithms.chosen)
    session.findings += concat("value %", name, " \"", decision.problem, "\"\n  algorithm \"",
                               decision.chosen, "\"\n  because ", decision.reason, "\n");
}

void optimize(Session &session) {
  matchPatterns(session.module.entry(), session.target);
  expandAlgorithms(session);
  prepareForFusion(session.module.entry());
}

FusedGraph fuse(Session &session) {
  Graph &graph = session.module.entry();
  Chooser chooser = chooserFor(session);
  Precisions precisions =
      precision == Floats::Halves ? choosePrecision(graph, session.module.nodes) : Precisions();
  FusedGraph fused = fuseGraph(
      graph, {session.module.nodes, session.target, storage, std::move(precisions), chooser});
  noteMoves(session, fused.algorithms);
  return fused;
}

Schedules schedule(Session &session, const FusedGraph &fused) {
  Chooser chooser = chooserFor(session);
  return chooseSchedules(session.module.entry(), fused, chooser);
}

void printKernels(Session &session) {
  FusedGraph fused = fuse(session);
  const Graph &graph = session.module.entry();
  session.findings += toString(fused, graph);
  for (const auto &[id, reason] : fused.keptInFp32)
    session.findings += concat("fp32 %", graph[id].name, ": ", reason, "\n");
  for (const Guard &guard : graph.guards)
    session.findings += concat("guard ", guard.condition, ": ", guard.message, "\n");
}

void printSchedules(Session &session) {
  Schedules schedules = schedule(session, fuse(session));
  session.findings += toString(schedules, session.module.entry());
}

void printShaders(Session &session) {
  FusedGraph fused = fuse(session);
  const Graph &graph = session.module.entry();
  Code code = generateShaders(graph, fused, schedule(session, fused),
                              {precision == Floats::Halves, session.target.preciseIsSlow});
  std::vector<Shader *> shaders;
  for (Shader &shader : code.shaders)
    shaders.push_back(&shader);
  compileShaders(shaders);
  for (size_t kernel = 0; kernel < code.variants.size(); ++kernel)
    for (const Variant &variant : code.variants[kernel])
      session.findings +=
          concat("kernel %", graph[fused.kernels[kernel].kernel.members.back()].name, ": shader ",
                 variant.shader, " (", variant.schedule.description(), ")\n");
  for (size_t shader = 0; shader < code.shaders.size(); ++shader)
    session.findings += concat("shader ", shader, ":\n", code.shaders[shader].glsl);
}

const PassRegistration expanding({"expand-algorithms",
                                  "Rewrite each value as the passes of its algorithm",
                                  expandAlgorithms});
const PassRegistration listing({"algorithms", "Print each value's algorithm, and its reason",
                                listAlgorithms});
const PassRegistration
    optimizing({"optimize", "Run all that comes before fusion, as the compiler does", optimize});
const PassRegistration fusing({"fuse", "Print kernels, storage, memory and guards", printKernels});
const PassRegistration scheduling({"schedule", "Fuse, then print each kernel's schedules",
                                   printSchedules});
const PassRegistration generating({"glsl", "Schedule, then print and compile the shaders",
                                   printShaders});

} // namespace
} // namespace pumice::opt
