#include "pumice/IR/Edit.h"
#include "pumice/IR/Rewrite.h"
#include "pumice/Symbolic/Analysis.h"
#include "pumice/Transforms/Passes.h"

namespace pumice {
namespace {

/// Beyond this many terms one workgroup takes longer than a second dispatch would.
constexpr int64_t kLongReduction = int64_t{1} << 16;
constexpr int64_t kFewResults = 256;
constexpr int64_t kTermsPerChunk = 8192;

void splitInChunks(Graph &graph, ValueId id) {
  Value total = graph[id];
  auto &whole = total.get<prim::Reduce>();
  // Chunks of the outermost long axis keep the inner ones whole for vector loads.
  size_t axis = 0;
  auto termsInside = [&] {
    return typicalValue(product(std::span(whole.inner).subspan(axis + 1)));
  };
  while (termsInside() > kLongReduction || whole.inner[axis] == 1)
    ++axis;
  int64_t length = std::max<int64_t>(kTermsPerChunk / std::max<int64_t>(termsInside(), 1), 1);
  Expr extent = whole.inner[axis], chunks = ceilDiv(extent, length);

  Value partial = total;
  partial.dtype = whole.term.type();
  partial.shape.insert(partial.shape.begin(), chunks);
  partial.get<prim::Reduce>().inner[axis] = length;
  Index variables = variablesFor(partial.extents());
  Index values(variables.begin() + 1, variables.end());
  Expr &position = values[total.rank() + axis];
  position += variables[0] * length;
  Expr inside = isLess(position, extent);
  Scalar term = checkedOnlyIf(substitute(whole.term, values), inside);
  partial.get<prim::Reduce>().term =
      select(holds(inside), term, identityOf(whole.combine, term.type()));

  whole.inner = {chunks};
  Index at = total.outerVariables();
  at.insert(at.begin(), total.innerVariables()[0]);
  whole.term = graph.load(graph.add(std::move(partial)), at);
  graph[id] = std::move(total);
}

} // namespace

void splitLongReductions(Graph &graph) {
  std::vector<bool> constant = graph.constantValues();
  for (ValueId id : graph.liveValues()) {
    const Value &value = graph[id];
    if (value.is<prim::Reduce>() && !value.onCpu && !constant[id] &&
        typicalValue(product(value.inner())) > kLongReduction &&
        typicalValue(product(value.shape)) < kFewResults)
      splitInChunks(graph, id);
  }
}

} // namespace pumice
