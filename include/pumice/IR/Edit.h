// Small questions about values, and the edits that passes share.
#pragma once

#include "pumice/IR/Graph.h"

namespace pumice {

/// Whether the host evaluates the value's bodies.
inline bool runsOnHost(const Value &value) { return value.onCpu || value.isHostStep(); }

/// The element of a map.
inline Scalar elementOf(const Value &map) { return map.get<prim::Map>().element; }

bool contains(Scalar body, ScalarOp op);
size_t partCount(std::span<const Scalar> bodies);
/// The scalar operations, and those of the index arithmetic that varies within a kernel.
size_t codeSize(std::span<const Scalar> bodies);

/// The most quotients, remainders and choices that any one index in the bodies takes.
size_t indexDepth(std::span<const Scalar> bodies);
/// Views that do not cancel are stored once they would nest deeper than this.
inline constexpr size_t kDeepestIndex = 20;
/// Whether the indices of a map stay within that if it is computed in place of `load`.
bool keepsIndicesShallow(const Graph &graph, Scalar load);

/// `body`, with its checks raising no error where `applies` is false.
Scalar checkedOnlyIf(Scalar body, Expr applies);

/// What a load of a map gives, in terms of the map's own operands.
Scalar inlinedLoad(const Graph &graph, Scalar load);

/// Replaces, in the bodies of `user`, each load of the map `producer` by its body.
void inlineInto(Graph &graph, ValueId user, ValueId producer);

/// Makes `user` load `replacement`, of the same shape, wherever it loaded `original`.
void redirectLoads(Value &user, ValueId original, ValueId replacement);

/// Records that `value` also does the work of `absorbed`. The last source stays last.
void absorbSources(Value &value, const Value &absorbed);

/// A map with the name, sources and placement of `like`, for a pass to fill in.
Value mapLike(const Value &like, DType dtype, Shape shape, Scalar body);

/// Appends a map that holds `part` of the bodies of `owner`, with an axis for each variable that
/// the part uses, and returns the load that stands for the part.
Scalar materialize(Graph &graph, ValueId owner, Scalar part);

/// Appends a copy of `original`.
ValueId addCopy(Graph &graph, ValueId original);

/// For each id, the live values that load it.
std::vector<std::vector<ValueId>> usersOf(const Graph &graph);

/// For each id, whether the model returns it, keeps it as state or hands it to control flow.
std::vector<bool> resultValues(const Graph &graph);

} // namespace pumice
