#pragma once

#include "ShaderWriter.h"

#include <unordered_map>

namespace pumice::codegen {

/// "bool", "int", "uvec2" or "float", for a compute type.
std::string glslType(DType type);

/// The statements of one GLSL function.
///
/// Code is scalar. A vector is written by placing the same body at four neighbouring indices: equal
/// parts are computed once, and loads that fall in one texel or word become one load. So a kernel
/// is written once for buffers and textures, for any layout, and for operands that are misaligned.
class Block {
public:
  explicit Block(ShaderWriter &writer) : writer_(writer) {}

  /// Stands for the GLSL int `name`, which the caller keeps within [0, extent).
  Expr variable(const std::string &name, Expr extent);
  void bindPartial(unsigned number, const std::string &name) { partials_[number] = name; }
  void bindValue(Scalar scalar, const std::string &name) { scopes_.back().values[scalar] = name; }

  void line(const std::string &statement);
  /// Starts a nested scope, such as that of "if (live)".
  void open(const std::string &head);
  void close();
  /// Adds the function to the shader.
  void finish(const std::string &signature);

  // Each computes its argument if that has not been done yet, and returns a name or a literal.
  /// The low 32 bits, which are all of a position that lies within a tensor.
  std::string index(Expr expr);
  std::string condition(Expr expr);
  std::string value(Scalar scalar);
  /// A value to multiply by: the driver cannot drop the product where this is zero.
  std::string factor(Scalar scalar);
  /// Four floats as a uvec2 of halves. Halves that are loaded together are not converted at all.
  std::string halves(std::span<const Scalar> lanes, bool mayOverflow);
  /// The low bytes of four integers as a uint, likewise.
  std::string bytes(std::span<const Scalar> lanes);

  /// Writes the vector that starts at `at`. Every tensor is written through this, and the lanes
  /// that are not `valid` are written as zeros, which is what keeps padding zero.
  void store(ValueId tensor, const Index &at, std::span<const Scalar> lanes,
             std::span<const Expr> valid, bool mayOverflow);
  /// One element of a buffer that no other invocation touches meanwhile, though it may share a
  /// word.
  std::string readElement(ValueId tensor, const Index &at);
  void writeElement(ValueId tensor, const Index &at, Scalar element, bool mayOverflow);
  /// For what `combinesAtomically` allows. Any invocation may touch the element meanwhile.
  void combineAtomically(ValueId tensor, const Index &at, Combine combine, Scalar update);

private:
  /// A name for `text`, computed once in each scope.
  std::string let(const std::string &type, const std::string &text);
  std::string symbolic(Expr expr, DType type);
  std::string operation(Scalar scalar);

  // In Indices.cpp.
  std::string sum(Expr expr);
  std::string functionOfWords(Expr expr);
  /// As a uvec2.
  std::string wideIndex(Expr expr);

  // In Operands.cpp.
  /// Whether a driver may know its value before the shader runs, if only on one side of a choice.
  bool isForeseeable(Scalar scalar);
  std::string unforeseen(Scalar scalar);
  std::string operandOf(ScalarOp op, Scalar operand);

  // In Access.cpp.
  std::string load(Scalar load);
  /// A vec4 that is about to be narrowed.
  std::string narrowed(const std::string &vector, bool mayOverflow);
  Expr boundsOf(Scalar load, const Location &location);
  Expr addressOf(ValueId tensor, const Index &vector) const;
  Expr elementPosition(ValueId tensor, const Index &at) const;
  std::string coordinates(ValueId tensor, const Index &vector);
  std::string loadWords(ValueId tensor, Expr address, Expr inside);
  /// The words of a buffer of one of `elements`, if `loads` are exactly the lanes of one vector.
  std::optional<std::string> wholeVector(std::span<const Scalar> loads,
                                         std::initializer_list<DType> elements, Expr wanted);

  struct Scope {
    std::unordered_map<std::string, std::string> texts;
    std::unordered_map<Expr, std::string> indices;
    std::unordered_map<Expr, std::string> wideIndices;
    std::unordered_map<Expr, std::string> conditions;
    std::unordered_map<Scalar, std::string> values;
  };
  template <class Key, class Compute>
  std::string once(std::unordered_map<Key, std::string> Scope::*table, const Key &key,
                   Compute compute) {
    for (Scope &scope : scopes_)
      if (auto found = (scope.*table).find(key); found != (scope.*table).end())
        return found->second;
    std::string name = compute();
    return (scopes_.back().*table)[key] = name;
  }

  ShaderWriter &writer_;
  std::vector<std::string> variables_;
  std::map<unsigned, std::string> partials_;
  std::unordered_map<Scalar, bool> foreseeable_;
  std::vector<Scope> scopes_{1};
  size_t temporaries_ = 0;
  std::string text_;
};

/// A place in a kernel's iteration space.
struct Point {
  /// The value of each of the kernel's variables.
  Index values;
  /// False in padding.
  Expr valid = 1;

  explicit Point(const Kernel &kernel) : values(kernel.extents.size()) {}
  Point moved(const LoopGroup &group, Expr position) const;
  /// `body` here. Where the point is not valid, it gives any value and raises no error.
  Scalar evaluate(Scalar body) const;
};

/// Stores the vector whose lanes are at `points`. Lane `l` has the Partials of `partialLanes[l]`.
void storeVector(Block &block, const Store &store, std::span<const Point> points, int64_t lanes,
                 std::span<const int64_t> partialLanes);

/// Adds `type name(type a, type b)`.
void addCombineFunction(ShaderWriter &writer, const std::string &name, Combine combine, DType type);

} // namespace pumice::codegen
