#include "Kernels.h"

#include "pumice/Fusion/Strided.h"
#include "pumice/IR/Rewrite.h"
#include "pumice/Symbolic/Analysis.h"

#include <llvm/ADT/StringRef.h>

#include <algorithm>

namespace pumice::codegen {
namespace {

/// Whether `body` is zero in the padding of `group` by itself, being a load along a packed axis.
bool isPaddedWithZeros(const ShaderWriter &writer, Scalar body, const LoopGroup &group) {
  if (body.op() != ScalarOp::Load || group.variables.empty())
    return false;
  const std::vector<unsigned> &order = writer.storageOf(body->tensor).order;
  Expr last = group.variables.back();
  return !order.empty() && body->index[order.back()] == last &&
         writer.graph()[body->tensor].shape[order.back()] == last->operands[0];
}

Point batchOf(Block &block, const Kernel &kernel) {
  return Point(kernel).moved(kernel.batch, block.variable("batch", kernel.batch.count()));
}

void addStridedOperand(ShaderWriter &writer, const MatrixOperand &operand) {
  std::optional<Strided> strided =
      asStrided(writer.graph(), writer.fused(), writer.kernel(), operand);
  if (!strided)
    fail(ErrorKind::Internal, "a schedule takes an operand for a plain matrix that is none");
  std::string name = llvm::StringRef(operand.name).upper();
  auto [words, displacement] = writer.words(strided->tensor, 2 * kHalvesPerWord);
  writer.define(name + "_WORDS", words);
  // Spelled as a multiple, so that the driver sees the alignment.
  writer.define(name + "_PITCH", concat("(", writer.size(floorDiv(strided->pitch, kHalvesPerWord)),
                                        " * ", kHalvesPerWord, ")"));
  Block block(writer);
  Expr start = Rewriter::substituting(batchOf(block, writer.kernel()).values)(strided->start);
  block.line(concat("return ", displacement, block.index(floorDiv(start, kHalvesPerWord)), ";"));
  block.finish(concat("int ", name, "_START(int batch)"));
}

void addLoadHook(ShaderWriter &writer, const MatrixOperand &operand, OperandForm form) {
  bool narrows = form == OperandForm::FloatsToNarrow;
  form = narrows ? OperandForm::Floats : form;
  int64_t lanes = form == OperandForm::Halves ? 2 * kLanes : kLanes;
  bool across = operand.across && form != OperandForm::Bytes;
  int64_t lineLanes = across ? lanes : 1, stepLanes = across ? 1 : lanes;
  Scalar body = form == OperandForm::Bytes ? operand.body.operand(0) : operand.body;
  Block block(writer);
  Point start = batchOf(block, writer.kernel());
  Expr line = block.variable("line", ceilDiv(operand.lines.count(), lineLanes)) * lineLanes;
  Expr step = block.variable("step", ceilDiv(operand.steps.count(), stepLanes)) * stepLanes;

  std::vector<Scalar> elements;
  for (int64_t lane = 0; lane < lanes; ++lane) {
    Expr position = step + (across ? 0 : lane);
    Point term = start.moved(operand.steps, position);
    // Padding of the sum must add nothing. Padding of the lines gives results that are discarded.
    Expr counts = isPaddedWithZeros(writer, body, operand.steps)
                      ? isLess(position, operand.steps.count())
                      : term.valid;
    Scalar element = term.moved(operand.lines, line + (across ? lane : 0)).evaluate(body);
    elements.push_back(select(holds(counts), element, 0));
  }
  bool mayOverflow = std::ranges::count(writer.kernel().largeOperands, body) != 0;
  std::vector<std::string> parts;
  for (size_t first = 0; first < elements.size();
       first += form == OperandForm::Floats ? 1 : kLanes) {
    std::span vector = std::span(elements).subspan(first);
    parts.push_back(form == OperandForm::Floats   ? block.value(vector[0])
                    : form == OperandForm::Halves ? block.halves(vector.first(kLanes), mayOverflow)
                                                  : block.bytes(vector));
  }
  std::string type = form == OperandForm::Floats   ? "vec4"
                     : form == OperandForm::Halves ? "uvec4"
                                                   : "uint";
  std::string whole = concat(type, "(", join(parts), ")");
  block.line(
      concat("return ", narrows && mayOverflow ? writer.watchingForOverflow(whole) : whole, ";"));
  block.finish(concat(type, " load", operand.name, "(int batch, int line, int step)"));
}

} // namespace

void addOperandHooks(ShaderWriter &writer) {
  OperandForm form = writer.recipe().operands;
  for (const MatrixOperand &operand : matrixOperandsOf(writer.kernel())) {
    if (form == OperandForm::Strided)
      addStridedOperand(writer, operand);
    else
      addLoadHook(writer, operand, form);
  }
}

} // namespace pumice::codegen
