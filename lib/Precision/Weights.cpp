// What is known when lowering is settled then.
#include "Analyses.h"

#include "pumice/Cpu/ConstantEvaluator.h"
#include "pumice/IR/Builder.h"

#include <llvm/Support/Parallel.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <utility>

namespace pumice::precision {
namespace {

/// A scaled slice reaches 2 to this power, which leaves its smaller elements the most room.
constexpr int kScaledExponent = 14;
constexpr int kLargestShift = 100;

/// Magnitudes are compared by their bits, which a compiler can do a vector at a time.
/// `Stored` is all of a float32, or its upper half for a bfloat16.
template <class Stored> int32_t finiteMagnitude(const std::byte *element) {
  Stored stored = 0;
  std::memcpy(&stored, element, sizeof stored);
  auto bits = static_cast<int32_t>(uint32_t{stored} << (32 - 8 * sizeof stored) & INT32_MAX);
  return bits < 0x7f800000 ? bits : 0;
}

template <class Stored>
SliceMagnitudes measure(const Graph &graph, ConstantEvaluator &evaluator, ValueId id) {
  std::vector<size_t> sizes;
  for (Expr size : graph[id].shape)
    sizes.push_back(size.constant().value_or(0));
  if (sizes.size() < 2)
    sizes.insert(sizes.begin(), 2 - sizes.size(), 1);
  size_t width = product(graph[id].shape).constant().value_or(0) / std::max<size_t>(sizes[0], 1);
  std::vector<int32_t> rows(sizes[0]), columns(width);
  size_t done = 0;
  evaluator.stream(id, [&](std::span<const std::byte> bytes) {
    while (!bytes.empty()) {
      size_t first = done % width, count = std::min(bytes.size() / sizeof(Stored), width - first);
      int32_t largest = rows[done / width];
      for (size_t position = 0; position < count; ++position) {
        int32_t magnitude = finiteMagnitude<Stored>(&bytes[position * sizeof(Stored)]);
        largest = std::max(largest, magnitude);
        columns[first + position] = std::max(columns[first + position], magnitude);
      }
      rows[done / width] = largest;
      done += count;
      bytes = bytes.subspan(count * sizeof(Stored));
    }
  });

  SliceMagnitudes slices(sizes.size());
  for (int32_t bits : rows)
    slices[0].push_back(std::bit_cast<float>(bits));
  for (size_t axis = sizes.size(), stride = 1; axis-- > 1; stride *= sizes[axis]) {
    slices[axis].resize(sizes[axis]);
    for (size_t column = 0; column < width; ++column) {
      float &largest = slices[axis][column / stride % sizes[axis]];
      largest = std::max(largest, std::bit_cast<float>(columns[column]));
    }
  }
  return slices;
}

bool hasFaintSlice(const SliceMagnitudes &slices) {
  return std::ranges::any_of(slices, [](const std::vector<float> &axis) {
    return std::ranges::any_of(
        axis, [](float largest) { return largest > 0 && largest < kSmallestNormalHalf; });
  });
}

/// Whether a product can multiply its sums by a factor that goes with this index of an operand.
bool leavesSum(const Value &product, Expr position) {
  return position->variables >> product.rank() == 0;
}

/// The longest axis that the first product to take the weight keeps in its result.
size_t axisToScale(const Findings &findings, ValueId id) {
  const Shape &shape = findings.graph[id].shape;
  size_t best = 0;
  for (ValueId userId : findings.users[id]) {
    const Value &user = findings.graph[userId];
    for (Scalar operand :
         user.is<prim::Contraction>() ? matrixOperandsOf(user) : std::vector<Scalar>()) {
      if (operand.op() != ScalarOp::Load || operand->tensor != id)
        continue;
      auto merit = [&](size_t axis) {
        return leavesSum(user, operand->index[axis]) ? shape[axis].range().upper : 0;
      };
      for (size_t axis = 1; axis < shape.size(); ++axis)
        best = merit(axis) > merit(best) ? axis : best;
      return best;
    }
  }
  return best;
}

ValueId addPowersOfTwo(Graph &graph, const std::string &name, const std::vector<float> &largest,
                       int sign) {
  auto factors = std::make_shared<std::vector<float>>();
  for (float magnitude : largest) {
    int shift =
        magnitude > 0 ? std::min(kScaledExponent - std::ilogb(magnitude), kLargestShift) : 0;
    factors->push_back(std::ldexp(1.0F, sign * shift));
  }
  return Builder(graph)
      .weight(name + ".scale", DType::F32, {factors->size()},
              {factors, std::as_bytes(std::span(*factors)), {1}})
      .id();
}

/// Makes the user of `weight` read `scaled` instead, and multiply by `undo` along `axis`.
void redirect(Findings &findings, ValueId userId, ValueId weight, ValueId scaled, ValueId undo,
              size_t axis) {
  Graph &graph = findings.graph;
  auto asScaled = [&](Scalar load) {
    return Scalar::load(scaled, DType::F32, load->index, load->zeroOutside);
  };
  Value user = graph[userId];
  Rewriter inPlace([&](Scalar part) {
    bool loadsWeight = part.op() == ScalarOp::Load && part->tensor == weight;
    return loadsWeight ? asScaled(part) * graph.load(undo, {part->index[axis]}) : part;
  });
  auto *sum = user.as<prim::Contraction>();
  Scalar *operand = !sum ? nullptr : sum->rhs->tensor == weight ? &sum->rhs : &sum->lhs;
  if (!operand || operand->op() != ScalarOp::Load || (*operand)->tensor != weight ||
      !leavesSum(user, (*operand)->index[axis])) {
    rewriteBodies(graph[userId].primitive, std::ref(inPlace));
    if (!matrixOperandsOf(user).empty())
      findings.exact.emplace(userId, "some of its weights are too small for a half");
    return;
  }
  Scalar factor = graph.load(undo, {(*operand)->index[axis]}), addend = inPlace(sum->addend);
  *operand = asScaled(*operand);
  sum->addend = Scalar::real(0, DType::F32);
  rewriteBodies(user.primitive, std::ref(inPlace));
  DType dtype = std::exchange(user.dtype, DType::F32);
  Index at = user.outerVariables();
  ValueId sums = graph.add(std::move(user));
  findings.wide.emplace(sums, "");
  if (auto exact = findings.exact.find(userId); exact != findings.exact.end())
    findings.exact.emplace(sums, exact->second);
  graph[userId].primitive = prim::Map{cast(graph.load(sums, at) * factor + addend, dtype)};
}

} // namespace

std::map<ValueId, SliceMagnitudes> measureConstants(Findings &findings) {
  const Graph &graph = findings.graph;
  std::vector<ValueId> ids = findings.order;
  std::erase_if(ids, [&](ValueId id) {
    auto runsOnGpu = [&](ValueId user) {
      return !findings.constant[user] && !runsOnHost(graph[user]);
    };
    return (graph[id].dtype != DType::F32 && graph[id].dtype != DType::BF16) ||
           !(findings.constant[id] || graph[id].is<prim::State>()) ||
           std::ranges::none_of(findings.users[id], runsOnGpu);
  });
  std::vector<SliceMagnitudes> slices(ids.size());
  std::vector<std::exception_ptr> errors(ids.size());
  ConstantEvaluator evaluator(graph);
  llvm::parallelFor(0, ids.size(), [&](size_t position) {
    try {
      slices[position] = (graph[ids[position]].dtype == DType::F32
                              ? measure<uint32_t>
                              : measure<uint16_t>)(graph, evaluator, ids[position]);
    } catch (...) {
      errors[position] = std::current_exception();
    }
  });
  std::map<ValueId, SliceMagnitudes> measured;
  for (size_t position = 0; position < ids.size(); ++position) {
    if (errors[position])
      std::rethrow_exception(errors[position]);
    const std::vector<float> &rows = slices[position][0];
    findings.result.largest[ids[position]] = rows.empty() ? 0 : std::ranges::max(rows);
    measured[ids[position]] = std::move(slices[position]);
  }
  return measured;
}

void scaleFaintSlices(Findings &findings, const std::map<ValueId, SliceMagnitudes> &measured,
                      const std::function<bool(ValueId)> &isHalved) {
  Graph &graph = findings.graph;
  for (const auto &[id, slices] : measured) {
    if (!findings.constant[id] || graph[id].dtype != DType::F32 || graph[id].rank() < 2 ||
        !hasFaintSlice(slices) || !isHalved(id))
      continue;
    size_t axis = axisToScale(findings, id);
    std::string name = graph[id].name;
    ValueId factors = addPowersOfTwo(graph, name, slices[axis], 1);
    ValueId undo = addPowersOfTwo(graph, name, slices[axis], -1);
    Index at = graph[id].outerVariables();
    ValueId scaled = graph.add(mapLike(graph[id], DType::F32, graph[id].shape,
                                       graph.load(id, at) * graph.load(factors, {at[axis]})));
    findings.result.largest[scaled] = std::ldexp(2.0, kScaledExponent);
    findings.result.largest[undo] = std::ldexp(findings.result.largest[id], -kScaledExponent);
    for (ValueId user : findings.users[id])
      if (!findings.constant[user] && !runsOnHost(graph[user]))
        redirect(findings, user, id, scaled, undo, axis);
  }
  findings.order = graph.liveValues();
  findings.constant = graph.constantValues();
  findings.users = usersOf(graph);
}

} // namespace pumice::precision
