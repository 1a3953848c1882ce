#include "Common/ControlFlow.h"

#include "Common/Lowering.h"
#include "pumice/IR/Edit.h"
#include "pumice/IR/Rewrite.h"
#include "pumice/Support/Hash.h"

#include <algorithm>
#include <map>
#include <set>

namespace pumice::ops {
namespace {

class InPlace final : public Block {
public:
  explicit InPlace(Builder &b) : b_(b) {}
  Builder &builder() override { return b_; }
  Tensor capture(const Tensor &outer) override { return outer; }

private:
  Builder &b_;
};

/// `root` and all that it depends on, operands first, if that is a few weights and constants.
std::optional<std::set<ValueId>> constantDefinition(const Graph &graph, ValueId root) {
  constexpr size_t kMostValues = 64;
  std::set<ValueId> found = {root};
  for (std::vector<ValueId> pending = {root}; !pending.empty();) {
    ValueId id = pending.back();
    pending.pop_back();
    if (!graph.isFixed(id) || found.size() > kMostValues)
      return std::nullopt;
    for (ValueId operand : graph.operandsOf(id))
      if (found.insert(operand).second)
        pending.push_back(operand);
  }
  return found;
}

/// Calls `visit` on each value of `graph` and of the functions that it calls.
void forEachValueWithin(Module &module, Graph &graph, const std::function<void(Value &)> &visit) {
  for (Value &value : graph.values) {
    visit(value);
    for (FunctionId callee : value.callees())
      forEachValueWithin(module, module.functions[callee], visit);
  }
}

/// A function of its own, for control flow to call.
class Separate final : public Block {
public:
  Separate(Builder &outer, prim::ControlFlow &control, size_t carried = 0, size_t sliced = 0)
      : outer_(outer.graph()), control_(control), id_(outer.module().functions.size()),
        graph_(outer.module().functions.emplace_back()), b_(outer.module(), graph_) {
    b_.setSource(outer.source().value());
    for (size_t position = 0; position < control.operands.size(); ++position) {
      Tensor input =
          addInput(control.operands[position], position >= carried && position < carried + sliced);
      if (position < carried + sliced)
        parameters_.push_back(input);
      else
        captured_.emplace(control.operands[position], input.id());
    }
  }

  Builder &builder() override { return b_; }
  const Tensors &parameters() const { return parameters_; }

  /// A constant is defined again, so that the block can pack and fold it.
  Tensor capture(const Tensor &outer) override {
    if (!captured_.contains(outer.id())) {
      if (auto definition = constantDefinition(outer_, outer.id())) {
        std::ranges::for_each(*definition, [&](ValueId id) { copyConstant(id); });
      } else {
        control_.operands.push_back(outer.id());
        captured_.emplace(outer.id(), addInput(outer.id(), false).id());
      }
    }
    return {graph_, captured_.at(outer.id())};
  }

  void addOutput(Port output) {
    output.name = concat("output_", graph_.outputs.size());
    graph_.outputs.push_back(std::move(output));
  }

  /// `round` counts the calls, if there may be several.
  FunctionId finish(const Tensors &outputs, Expr round = 0) {
    for (const Tensor &output : outputs)
      addOutput({.tensor = output.id()});
    drawOwnRandomNumbers(round);
    return id_;
  }

private:
  Tensor addInput(ValueId operand, bool isSliced) {
    const Value &value = outer_[operand];
    Tensor input = b_.input(value.name, value.dtype,
                            Shape(value.shape.begin() + (isSliced ? 1 : 0), value.shape.end()));
    graph_.inputs.push_back({.name = value.name, .tensor = input.id()});
    return input;
  }

  void copyConstant(ValueId id) {
    if (captured_.contains(id))
      return;
    Value copy = outer_[id];
    Rewriter renumber([&](Scalar part) {
      if (part.op() != ScalarOp::Load)
        return part;
      return Scalar::load(captured_.at(part->tensor), part->stored, part->index, part->zeroOutside);
    });
    rewriteBodies(copy.primitive, std::ref(renumber));
    captured_.emplace(id, graph_.add(std::move(copy)));
  }

  /// Each block, and each round of a loop, gets a key of its own.
  void drawOwnRandomNumbers(Expr round) {
    Expr salt = round + (stableHash(outer_.values.size(), id_) >> 2);
    Rewriter salted([](Scalar part) { return part; },
                    [&](Expr part) -> std::optional<Expr> {
                      if (part.kind() != ExprKind::Symbol ||
                          part->origin != SymbolOrigin::RandomKey)
                        return std::nullopt;
                      return Expr::apply(ExprKind::BitXor, {part, salt});
                    });
    forEachValueWithin(b_.module(), graph_,
                       [&](Value &value) { rewriteBodies(value.primitive, std::ref(salted)); });
  }

  Graph &outer_;
  prim::ControlFlow &control_;
  FunctionId id_;
  Graph &graph_;
  Builder b_;
  Tensors parameters_;
  std::map<ValueId, ValueId> captured_;
};

prim::Loop loopOf(Builder &b, Expr count, const Tensors &carried, const Tensors &sliced) {
  const std::string &name = b.module().nodes[b.source().value()].name;
  prim::Loop loop;
  loop.count = count;
  // One node may give loops within loops.
  std::string nesting =
      &b.graph() == &b.module().entry() ? "" : std::to_string(b.module().functions.size());
  loop.round = Expr::symbol(name + ".round" + nesting, {.lower = 0}, SymbolOrigin::Data);
  for (const Tensors *group : {&carried, &sliced})
    for (const Tensor &operand : *group)
      loop.operands.push_back(operand.id());
  loop.carried = carried.size();
  loop.sliced = sliced.size();
  return loop;
}

/// Lists the data symbols that the blocks use and do not read themselves, so that it waits for
/// them.
ValueId addControl(Builder &b, Primitive primitive) {
  ValueId id = b.add({}, DType::F32, std::move(primitive)).id();
  Value &control = b.graph()[id];
  std::vector<Expr> &used = control.controlFlow()->awaited;
  std::vector<Expr> own;
  if (const auto *loop = control.as<prim::Loop>())
    own.push_back(loop->round);
  auto use = [&](Expr expr) {
    for (Expr symbol : expr->hasDataSymbol ? symbolsOf(expr) : std::vector<Expr>())
      if (symbol->origin == SymbolOrigin::Data && std::ranges::count(used, symbol) == 0)
        used.push_back(symbol);
  };
  for (FunctionId callee : control.callees()) {
    const Graph &block = b.module().functions[callee];
    for (const Value &value : block.values) {
      if (const auto *read = value.as<prim::Read>())
        own.push_back(read->symbol);
      value.forEachExpr(use);
    }
    for (const Guard &guard : block.guards)
      use(guard.condition);
    for (const Port &output : block.outputs)
      use(output.number);
  }
  std::erase_if(used, [&](Expr symbol) { return std::ranges::count(own, symbol) != 0; });
  return id;
}

Tensor addResult(Builder &b, ValueId control, size_t number, DType dtype, const Shape &shape) {
  return b.add(shape, dtype, prim::Result{control, static_cast<unsigned>(number)});
}

void addSizeOutput(Graph &block, Expr size) {
  ValueId id = block.add({.name = "size",
                          .dtype = DType::I64,
                          .primitive = prim::Map{Scalar::of(size, DType::I64)},
                          .onCpu = true});
  block.outputs.push_back({.name = concat("output_", block.outputs.size()), .tensor = id});
}

/// Gives the leading outputs exactly the types of what they replace.
void conform(Builder &b, Tensors &outputs, const Tensors &carried) {
  require(outputs.size() >= carried.size(), "its body gives ", outputs.size(),
          " tensors, but it carries ", carried.size());
  for (size_t position = 0; position < carried.size(); ++position) {
    Tensor output = outputs[position];
    const Tensor &before = carried[position];
    require(output.dtype() == before.dtype() && output.rank() == before.rank(), "it carries ",
            before.dtype(), before.shape(), ", but its body gives ", output.dtype(),
            output.shape());
    for (size_t axis = 0; axis < output.rank(); ++axis)
      b.guard(isEqual(output.size(axis), before.size(axis)),
              "what a loop carries must keep its shape");
    if (output.shape() != before.shape())
      outputs[position] = b.map(before.shape(), before.dtype(), output);
  }
}

Tensors unroll(Builder &b, Tensors carried, const Tensors &sliced, int64_t count,
               const BlockBody &body) {
  InPlace here(b);
  std::vector<Tensors> rows;
  for (int64_t round = 0; round < count; ++round) {
    Tensors parameters = carried;
    for (const Tensor &whole : sliced)
      parameters.push_back(selectAt(b, whole, 0, round));
    Tensors outputs = body(here, parameters);
    conform(b, outputs, carried);
    std::copy_n(outputs.begin(), carried.size(), carried.begin());
    rows.resize(outputs.size() - carried.size());
    for (size_t position = 0; position < rows.size(); ++position)
      rows[position].push_back(outputs[carried.size() + position]);
  }
  for (const Tensors &parts : rows)
    carried.push_back(stack(b, parts, 0));
  return carried;
}

} // namespace

Tensors buildBranch(Builder &b, Expr condition, const BlockBody &ifTrue, const BlockBody &ifFalse) {
  if (InPlace here(b); condition.constant())
    return (condition == 0 ? ifFalse : ifTrue)(here, {});
  prim::Branch branch;
  branch.condition = condition;
  std::vector<Tensors> sides;
  std::vector<Graph *> blocks;
  auto build = [&](const BlockBody &body) {
    Separate block(b, branch);
    blocks.push_back(&block.builder().graph());
    return block.finish(sides.emplace_back(body(block, {})));
  };
  branch.ifTrue = build(ifTrue);
  branch.ifFalse = build(ifFalse);
  auto isAlike = [](const Tensor &x, const Tensor &y) {
    return x.dtype() == y.dtype() && x.rank() == y.rank();
  };
  require(std::ranges::equal(sides[0], sides[1], isAlike),
          "its branches give tensors of different dtypes or ranks");

  // A size that only a block knows is one more output.
  std::map<std::pair<size_t, size_t>, size_t> sizeOutputs;
  for (size_t result = 0; result < sides[0].size(); ++result) {
    for (size_t axis = 0; axis < sides[0][result].rank(); ++axis) {
      auto isKnownOutside = [&](size_t side) {
        return blocks[side]->readsOf(sides[side][result].size(axis)).empty();
      };
      if (isKnownOutside(0) && isKnownOutside(1))
        continue;
      sizeOutputs[{result, axis}] = blocks[0]->outputs.size();
      for (size_t side : {0, 1})
        addSizeOutput(*blocks[side], sides[side][result].size(axis));
    }
  }

  ValueId control = addControl(b, std::move(branch));
  Tensors results;
  for (size_t result = 0; result < sides[0].size(); ++result) {
    Shape shape;
    for (size_t axis = 0; axis < sides[0][result].rank(); ++axis) {
      Expr size = select(condition, sides[0][result].size(axis), sides[1][result].size(axis));
      if (auto output = sizeOutputs.find({result, axis}); output != sizeOutputs.end())
        size = b.read(addResult(b, control, output->second, DType::I64, {})({}), size.range());
      shape.push_back(size);
    }
    results.push_back(addResult(b, control, result, sides[0][result].dtype(), shape));
  }
  return results;
}

Tensors buildWhile(Builder &b, const Tensors &carried, const LoopTest &test,
                   const BlockBody &body) {
  prim::Loop loop = loopOf(b, 1, carried, {});
  Separate testBlock(b, loop, loop.carried);
  testBlock.addOutput(
      {.kind = PortKind::Boolean, .number = test(testBlock, testBlock.parameters())});
  loop.test = testBlock.finish({}, loop.round);

  Separate block(b, loop, loop.carried, loop.sliced);
  Tensors outputs = body(block, block.parameters());
  conform(block.builder(), outputs, carried);
  loop.body = block.finish(outputs, loop.round);
  ValueId control = addControl(b, std::move(loop));
  Tensors results;
  for (const Tensor &operand : carried)
    results.push_back(addResult(b, control, results.size(), operand.dtype(), operand.shape()));
  return results;
}

Tensors buildRepeat(Builder &b, const Tensors &carried, const Tensors &sliced, int64_t mostUnrolled,
                    const BlockBody &body) {
  require(!sliced.empty() && std::ranges::count(sliced, 0U, &Tensor::rank) == 0,
          "it has no rows to go through");
  Expr count = sliced[0].size(0);
  for (const Tensor &whole : sliced)
    count = sameSize(b, count, whole.size(0));
  if (int64_t fixed = count.constant().value_or(0); fixed > 0 && fixed <= mostUnrolled)
    return unroll(b, carried, sliced, fixed, body);

  prim::Loop loop = loopOf(b, count, carried, sliced);
  Separate block(b, loop, loop.carried, loop.sliced);
  Tensors outputs = body(block, block.parameters());
  conform(block.builder(), outputs, carried);
  for (const Tensor &output : outputs)
    for (Expr size : output.shape())
      require(block.builder().graph().readsOf(size).empty(),
              "the size of a row that it stacks depends on that row's data");
  loop.body = block.finish(outputs, loop.round);
  ValueId control = addControl(b, std::move(loop));
  Tensors results;
  for (const Tensor &output : outputs) {
    Shape shape = output.shape();
    if (results.size() >= carried.size())
      shape.insert(shape.begin(), count);
    results.push_back(addResult(b, control, results.size(), output.dtype(), shape));
  }
  return results;
}

} // namespace pumice::ops
