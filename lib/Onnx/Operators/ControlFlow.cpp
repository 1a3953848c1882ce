// If, Loop and Scan. What is decided when lowering is built in place.
#include "Reader/Node.h"

#include "pumice/Symbolic/Analysis.h"

namespace pumice::onnx {
namespace {

Results asResults(const Values &values) { return {values.begin(), values.end()}; }

Values between(const Values &values, size_t first, size_t last) {
  expect(first <= last && last <= values.size(), "it has too few inputs or outputs");
  return {values.begin() + static_cast<ptrdiff_t>(first),
          values.begin() + static_cast<ptrdiff_t>(last)};
}

std::vector<Type> parametersFor(const Values &carried, const Values &sliced = {}) {
  std::vector<Type> types;
  for (const Value &value : carried)
    types.push_back({value.dtype(), value.shape()});
  for (const Value &whole : sliced)
    types.push_back({whole.dtype(), sizesBetween(whole.shape(), 1, whole.rank())});
  return types;
}

bool haveOneType(const Value &a, const Value &b) {
  return a.dtype() == b.dtype() && a.rank() == b.rank();
}

/// Whether a body may leave each carried value with the shape that it had.
bool mayKeepShapes(const Values &before, const Values &after) {
  return std::ranges::equal(before, after, [](const Value &a, const Value &b) {
    return haveOneType(a, b) && std::ranges::equal(a.shape(), b.shape(), [](Expr x, Expr y) {
             return isEqual(x, y) != 0;
           });
  });
}

Results branch(Node &node) {
  Writer &writer = node.writer();
  Expr condition = writer.read(to(node[0], DType::Bool));
  auto side = [&](bool holds) {
    return node.run(node.graph(holds ? "then_branch" : "else_branch"), {});
  };
  if (condition.constant())
    return asResults(side(condition == 1));
  Draft ifTrue = writer.draft({}, [&](const Values &) { return side(true); });
  Draft ifFalse = writer.draft({}, [&](const Values &) { return side(false); });
  if (std::ranges::equal(ifTrue.results, ifFalse.results, haveOneType))
    return asResults(writer.branch(condition, std::move(ifTrue), std::move(ifFalse)));
  // This is how exporters squeeze a size that may be 1. As in an archive, a guard settles it.
  require(!condition->hasDataSymbol, "its branches give tensors of different ranks");
  bool holds = typicalValue(condition) != 0;
  writer.guard(holds ? condition : negation(condition),
               "the other branch, which these sizes take, gives tensors of another rank");
  return asResults(side(holds));
}
const Op kIf("If", branch, "Where the data chooses, both branches give the same ranks");

class Loop {
public:
  explicit Loop(Node &node)
      : node_(node), writer_(node.writer()), body_(node.graph("body")),
        carried_(node.inputsFrom(2)), true_(writer_.scalar(DType::Bool, 1)),
        starts_(reshape(node.optional(1).value_or(true_), {})) {
    if (MaybeValue most = node.optional(0))
      most_ = reshape(*most, {});
  }

  Values run() {
    constexpr double kMostUnrolledNodes = 512;
    bool hasSequence =
        std::ranges::any_of(carried_, [](const Value &x) { return x->items.has_value(); });
    double rounds = Arg(most_).constant().value_or(kMostUnrolledNodes);
    bool unrollsFirst =
        hasSequence || rounds * static_cast<double>(body_.nodes.size() + 1) < kMostUnrolledNodes;
    std::optional<Values> results = unrollsFirst ? unrolled() : std::nullopt;
    if (!results && !hasSequence)
      results = repeated();
    if (!results && !unrollsFirst)
      results = unrolled();
    require(results.has_value(),
            "what it carries is a sequence or changes its shape, so its rounds "
            "must be the same at every call, and at most ",
            kMostRounds);
    return *results;
  }

private:
  static constexpr int64_t kMostRounds = 4096;

  /// Gives the condition, what is carried, and the rows to stack.
  Values step(const Value &round, const Values &carried) {
    Values results = node_.run(body_, Values{round, true_} + carried);
    results.at(0) = reshape(results.at(0), {});
    return results;
  }
  Values carriedIn(const Values &results) const { return between(results, 1, 1 + carried_.size()); }
  Value goesOn(const Value &round, const Value &condition) const {
    return most_ ? condition & less(round, most_) : condition;
  }

  std::optional<Values> unrolled() {
    Values state = Values{starts_} + carried_;
    std::vector<Values> rows(node_.outputCount() - std::min(node_.outputCount(), carried_.size()));
    for (int64_t number = 0; number <= kMostRounds; ++number) {
      Value round = writer_.scalar(DType::I64, number);
      bool isDone = state[0].only() == Expr(0) || (most_ && less(round, most_).only() == Expr(0));
      if (isDone && (number > 0 || rows.empty())) {
        Values results = carriedIn(state);
        for (const Values &parts : rows)
          results.push_back(stack(parts, 0));
        return results;
      }
      if (goesOn(round, state[0]).only() != Expr(1))
        break;
      state = step(round, carriedIn(state));
      for (size_t output = 0; output < rows.size(); ++output)
        rows[output].push_back(state.at(1 + carried_.size() + output));
    }
    return std::nullopt;
  }

  /// Gives the number of rounds, the last condition, and what is carried.
  Values repeatWhile() {
    Values state = Values{writer_.scalar(DType::I64, 0), starts_} + carried_;
    Draft test = writer_.draft(parametersFor(state),
                               [&](const Values &now) { return Values{goesOn(now[0], now[1])}; });
    Draft body = writer_.draft(parametersFor(state), [&](const Values &now) {
      Values next = step(now[0], between(now, 2, now.size()));
      return Values{now[0] + 1, next[0]} + carriedIn(next);
    });
    return writer_.loop(state, std::move(test), std::move(body));
  }

  std::optional<Values> repeated() {
    bool alwaysGoesOn = false;
    size_t draws = writer_.draws();
    Draft body = writer_.draft(parametersFor(carried_ + Values{writer_.scalar(DType::I64, 0)}),
                               [&](const Values &now) {
                                 Values next = step(now.back(), between(now, 0, carried_.size()));
                                 alwaysGoesOn = next[0].only() == Expr(1);
                                 return between(next, 1, next.size());
                               });
    if (!mayKeepShapes(carried_, between(body.results, 0, carried_.size())))
      return std::nullopt;
    Expr count;
    if (alwaysGoesOn && most_) {
      count = writer_.read(starts_) * max(writer_.read(*most_), 0);
    } else if (body.results.size() == carried_.size()) {
      return between(repeatWhile(), 2, 2 + carried_.size());
    } else {
      // What is stacked needs its size beforehand, so a first pass counts the rounds.
      require(writer_.draws() == draws, "it draws random numbers, stacks rows and may stop early");
      count = max(writer_.read(repeatWhile()[0]), 0);
    }
    return writer_.scan(carried_, {arange(writer_, count, DType::I64)}, std::move(body));
  }

  Node &node_;
  Writer &writer_;
  const GraphDef &body_;
  Values carried_;
  Value true_;
  Value starts_;
  MaybeValue most_;
};
const Op kLoop(
    "Loop", [](Node &node) { return asResults(Loop(node).run()); },
    "What it carries keeps its shape, unless the rounds are fixed");

Values scanWith(const Values &carried, const Values &sliced, const Writer::Body &body) {
  Writer &writer = sliced.at(0).writer();
  Draft draft = writer.draft(parametersFor(carried, sliced), body);
  require(mayKeepShapes(carried, between(draft.results, 0, carried.size())),
          "its state changes its shape");
  return writer.scan(carried, sliced, std::move(draft));
}

Values scanRows(Node &node, const Values &inputs) {
  auto count = static_cast<size_t>(node.integer("num_scan_inputs"));
  Values carried = between(inputs, 0, inputs.size() - count);
  Values sliced = between(inputs, carried.size(), inputs.size());
  auto entry = [&](const char *name, size_t position) {
    return node.integers(name, Ints(position + 1, 0)).at(position);
  };
  for (size_t input = 0; input < count; ++input) {
    sliced[input] = moveAxis(sliced[input], entry("scan_input_axes", input), 0);
    if (entry(node.opset() < 9 ? "directions" : "scan_input_directions", input) != 0)
      sliced[input] = flip(sliced[input], 0);
  }
  Values results = scanWith(carried, sliced,
                            [&](const Values &now) { return node.run(node.graph("body"), now); });
  for (size_t output = 0; carried.size() + output < results.size(); ++output) {
    Value &rows = results[carried.size() + output];
    if (entry("scan_output_directions", output) != 0)
      rows = flip(rows, 0);
    rows = moveAxis(rows, 0, entry("scan_output_axes", output));
  }
  return results;
}

/// At opset 8, everything has an axis for the batch too.
Results scan(Node &node) {
  if (node.opset() >= 9)
    return asResults(scanRows(node, node.inputsFrom(0)));
  require(!node.optional(0), "it has sequence_lens");
  return asResults(
      scanWith({}, node.inputsFrom(1), [&](const Values &item) { return scanRows(node, item); }));
}
const Op kScan("Scan", scan, "No `sequence_lens`");

} // namespace
} // namespace pumice::onnx
