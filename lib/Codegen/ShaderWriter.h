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
               Schedule schedule, const CodeOptions &options, Code &code);

  const Graph &graph() const { return graph_; }
  const FusedGraph &fused() const { return fused_; }
  const Kernel &kernel() const { return schedule_.kernel; }
  const Recipe &recipe() const { return schedule_.recipe; }
  const Storage &storageOf(ValueId tensor) const { return fused_.tensors.at(tensor); }
  bool dividesExactly() const { return dividesExactly_; }
  bool avoidsPrecise() const { return avoidsPrecise_; }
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
  /// The same for words of four bytes, as an int.
  std::string signedWord(ValueId tensor, const std::string &position);
  std::string image(ValueId tensor) const;
  /// A vec4 that fails the call if a lane is finite and too large for a half.
  std::string watchingForOverflow(const std::string &vector);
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
  /// Adds the recipe's templates, and the shader to the code.
  Variant finish();

private:
  bool isWindowed() const { return placed_.launches.size() > 1; }
  bool needs(std::string_view feature) const { return schedule_.needs.features.contains(feature); }
  const Operand &operandOf(ValueId tensor) const;
  std::string settingStatus(const std::string &number);
  /// Defines BATCH_, ROWS_ and COLUMNS_BEGIN and _END: the positions that a launch covers.
  void defineRanges();
  void defineWorkgroup();
  std::string declarations(Variant &variant);
  std::string bindingDeclaration(size_t binding) const;
  std::string header() const;

  const Graph &graph_;
  const FusedGraph &fused_;
  const PlacedKernel &placed_;
  Schedule schedule_;
  Code &code_;
  WordRanges ranges_;
  bool dividesExactly_ = true;
  bool avoidsPrecise_ = false;
  bool watchesOverflow_ = false;
  size_t uniformWords_ = 0;
  /// The word widths through which each binding is used, and the bindings that are used as ints.
  std::set<std::pair<size_t, int64_t>> views_;
  std::set<size_t> signedViews_;
  std::string definitions_;
  std::string body_;
};

} // namespace pumice::codegen
