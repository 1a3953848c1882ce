// From scheduled kernels to SPIR-V. The printer decides nothing.
#pragma once

#include "pumice/Schedule/Schedule.h"

namespace pumice {

/// In the order of UniformKind in `schema/program.fbs`.
enum class WordKind : uint8_t { Int32, Low32, High32, Float32 };

/// One word of the uniform buffer, which the host evaluates at each call.
struct UniformWord {
  Expr value;
  WordKind kind;
  bool operator==(const UniformWord &) const = default;
};

struct Shader {
  std::string glsl;
  std::vector<uint32_t> spirv;
  /// If so, the uniform buffer is bound after the launch's own bindings.
  bool usesUniforms = false;
  Needs needs;
};

/// A schedule as the program runs it.
struct Variant {
  Schedule schedule;
  /// A position in Code::shaders.
  size_t shader = 0;
  /// For each launch. The runtime adds the number of any round, and then of the first workgroup.
  std::vector<std::vector<Expr>> pushConstants;

  size_t pushedWords() const { return pushConstants[0].size() + (schedule.rounds.empty() ? 1 : 2); }
};

struct Code {
  /// Distinct ones. Kernels that differ only in their tensors share a shader.
  std::vector<Shader> shaders;
  /// Parallel to the Schedules.
  std::vector<std::vector<Variant>> variants;
  std::vector<UniformWord> uniforms;
  /// The messages of checks. A kernel reports one more than the position.
  std::vector<std::string> failures;
};

struct CodeOptions {
  /// Allows a device's own, slightly less exact, division where no rounding depends on it.
  bool halves = false;
  /// Keeps the order of operations by other means than `precise`.
  bool avoidsPrecise = false;
  /// That of the program's previous graph, whose uniforms and failures this one continues.
  const Code *previous = nullptr;
};

/// The outermost graph of a program, or a block of its control flow.
struct CompiledGraph {
  Graph *graph;
  FusedGraph fused;
  Code code;
};

/// Writes the GLSL.
Code generateShaders(const Graph &graph, const FusedGraph &fused, Schedules schedules,
                     const CodeOptions &options);

/// Fills in the SPIR-V, in parallel, and once for each text.
void compileShaders(std::span<Shader *const> shaders);

} // namespace pumice
