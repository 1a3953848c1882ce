// From planned kernels to SPIR-V.
#pragma once

#include "pumice/Fusion/FusedGraph.h"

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

  // What it asks of the device.
  int64_t invocations = 0;
  int64_t sharedBytes = 0;
  int64_t subgroupSize = 0;
  std::set<std::string_view> features;
  std::optional<MatrixShape> matrixShape;
};

/// An entry that Target::tuning could hold.
struct TileChoice {
  std::string problem;
  std::string tile;
};

/// One way to run a kernel. At any call, exactly one of a kernel's variants has work.
struct Variant {
  /// Such as "product, matrix 1x128x384x384, tile 32x32x64/2x2x1/2".
  std::string description;
  /// A position in Code::shaders.
  size_t shader = 0;
  /// For each launch.
  std::vector<std::array<Expr, 3>> grids;
  std::vector<std::vector<Expr>> pushConstants;
  std::optional<TileChoice> choice;
};

struct Code {
  /// Distinct ones. Kernels that differ only in their tensors share a shader.
  std::vector<Shader> shaders;
  /// For each of FusedGraph::kernels, the likeliest first. None for one that never has any work.
  std::vector<std::vector<Variant>> variants;
  std::vector<UniformWord> uniforms;
  /// The messages of checks. A kernel reports one more than the position.
  std::vector<std::string> failures;
};

struct CodeOptions {
  /// Allows a device's own, slightly less exact, division where no rounding depends on it.
  bool halves = false;
  /// For tuning: ignore Target::tuning, and take the tile with this many estimated to be faster.
  std::optional<size_t> tileRank;
  /// That of the program's previous graph, whose uniforms and failures this one continues.
  const Code *previous = nullptr;
};

/// The outermost graph of a program, or a block of its control flow.
struct CompiledGraph {
  Graph *graph;
  FusedGraph fused;
  Code code;
};

/// Writes the GLSL, and checks each shader against the target's limits.
Code generateShaders(const Graph &graph, const FusedGraph &fused, const Target &target,
                     const CodeOptions &options);

/// Fills in the SPIR-V, in parallel.
void compileShaders(Code &code);

} // namespace pumice
