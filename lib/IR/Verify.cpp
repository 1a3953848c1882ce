#include "pumice/IR/Verify.h"

#include "pumice/IR/Rewrite.h"
#include "pumice/Support/Error.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <unordered_set>

namespace pumice {
namespace {

bool hasElements(const Value &value) {
  return value.primitive != Primitive::Read && !isControlFlow(value.primitive);
}

/// Throws at the first defect.
class Verifier {
public:
  /// `symbols` are those that the graphs around it give.
  Verifier(const Graph &graph, size_t nodeCount, std::unordered_set<Expr> symbols)
      : graph_(graph), nodeCount_(nodeCount), symbols_(std::move(symbols)) {}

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
      require(state.primitive == Primitive::State, "it is not state");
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
      require(graph_[input.tensor].primitive == Primitive::Input, "its value is not an input");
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
    Shape extents = value.shape;
    extents.insert(extents.end(), value.inner.begin(), value.inner.end());
    require(value.hasIntegerExtents(), "an extent is not an integer");
    for (Expr extent : extents)
      verifyUniform(extent);
    for (NodeId source : value.sources)
      require(source < nodeCount_, "there is no node ", source);
    require(value.primitive > Primitive::Read || (value.operands.empty() && value.blocks.empty()),
            "only control flow takes whole tensors");
    Index variables = value.bodies.empty() ? Index() : variablesFor(extents);
    forEachPart(value.bodies, [&](Scalar part) { verifyPart(value, part, variables); });
    verifyPrimitive(value);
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
      require(value.primitive == Primitive::Attention, "only attention has a partial result");
  }

  void requireBodies(const Value &value, size_t count, bool hasInner) const {
    require(value.bodies.size() == count, "it should have ", count,
            count == 1 ? " body" : " bodies");
    require(hasInner || value.inner.empty(), "it cannot have inner axes");
  }

  void verifyPrimitive(const Value &value) {
    auto usesInner = [&](Scalar body) { return body->variables >> value.rank() != 0; };
    require(value.combine != Combine::Replace || value.primitive == Primitive::Scatter,
            "only a scatter can replace");
    switch (value.primitive) {
    case Primitive::Input:
      return require(inputs_.contains(&value), "it is not among the inputs");
    case Primitive::Weight:
    case Primitive::State:
      return require(value.data.strides.size() == value.rank(), "it needs a stride for each axis");
    case Primitive::Map:
    case Primitive::Reduce:
      return requireBodies(value, 1, value.primitive == Primitive::Reduce);
    case Primitive::Contraction:
      requireBodies(value, 3, true);
      require(!usesInner(value.bodies[2]), "its addend uses an inner variable");
      return requireFloats(value);
    case Primitive::Attention:
      requireBodies(value, value.bodies.size() > 4 ? 5 : 4, true);
      require(value.bodies.size() == 4 ||
                  (value.bodies[4].type() == DType::I32 && !usesInner(value.bodies[4])),
              "its limit on keys should be an i32 of outer variables");
      require(value.rank() >= 2 && value.inner.size() == 2,
              "it needs two outer and two inner axes");
      return requireFloats(value);
    case Primitive::Scan:
    case Primitive::Sort:
      requireBodies(value, 1, false);
      require(value.axis < value.rank(), "it has no axis ", value.axis);
      return require(value.primitive == Primitive::Scan || value.dtype == DType::I32,
                     "it should be i32");
    case Primitive::Scatter:
      requireBodies(value, 3 + value.rank(), true);
      require(!usesInner(value.bodies[0]), "its first value uses an inner variable");
      return verifyUpdates(value);
    case Primitive::Read:
      requireBodies(value, 1, false);
      require(value.rank() == 0, "it cannot have axes");
      require(value.symbol.kind() == ExprKind::Symbol &&
                  value.symbol->origin == SymbolOrigin::Data &&
                  value.symbol.isReal() == isFloating(value.bodies[0].type()),
              "it needs a data symbol of its body's kind");
      return require(symbols_.insert(value.symbol).second, "another read gives ", value.symbol);
    case Primitive::Branch:
    case Primitive::While:
    case Primitive::Repeat:
      return verifyControlFlow(value);
    case Primitive::Result:
      require(value.operands.size() == 1 && isControlFlow(graph_[value.operands[0]].primitive),
              "its one operand should be control flow");
      return require(value.axis < graph_[value.operands[0]].blocks.back().outputs.size(),
                     "there is no result ", value.axis);
    }
  }

  void verifyControlFlow(const Value &control) const {
    bool repeats = control.primitive == Primitive::Repeat;
    require(control.blocks.size() == (repeats ? 1U : 2U), "it should have ",
            repeats ? "1 block" : "2 blocks");
    require(!control.inner.empty(), "it lacks its condition or count");
    require(size_t{control.carried} + control.sliced <= control.blocks.back().inputs.size() &&
                control.carried <= control.blocks.back().outputs.size(),
            "its body lacks what it carries or slices");
    for (ValueId operand : control.operands)
      require(hasElements(graph_[operand]), "%", graph_[operand].name, " has no elements");
    std::unordered_set<Expr> symbols = symbols_;
    symbols.insert(control.symbol);
    for (const Graph &block : control.blocks) {
      Verifier(block, nodeCount_, symbols).verify();
      require(block.inputs.size() <= control.operands.size(), "a block has too many inputs");
      for (size_t position = 0; position < block.inputs.size(); ++position) {
        const Value &operand = graph_[control.operands[position]];
        bool isSliced = position >= control.carried && position < control.carried + control.sliced;
        const Port &input = block.inputs[position];
        require(input.kind == PortKind::Tensor && block[input.tensor].dtype == operand.dtype &&
                    std::ranges::equal(block[input.tensor].shape,
                                       operand.shape | std::views::drop(isSliced ? 1 : 0)),
                "a block's input does not fit %", operand.name);
      }
    }
  }

  void requireFloats(const Value &value) const {
    for (Scalar body : value.bodies | std::views::take(4))
      require(isFloating(body.type()) && body.type() == value.bodies[0].type(),
              "its bodies should be floats of one type");
  }

  void verifyUpdates(const Value &scatter) const {
    require(scatter.bodies[2].type() == DType::Bool, "its mask is not a bool");
    for (size_t body = 1; body < scatter.bodies.size(); ++body) {
      Scalar part = scatter.bodies[body];
      for (unsigned axis = 0; axis < scatter.rank(); ++axis)
        require(!part.uses(axis), "an update uses the outer variable i", axis);
      require(body < 3 || (isInteger(part.type()) && part.op() <= ScalarOp::Symbolic),
              "a destination is not an index");
    }
  }

  const Graph &graph_;
  size_t nodeCount_;
  std::string subject_;
  std::unordered_set<const Value *> inputs_;
  std::unordered_set<Expr> symbols_;
};

} // namespace

std::optional<std::string> findDefect(const Graph &graph) {
  try {
    Verifier(graph, graph.nodes.size(), {}).verify();
  } catch (const Error &defect) {
    return defect.what();
  }
  return std::nullopt;
}

} // namespace pumice
