#include "Kernels.h"

#include "pumice/IR/Builder.h"
#include "pumice/IR/Rewrite.h"

namespace pumice::codegen {

void writeScatter(ShaderWriter &writer) {
  const Kernel &kernel = writer.kernel();
  const auto &scatter = kernel.get<prim::Scatter>();
  ValueId tensor = kernel.members[0];
  const Value &result = writer.graph()[tensor];
  int64_t lanes = writer.recipe().loops.rowLanes;
  bool isAtomic = writer.recipe().isAtomic, mayOverflow = !kernel.largeOperands.empty();
  std::string steps = writer.size(kernel.inner.count());
  Block block(writer);
  if (isAtomic) {
    writer.size(kernel.rows.count() *
                kernel.inner.count()); // So that the call keeps it within a word.
    block.line("int rows = ROWS_END - ROWS_BEGIN, update = WORKGROUP * THREADS + THREAD;");
    block.line("int row = ROWS_BEGIN + update % rows, step = update / rows;");
    block.open(concat("if (step < ", steps, ")"));
  } else {
    block.line("int row = ROWS_BEGIN + WORKGROUP * THREADS + THREAD;");
    block.line(concat("if (row >= ROWS_END / ", lanes, ") return;"));
    block.open(concat("for (int step = 0; step < ", steps, "; ++step)"));
  }
  Expr row = block.variable("row", floorDiv(kernel.rows.count(), lanes));
  Point step = Point(kernel).moved(kernel.inner, block.variable("step", kernel.inner.count()));
  Point point = step.moved(kernel.rows, row * lanes);
  Index destination = Rewriter::substituting(point.values)(scatter.destinationIndex());

  block.open(concat("if (", block.value(point.evaluate(scatter.mask)), ")"));
  for (Expr position : destination)
    block.index(position); // For its checks, even if the tensor is empty.
  Expr inside = both(isLess(0, product(result.shape)), isInside(destination, result.shape));
  block.open(concat("if (", block.condition(inside), ")"));
  if (isAtomic) {
    block.combineAtomically(tensor, destination, scatter.combine, point.evaluate(scatter.update));
  } else {
    if (scatter.combine != Combine::Replace)
      block.bindPartial(0, block.readElement(tensor, destination));
    std::vector<Scalar> elements;
    for (int64_t lane = 0; lane < lanes; ++lane) {
      Scalar update = step.moved(kernel.rows, row * lanes + lane).evaluate(scatter.update);
      elements.push_back(
          cast(combined(scatter.combine, Scalar::partial(0, result.dtype), update), result.dtype));
    }
    if (lanes == 1)
      block.writeElement(tensor, destination, elements[0], mayOverflow);
    else
      block.store(tensor, destination, elements, Index(lanes, 1), mayOverflow);
  }
  block.close();
  block.close();
  block.close();
  block.finish("void main()");
}

} // namespace pumice::codegen
