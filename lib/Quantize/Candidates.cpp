#include "pumice/Quantize/Candidates.h"

#include "ExactWeights.h"
#include "pumice/IR/Edit.h"
#include "pumice/IR/Rewrite.h"
#include "pumice/Support/Pattern.h"

#include <algorithm>

namespace pumice {
namespace {

/// The load of a float weight that `body` is, through any views and changes of precision.
std::optional<Scalar> loadedWeight(const Graph &graph, Scalar body) {
  while (isFloating(body.type())) {
    if (body.op() == ScalarOp::Narrow) {
      body = body.operand(0);
      continue;
    }
    if (body.op() != ScalarOp::Load || body.type() != DType::F32)
      break;
    const Value &value = graph[body->tensor];
    if (value.is<prim::Weight>() && value.rank() >= 2 && product(value.shape) != 0)
      return body;
    if (!value.is<prim::Map>())
      break;
    body = substitute(elementOf(value), body->index);
  }
  return std::nullopt;
}

std::optional<CandidateWeight> productUse(const Graph &graph, ValueId id) {
  const Value &product = graph[id];
  if (product.inner().size() != 1)
    return std::nullopt;
  const auto &sum = product.get<prim::Contraction>();
  for (auto [factor, other] : {std::pair(sum.rhs, sum.lhs), std::pair(sum.lhs, sum.rhs)}) {
    std::optional<Scalar> load = loadedWeight(graph, factor);
    // A depthwise convolution's weight has no axis of its own.
    if (!load || ((*load)->variables & ~other->variables) == 0)
      continue;
    const Index &index = (*load)->index;
    size_t axis = std::ranges::find(index, product.innerVariables()[0]) - index.begin();
    if (axis == index.size())
      continue;
    bool isWhole = graph[(*load)->tensor].shape[axis] == sum.inner[0];
    return CandidateWeight{
        (*load)->tensor, axis, {{id, isWhole ? std::optional(other) : std::nullopt}}};
  }
  return std::nullopt;
}

std::optional<CandidateWeight> matrixUse(const Module &module, ValueId id) {
  const Graph &graph = module.entry();
  const Value &user = graph[id];
  if (user.is<prim::Contraction>())
    return productUse(graph, id);
  if (!user.is<prim::Map>() || elementOf(user).op() != ScalarOp::Load ||
      module.nodes[user.sources.back()].op != "aten.embedding.default")
    return std::nullopt;
  std::optional<Scalar> load = loadedWeight(graph, elementOf(user));
  if (!load)
    return std::nullopt;
  return CandidateWeight{(*load)->tensor, (*load)->index.size() - 1, {{id}}};
}

std::vector<CandidateWeight> matrixUses(const Module &module) {
  const Graph &graph = module.entry();
  std::vector<CandidateWeight> candidates;
  std::map<ValueId, size_t> positions;
  std::vector<bool> isConstant = graph.constantValues();
  for (ValueId id : graph.liveValues()) {
    std::optional<CandidateWeight> found =
        isConstant[id] || graph[id].sources.empty() ? std::nullopt : matrixUse(module, id);
    if (!found)
      continue;
    auto [entry, isNew] = positions.try_emplace(found->weight, candidates.size());
    if (isNew)
      candidates.push_back(*found);
    else
      candidates[entry->second].uses.push_back(
          found->axis == candidates[entry->second].axis ? found->uses[0] : MatrixUse{id});
  }
  return candidates;
}

/// For each candidate, the flag with one of `paths` that it lies in or is used in, or "".
std::vector<std::string> flagsNaming(const Module &module,
                                     std::span<const CandidateWeight> candidates,
                                     const std::vector<std::string> &paths, std::string_view flag,
                                     const FlagUses &uses) {
  const Graph &graph = module.entry();
  std::vector<std::string> found(candidates.size());
  for (const std::string &path : paths) {
    bool matched = false;
    auto isWithin = [&](const MatrixUse &use) {
      return liesWithin(module.nodes[graph[use.user].sources.back()].module, path);
    };
    for (size_t index = 0; index < candidates.size(); ++index) {
      if (liesWithin(graph[candidates[index].weight].name, path) ||
          std::ranges::any_of(candidates[index].uses, isWithin)) {
        found[index] = concat(flag, " ", path);
        matched = true;
      }
    }
    uses.note(concat(flag, " ", path), matched,
              ": no linear layer or embedding lies in that module; give a path as named_modules() "
              "prints it");
  }
  return found;
}

} // namespace

std::vector<CandidateWeight> findCandidates(const Module &module, const Quantization &quantization,
                                            const FlagUses &uses) {
  const Graph &graph = module.entry();
  std::vector<CandidateWeight> candidates = matrixUses(module);
  std::vector<std::string> widened =
      flagsNaming(module, candidates, quantization.int8Modules, "--int8-module", uses);
  std::vector<std::string> excluded =
      flagsNaming(module, candidates, quantization.excludedModules, "--no-quantize-module", uses);
  std::vector<bool> asIntegers = valuesUsedAsIntegers(graph);
  bool isInt8 = quantization.format == WeightFormat::Int8, isAnyLeft = false;
  for (size_t index = 0; index < candidates.size(); ++index) {
    CandidateWeight &candidate = candidates[index];
    auto givesIntegers = [&](const MatrixUse &use) -> bool { return asIntegers[use.user]; };
    if (!excluded[index].empty()) {
      candidate.reason = excluded[index];
    } else if (asIntegers[candidate.weight] || std::ranges::any_of(candidate.uses, givesIntegers)) {
      candidate.reason = "its values become integers";
    } else if (const auto &found =
                   survey(graph[candidate.weight], candidate.axis, *quantization.library);
               found.objection) {
      candidate.reason = *found.objection;
    } else {
      candidate.bits = isInt8 || !widened[index].empty() ? 8 : 4;
      candidate.reason =
          widened[index].empty() ? concat("--quantize int", candidate.bits) : widened[index];
      candidate.key = concat(found.digest, " in ", candidate.bits, " by ", quantization.groupSize);
      isAnyLeft = true;
    }
  }
  uses.note("--quantize", isAnyLeft,
            " would have no effect: the model has no linear layer or embedding with float weights "
            "that may be quantized. Buffers, constants and tables of masks or ids are left as they "
            "are");
  return candidates;
}

} // namespace pumice
