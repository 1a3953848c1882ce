// Recurrent layers and their cells.
#include "Common/ControlFlow.h"
#include "Common/Lowering.h"

namespace pumice::ops {
namespace {

enum class Cell : uint8_t { Tanh, Relu, Gru, Lstm };

struct CellWeights {
  Tensor input;
  Tensor hidden;
  MaybeTensor inputBias;
  MaybeTensor hiddenBias;
  /// An LSTM may project its hidden state to fewer features.
  MaybeTensor projection;
};

/// x @ weight.T + bias, over the last axis of `x`.
Tensor project(Builder &b, const Tensor &x, const Tensor &weight, const MaybeTensor &bias) {
  size_t last = x.rank() - 1;
  require(weight.rank() == 2 && weight.dtype() == x.dtype(), "a weight is ", weight.dtype(),
          weight.shape(), " for an input of ", x.dtype());
  Builder::Body addend;
  if (bias)
    addend = [&](const Index &at) { return (*bias)({at[last]}); };
  return b.contract(
      replaced(x.shape(), last, weight.size(0)), x.dtype(),
      {sameSize(b, x.size(last), weight.size(1))},
      [&](const Index &at, const Index &inner) { return x(replaced(at, last, inner[0])); },
      [&](const Index &at, const Index &inner) { return weight({at[last], inner[0]}); }, addend);
}

using Gates = std::function<Scalar(int gate)>;

/// One feature of each part of the state. `last` is that of an LSTM's cell, or else of the hidden
/// state.
std::vector<Scalar> nextState(Cell cell, const Gates &ofInput, const Gates &ofHidden, Scalar last) {
  auto gate = [&](int number) { return ofInput(number) + ofHidden(number); };
  if (cell == Cell::Gru) {
    Scalar fresh = tanh(ofInput(2) + sigmoid(gate(0)) * ofHidden(2));
    return {(last - fresh) * sigmoid(gate(1)) + fresh};
  }
  if (cell != Cell::Lstm)
    return {cell == Cell::Tanh ? tanh(gate(0)) : max(gate(0), 0)};
  Scalar memory = sigmoid(gate(1)) * last + sigmoid(gate(0)) * tanh(gate(2));
  return {sigmoid(gate(3)) * tanh(memory), memory};
}

/// One step. `state` is the hidden state, then an LSTM's cell state, each [batch, features].
Tensors advance(Builder &b, Cell cell, const CellWeights &weights, const Tensor &projectedInput,
                const Tensors &state) {
  require(state.size() == (cell == Cell::Lstm ? 2U : 1U), "hx has ", state.size(), " tensors");
  const Tensor &hidden = state.front();
  require(state.back().dtype() == hidden.dtype(), "the tensors of hx differ in dtype");
  Shape shape{sameSize(b, projectedInput.size(0), hidden.size(0)), state.back().size(1)};
  Tensor projectedHidden = project(b, hidden, weights.hidden, weights.hiddenBias);
  auto next = [&](size_t number) {
    return b.map(shape, hidden.dtype(), [&](const Index &at) {
      auto gatesIn = [&](const Tensor &gates) {
        return [&](int gate) { return gates({at[0], at[1] + gate * shape[1]}); };
      };
      return nextState(cell, gatesIn(projectedInput), gatesIn(projectedHidden),
                       state.back()(at))[number];
    });
  };
  Tensor output = next(0);
  if (cell != Cell::Lstm)
    return {output};
  return {weights.projection ? project(b, output, *weights.projection, {}) : output, next(1)};
}

auto oneStep(Cell cell) {
  return
      [=](Builder &b, const Tensor &input, const Tensors &state, const Tensor &inputWeight,
          const Tensor &hiddenWeight, const MaybeTensor &inputBias, const MaybeTensor &hiddenBias) {
        return advance(b, cell, {inputWeight, hiddenWeight, inputBias, hiddenBias},
                       project(b, input, inputWeight, inputBias), state);
      };
}
const std::initializer_list<Constraint> kCellOperands = {dtypes("input", kFloats),
                                                         ranks("input", 2, 2), ranks("hx", 2, 2)};
const Op kTanhCell("rnn_tanh_cell(Tensor input, Tensor hx, Tensor w_ih, Tensor w_hh, "
                   "Tensor? b_ih=None, Tensor? b_hh=None) -> Tensor",
                   kCellOperands, oneStep(Cell::Tanh));
const Op kReluCell("rnn_relu_cell(Tensor input, Tensor hx, Tensor w_ih, Tensor w_hh, "
                   "Tensor? b_ih=None, Tensor? b_hh=None) -> Tensor",
                   kCellOperands, oneStep(Cell::Relu));
const Op kGruCell("gru_cell(Tensor input, Tensor hx, Tensor w_ih, Tensor w_hh, "
                  "Tensor? b_ih=None, Tensor? b_hh=None) -> Tensor",
                  kCellOperands, oneStep(Cell::Gru));
const Op kLstmCell("lstm_cell(Tensor input, Tensor[] hx, Tensor w_ih, Tensor w_hh, "
                   "Tensor? b_ih=None, Tensor? b_hh=None) -> (Tensor, Tensor)",
                   kCellOperands, oneStep(Cell::Lstm));

/// `parameters` lists the same kinds of tensor for each direction of each layer.
std::vector<CellWeights> splitParameters(const Tensors &parameters, bool hasBiases, size_t passes) {
  size_t usual = hasBiases ? 4 : 2;
  size_t each = passes == 0 ? 0 : parameters.size() / passes;
  require((each == usual || each == usual + 1) && each * passes == parameters.size(), "params has ",
          parameters.size(), " tensors for ", passes, " layers and directions");
  std::vector<CellWeights> split;
  for (size_t first = 0; first < parameters.size(); first += each) {
    auto optional = [&](bool present, size_t offset) {
      return present ? MaybeTensor(parameters[first + offset]) : std::nullopt;
    };
    split.push_back({parameters[first], parameters[first + 1], optional(hasBiases, 2),
                     optional(hasBiases, 3), optional(each > usual, usual)});
  }
  return split;
}

/// All steps as one primitive. Gives the last state, and then the hidden state of every step.
Tensors recur(Builder &b, Cell cell, const CellWeights &weights, const Tensor &projected,
              const Tensors &state) {
  int gates = cell == Cell::Lstm ? 4 : cell == Cell::Gru ? 3 : 1;
  require(state.size() == (cell == Cell::Lstm ? 2U : 1U), "hx has ", state.size(), " tensors");
  DType dtype = projected.dtype();
  require(weights.hidden.rank() == 2 && weights.hidden.dtype() == dtype &&
              state.front().dtype() == dtype && state.back().dtype() == dtype,
          "the input, hx and the weights differ in dtype");
  Expr steps = projected.size(0), batch = projected.size(1), features = weights.hidden.size(1);
  for (const Tensor &part : state) {
    batch = sameSize(b, batch, part.size(0));
    sameSize(b, features, part.size(1));
  }
  sameSize(b, weights.hidden.size(0), features * gates);
  b.guard(isLess(0, steps), "a sequence must not be empty");

  Shape shape = {steps, state.size(), batch, features};
  Index at = variablesFor(joined(shape, {features}));
  auto row = [&](int gate) { return at[3] + gate * features; };
  prim::Recurrence recurrence{features};
  for (int gate = 0; gate < gates; ++gate)
    recurrence.weights.push_back(weights.hidden({row(gate), at[4]}));
  for (const Tensor &part : state)
    recurrence.initial.push_back(part({at[2], at[3]}));
  recurrence.next = nextState(
      cell, [&](int gate) { return projected({at[0], at[2], row(gate)}); },
      [&](int gate) {
        Scalar sum = Scalar::partial(gate, dtype);
        return weights.hiddenBias ? sum + (*weights.hiddenBias)({row(gate)}) : sum;
      },
      Scalar::partial(gates + state.size() - 1, dtype));
  Tensor states = b.add(shape, dtype, std::move(recurrence));
  Tensors results;
  for (size_t part = 0; part < state.size(); ++part)
    results.push_back(view(b, states, {batch, features},
                           [&](const Index &place) { return joined({steps - 1, part}, place); }));
  results.push_back(selectAt(b, states, 1, 0));
  return results;
}

/// Gives the hidden state of every step, and leaves the last state in `state`.
Tensor runSequence(Builder &b, Cell cell, const CellWeights &weights, const Tensor &sequence,
                   int64_t timeAxis, bool backward, Tensors &state) {
  constexpr int64_t kMostUnrolledSteps = 64;
  auto inStepOrder = [&](const Tensor &steps) {
    return !backward ? steps : view(b, steps, steps.shape(), [&](const Index &at) {
      return replaced(at, 0, steps.size(0) - 1 - at[0]);
    });
  };
  Tensor projected = project(b, sequence, weights.input, weights.inputBias);
  auto step = [&](Block &block, Tensors before) {
    auto capture = [&](const MaybeTensor &tensor) {
      return tensor ? MaybeTensor(block.capture(*tensor)) : std::nullopt;
    };
    CellWeights captured{.input = weights.input,
                         .hidden = block.capture(weights.hidden),
                         .hiddenBias = capture(weights.hiddenBias),
                         .projection = capture(weights.projection)};
    Tensor projectedInput = before.back();
    before.pop_back();
    Tensors after = advance(block.builder(), cell, captured, projectedInput, before);
    after.push_back(after.front());
    return after;
  };
  Tensor steps = inStepOrder(transpose(b, projected, 0, timeAxis));
  // A projection is a second product in each step. The CPU, which also takes f64, loops by itself.
  bool loops = weights.projection || b.isOnCpu() || steps.dtype() == DType::F64 ||
               steps.size(0) == 1 || weights.hidden.size(1).constant().value_or(1) == 1;
  state = loops ? buildRepeat(b, state, {steps}, kMostUnrolledSteps, step)
                : recur(b, cell, weights, steps, state);
  Tensor outputs = state.back();
  state.pop_back();
  return transpose(b, inStepOrder(outputs), 0, timeAxis);
}

auto stackedLayers(Cell cell) {
  return [=](Builder &b, const Tensor &input, const Tensors &initial, const Tensors &parameters,
             bool hasBiases, int64_t layers, double dropout, bool train, bool bidirectional,
             bool batchFirst) {
    require(!train || dropout == 0 || layers == 1,
            "it drops features between layers; call eval() before exporting");
    size_t directions = bidirectional ? 2 : 1;
    std::vector<CellWeights> passes = splitParameters(parameters, hasBiases, layers * directions);
    std::vector<Tensors> finalStates(initial.size());
    Tensor sequence = input;
    Tensors outputs;
    for (size_t pass = 0; pass < passes.size(); ++pass) {
      Tensors state;
      for (const Tensor &part : initial)
        state.push_back(selectAt(b, part, 0, pass));
      outputs.push_back(runSequence(b, cell, passes[pass], sequence, batchFirst ? 1 : 0,
                                    pass % directions == 1, state));
      for (size_t part = 0; part < state.size(); ++part)
        finalStates[part].push_back(state[part]);
      if (outputs.size() == directions)
        sequence = cat(b, std::exchange(outputs, {}), 2);
    }
    Tensors results{sequence};
    for (const Tensors &states : finalStates)
      results.push_back(stack(b, states, 0));
    return results;
  };
}
const std::initializer_list<Constraint> kLayerOperands = {dtypes("input", kFloats),
                                                          ranks("input", 3, 3), ranks("hx", 3, 3)};
const Op kTanhLayers("rnn_tanh.input(Tensor input, Tensor hx, Tensor[] params, bool has_biases, "
                     "int num_layers, float dropout, bool train, bool bidirectional, "
                     "bool batch_first) -> (Tensor, Tensor)",
                     kLayerOperands, stackedLayers(Cell::Tanh));
const Op kReluLayers("rnn_relu.input(Tensor input, Tensor hx, Tensor[] params, bool has_biases, "
                     "int num_layers, float dropout, bool train, bool bidirectional, "
                     "bool batch_first) -> (Tensor, Tensor)",
                     kLayerOperands, stackedLayers(Cell::Relu));
const Op kGruLayers("gru.input(Tensor input, Tensor hx, Tensor[] params, bool has_biases, "
                    "int num_layers, float dropout, bool train, bool bidirectional, "
                    "bool batch_first) -> (Tensor, Tensor)",
                    kLayerOperands, stackedLayers(Cell::Gru));
const Op kLstmLayers("lstm.input(Tensor input, Tensor[] hx, Tensor[] params, bool has_biases, "
                     "int num_layers, float dropout, bool train, bool bidirectional, "
                     "bool batch_first) -> (Tensor, Tensor, Tensor)",
                     kLayerOperands, stackedLayers(Cell::Lstm));

} // namespace
} // namespace pumice::ops
