#include "pumice/IR/Verify.h"

#include "pumice/IR/Rewrite.h"
#include "pumice/Support/Error.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <unordered_set>
#include <utility>

namespace pumice {
namespace {

bool hasElements(const Value &value) { return !value.is<prim::Read>() && !value.controlFlow(); }

/// Throws at the first defect.
class Verifier {
public:
  /// `symbols` are those that the graphs around it give.
  Verifier(const Module &module, const Graph &graph, std::unordered_set<Expr> symbols)
      : module_(module), graph_(graph), symbols_(std::move(symbols)) {}

  void verify() {
    verifyReferences();
    for (const Port &input : graph_.inputs)
      verifyInput(input);
    for (ValueId id : graph_.liveValues()) {
      subject_ = "%" + graph_[id].name;
      verifyValue(graph_[id]);
    }
    for (const StateUpdate &update : graph_.updates) {
      const Value &state = graph_[update.state];
      subject_ = "the update of %" + state.name;
      require(state.is<prim::State>(), "it is not state");
      require(state.dtype == graph_[update.value].dtype &&
                  state.shape == graph_[update.value].shape,
              "its new value has another type");
    }
    subject_ = "a guard or an output";
    for (const Guard &guard : graph_.guards)
      verifyUniform(guard.condition);
    for (const Port &output : graph_.outputs)
      verifyUniform(output.number);
  }

private:
  template <class... Parts> void require(bool holds, const Parts &...parts) const {
    invariant(holds, subject_, ": ", parts...);
  }

  /// What finding the live values relies on.
  void verifyReferences() {
    subject_ = "the graph";
    auto requireValue = [&](ValueId id) {
      require(id < graph_.values.size(), "there is no value ", id);
    };
    for (const std::vector<Port> *ports : {&graph_.inputs, &graph_.outputs})
      for (const Port &port : *ports)
        if (port.kind == PortKind::Tensor)
          requireValue(port.tensor);
    for (const StateUpdate &update : graph_.updates)
      std::ranges::for_each(std::array{update.state, update.value}, requireValue);

    // A value is finished once all that it depends on are, which never happens on a cycle.
    std::vector<std::vector<ValueId>> users(graph_.values.size());
    std::vector<size_t> waiting(graph_.values.size());
    std::vector<ValueId> finished;
    for (ValueId id = 0; id < graph_.values.size(); ++id) {
      for (ValueId operand : graph_.operandsOf(id)) {
        requireValue(operand);
        users[operand].push_back(id);
        ++waiting[id];
      }
      if (waiting[id] == 0)
        finished.push_back(id);
    }
    for (size_t next = 0; next < finished.size(); ++next)
      for (ValueId user : users[finished[next]])
        if (--waiting[user] == 0)
          finished.push_back(user);
    for (ValueId id = 0; id < graph_.values.size(); ++id)
      require(waiting[id] == 0, "%", graph_[id].name, " depends on a cycle");
  }

  void verifyInput(const Port &input) {
    subject_ = "the input " + input.name;
    Shape sizes = {input.number};
    if (input.kind == PortKind::Tensor) {
      require(graph_[input.tensor].is<prim::Input>(), "its value is not an input");
      inputs_.insert(&graph_[input.tensor]);
      sizes = graph_[input.tensor].shape;
    }
    for (Expr size : sizes)
      for (Expr symbol : symbolsOf(size)) {
        require(symbol->origin == SymbolOrigin::Input || symbols_.contains(symbol),
                "a call cannot give ", symbol);
        symbols_.insert(symbol);
      }
  }

  void verifySymbols(Expr expr) const {
    for (Expr symbol : symbolsOf(expr))
      require(symbol->origin == SymbolOrigin::RandomKey || symbols_.contains(symbol),
              "no input or read gives the symbol ", symbol);
  }

  void verifyUniform(Expr expr) const {
    require(expr.isUniform(), expr, " varies within a kernel");
    verifySymbols(expr);
  }

  void verifyValue(const Value &value) {
    Shape sizes = value.extents();
    sizes.insert(sizes.end(), value.shape.begin(), value.shape.end());
    require(std::ranges::none_of(sizes, &Expr::isReal), "an extent is not an integer");
    for (Expr size : sizes)
      verifyUniform(size);
    for (NodeId source : value.sources)
      require(source < module_.nodes.size(), "there is no node ", source);
    Index variables = value.isComputed() ? variablesFor(value.extents()) : Index();
    forEachPart(value.bodies(), [&](Scalar part) { verifyPart(value, part, variables); });
    std::visit([&](const auto &primitive) { verify(value, primitive); }, value.primitive);
  }

  void verifyPart(const Value &value, Scalar part, const Index &variables) const {
    for (Expr position : part->index) {
      verifySymbols(position);
      forEachPart(position, [&](Expr piece) {
        if (piece.kind() == ExprKind::Variable)
          require(std::ranges::count(variables, piece) != 0, piece, " with the extent ",
                  piece->operands[0], " is not one of its variables");
      });
    }
    if (part.op() == ScalarOp::Load) {
      const Value &loaded = graph_[part->tensor];
      require(hasElements(loaded), "it loads %", loaded.name, ", which has no elements");
      require(part->stored == loaded.dtype && part->index.size() == loaded.rank(),
              "a load does not fit the type of %", loaded.name);
    }
    if (part.op() == ScalarOp::Check)
      require(part.operand(1).type() == DType::Bool, "the condition of a check is not a bool");
    if (part.op() == ScalarOp::Partial)
      require(value.is<prim::Attention, prim::Recurrence>(),
              "only attention and a recurrence have partial results");
  }

  static bool usesInner(const Value &value, Scalar body) {
    return body->variables >> value.rank() != 0;
  }

  void requireFloats(const std::vector<Scalar> &bodies) const {
    for (Scalar body : bodies)
      require(isFloating(body.type()) && body.type() == bodies[0].type(),
              "its bodies should be floats of one type");
  }

  void requireAxis(const Value &value, unsigned axis) const {
    require(axis < value.rank(), "it has no axis ", axis);
  }

  void requireCombining(Combine combine) const {
    require(combine != Combine::Replace, "only a scatter can replace");
  }

  void requireLimit(const Value &value, std::optional<Scalar> limit) const {
    require(!limit || (limit->type() == DType::I32 && !usesInner(value, *limit)),
            "its limit should be an i32 of outer variables");
  }

  void requireStrides(const Value &value, const TensorData &data) const {
    require(data.strides.size() == value.rank(), "it needs a stride for each axis");
  }

  void verify(const Value &value, const prim::Input & /*input*/) const {
    require(inputs_.contains(&value), "it is not among the inputs");
  }
  void verify(const Value &value, const prim::Weight &weight) const {
    requireStrides(value, weight.data);
  }
  void verify(const Value &value, const prim::State &state) const {
    requireStrides(value, state.data);
  }
  static void verify(const Value & /*value*/, const prim::Map & /*map*/) {}

  void verify(const Value &value, const prim::Reduce &reduce) const {
    requireCombining(reduce.combine);
    requireLimit(value, reduce.limit);
    require(!reduce.limit || reduce.inner.size() == 1, "a limit needs one inner axis");
  }

  void verify(const Value &value, const prim::Contraction &product) const {
    require(!usesInner(value, product.addend), "its addend uses an inner variable");
    requireFloats(value.bodies());
  }

  void verify(const Value &value, const prim::Attention &attention) const {
    requireLimit(value, attention.keyLimit);
    require(value.rank() >= 2 && attention.depth.constant() && value.shape.back().constant(),
            "it needs two outer axes, and a fixed depth and number of features");
    requireFloats({attention.query, attention.key, attention.value, attention.score});
  }

  void verify(const Value &value, const prim::Scan &scan) const {
    requireCombining(scan.combine);
    requireAxis(value, scan.axis);
  }

  void verify(const Value &value, const prim::Sort &sort) const {
    requireAxis(value, sort.axis);
    require(value.dtype == DType::I32, "it should be i32");
  }

  void verify(const Value &value, const prim::Scatter &scatter) const {
    require(scatter.destination.size() == value.rank(), "it needs a destination for each axis");
    require(!usesInner(value, scatter.initial), "its first value uses an inner variable");
    require(scatter.mask.type() == DType::Bool, "its mask is not a bool");
    std::vector<Scalar> parts = scatter.destination;
    for (Scalar position : parts)
      require(isInteger(position.type()) &&
                  (position.op() == ScalarOp::Constant || position.op() == ScalarOp::Symbolic),
              "a destination is not an index");
    parts.insert(parts.end(), {scatter.update, scatter.mask});
    for (Scalar part : parts)
      for (unsigned axis = 0; axis < value.rank(); ++axis)
        require(!part.uses(axis), "an update uses the outer variable i", axis);
  }

  void verify(const Value &value, const prim::Fourier &fourier) const {
    requireAxis(value, fourier.axis);
    requireFloats(value.bodies());
    unsigned last = value.rank() - 1;
    require(fourier.axis != last && value.shape[last] == 2 && !fourier.real.uses(last) &&
                !fourier.imaginary.uses(last),
            "its last axis should hold the two parts");
  }

  void verify(const Value &value, const prim::Recurrence &recurrence) const {
    size_t parts = recurrence.next.size();
    require(value.rank() == 4 && parts > 0 && value.shape[1] == parts &&
                recurrence.initial.size() == parts && value.shape[3] == recurrence.features &&
                !recurrence.weights.empty(),
            "it should be [steps, parts, batch, features], with weights and two bodies a part");
    requireFloats(value.bodies());
    forEachPart(value.bodies(), [&](Scalar part) {
      require(part.op() != ScalarOp::Partial ||
                  std::cmp_less(part->bits, recurrence.weights.size() + parts),
              "it has no partial result ", part->bits);
    });
  }

  void verify(const Value &value, const prim::Read &read) {
    require(value.rank() == 0, "it cannot have axes");
    require(read.symbol.kind() == ExprKind::Symbol && read.symbol->origin == SymbolOrigin::Data &&
                read.symbol.isReal() == isFloating(read.value.type()),
            "it needs a data symbol of its body's kind");
    require(symbols_.insert(read.symbol).second, "another read gives ", read.symbol);
  }

  void verify(const Value &value, const prim::Branch & /*branch*/) const { verifyCalls(value, {}); }

  void verify(const Value &value, const prim::Loop &loop) const {
    const Graph &body = module_.functions.at(loop.body);
    require(size_t{loop.carried} + loop.sliced <= body.inputs.size() &&
                loop.carried <= body.outputs.size(),
            "its body lacks what it carries or slices");
    verifyCalls(value, loop);
  }

  void verify(const Value & /*value*/, const prim::Result &result) const {
    std::vector<FunctionId> callees = graph_[result.control].callees();
    require(!callees.empty(), "its one operand should be control flow");
    require(result.number < module_.functions.at(callees.back()).outputs.size(),
            "there is no result ", result.number);
  }

  void verifyCalls(const Value &value, const prim::Loop &loop) const {
    value.forEachExpr([&](Expr expr) { verifyUniform(expr); });
    const std::vector<ValueId> &operands = value.controlFlow()->operands;
    for (ValueId operand : operands)
      require(hasElements(graph_[operand]), "%", graph_[operand].name, " has no elements");
    std::unordered_set<Expr> symbols = symbols_;
    symbols.insert(loop.round);
    for (FunctionId callee : value.callees()) {
      const Graph &block = module_.functions.at(callee);
      Verifier(module_, block, symbols).verify();
      require(block.inputs.size() <= operands.size(), "a block has too many inputs");
      for (size_t position = 0; position < block.inputs.size(); ++position) {
        const Value &operand = graph_[operands[position]];
        bool isSliced = position >= loop.carried && position < loop.carried + loop.sliced;
        const Port &input = block.inputs[position];
        require(input.kind == PortKind::Tensor && block[input.tensor].dtype == operand.dtype &&
                    std::ranges::equal(block[input.tensor].shape,
                                       operand.shape | std::views::drop(isSliced ? 1 : 0)),
                "a block's input does not fit %", operand.name);
      }
    }
  }

  const Module &module_;
  const Graph &graph_;
  std::string subject_;
  std::unordered_set<const Value *> inputs_;
  std::unordered_set<Expr> symbols_;
};

} // namespace

std::optional<std::string> findDefect(const Module &module) {
  try {
    Verifier(module, module.entry(), {}).verify();
  } catch (const Error &defect) {
    return defect.what();
  }
  return std::nullopt;
}

} // namespace pumice
