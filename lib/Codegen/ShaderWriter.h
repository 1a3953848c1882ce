#pragma once

#include "WordRanges.h"
#include "pumice/Codegen/Codegen.h"
#include "pumice/Support/Error.h"

namespace pumice::codegen {

/// The text of a file in `glsl/`.
std::string_view glslFile(std::string_view name);
/// The functions of the `lib_*.glsl` files that `text` needs.
std::string libraryFunctionsFor(const std::string &text);

/// Gathers one shader: its constants, hooks and template, and the declarations that they need.
class ShaderWriter {
public:
  ShaderWriter(const Graph &graph, const FusedGraph &fused, const PlacedKernel &placed,
               const Target &target, const CodeOptions &options, Code &code);

  const Graph &graph() const { return graph_; }
  const Target &target() const { return target_; }
  const Storage &storageOf(ValueId tensor) const { return fused_.tensors.at(tensor); }
  bool isWindowed() const { return placed_.launches.size() > 1; }
  bool dividesExactly() const { return dividesExactly_; }
  /// Whether the shader tells the driver that infinities and NaNs matter.
  bool keepsInfinities() const;

  bool fitsWord(Expr index) { return ranges_.fits(index); }

  // GLSL expressions.
  std::string uniform(Expr value, WordKind kind);
  /// A uniform integer: a literal if it is constant. A call is refused where it does not fit.
  std::string size(Expr value);
  std::string lowWord(Expr uniform);
  /// The element numbered `position` of a buffer tensor taken as an array of `bytes`-wide words.
  std::string word(ValueId tensor, int64_t bytes, const std::string &position);
  /// That array's name, and what precedes a position in it.
  std::pair<std::string, std::string> words(ValueId tensor, int64_t bytes);
  std::string image(ValueId tensor) const;
  /// The statement that fails the call with `message`.
  std::string failure(const std::string &message);

  /// A macro, so that templates can test it and a size can come from the uniform buffer.
  template <class T> void define(std::string_view name, const T &value) {
    if constexpr (std::same_as<T, bool>)
      definitions_ += concat("#define ", name, value ? " true\n" : " false\n");
    else
      definitions_ += concat("#define ", name, " ", value, "\n");
  }
  void add(std::string_view text) { body_ += concat("\n", text); }
  /// Defines BATCH_, ROWS_ and COLUMNS_BEGIN and _END: the positions that a launch covers.
  void defineRanges(const Kernel &kernel);

  /// Subgroup shuffles, and THREAD numbered subgroup by subgroup.
  void useSubgroups();
  void useMatrices(MatrixShape shape);
  void useWideMatrices();
  void usePackedDots();
  /// Invocations read what others of the workgroup wrote to buffers.
  void useCoherentBuffers() { coherent_ = true; }

  /// How many workgroups a launch over these numbers of batch, row and column positions takes.
  using GroupCount = std::function<Expr(const std::array<Expr, 3> &positions)>;
  /// The variant has work only where the condition `chosen` holds.
  Variant finish(std::string description, int64_t invocations, int64_t sharedBytes,
                 const GroupCount &groups, Expr chosen);

private:
  const Operand &operandOf(ValueId tensor) const;
  std::string declarations(Variant &variant);
  std::string bindingDeclaration(size_t binding) const;
  std::string header() const;

  const Graph &graph_;
  const FusedGraph &fused_;
  const PlacedKernel &placed_;
  const Target &target_;
  Code &code_;
  WordRanges ranges_;
  bool dividesExactly_ = true;
  bool coherent_ = false;
  Shader shader_;
  std::array<Expr, 3> counts_;
  size_t uniformWords_ = 0;
  /// The word widths through which each binding is used.
  std::set<std::pair<size_t, int64_t>> views_;
  std::string definitions_;
  std::string body_;
};

} // namespace pumice::codegen
