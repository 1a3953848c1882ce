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

/// One step. `state` is the hidden state, then an LSTM's cell state, each [batch, features].
Tensors advance(Builder &b, Cell cell, const CellWeights &weights, const Tensor &projectedInput,
                const Tensors &state) {
  require(state.size() == (cell == Cell::Lstm ? 2U : 1U), "hx has ", state.size(), " tensors");
  const Tensor &hidden = state.front();
  require(state.back().dtype() == hidden.dtype(), "the tensors of hx differ in dtype");
  Shape shape{sameSize(b, projectedInput.size(0), hidden.size(0)), state.back().size(1)};
  Tensor projectedHidden = project(b, hidden, weights.hidden, weights.hiddenBias);
  auto part = [&](const Tensor &gates, const Index &at, int number) {
    return gates({at[0], at[1] + number * shape[1]});
  };
  auto gate = [&](const Index &at, int number) {
    return part(projectedInput, at, number) + part(projectedHidden, at, number);
  };
  if (cell != Cell::Lstm)
    return {b.map(shape, hidden.dtype(), [&](const Index &at) {
      if (cell != Cell::Gru)
        return cell == Cell::Tanh ? tanh(gate(at, 0)) : max(gate(at, 0), 0);
      Scalar fresh =
          tanh(part(projectedInput, at, 2) + sigmoid(gate(at, 0)) * part(projectedHidden, at, 2));
      return (hidden(at) - fresh) * sigmoid(gate(at, 1)) + fresh;
    })};

  Tensor memory = b.map(shape, hidden.dtype(), [&](const Index &at) {
    return sigmoid(gate(at, 1)) * state[1](at) + sigmoid(gate(at, 0)) * tanh(gate(at, 2));
  });
  Tensor output = b.map(shape, hidden.dtype(),
                        [&](const Index &at) { return sigmoid(gate(at, 3)) * tanh(memory(at)); });
  return {weights.projection ? project(b, output, *weights.projection, {}) : output, memory};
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

/// Gives the hidden state of every step, and leaves the last state in `state`.
Tensor runSequence(Builder &b, Cell cell, const CellWeights &weights, const Tensor &sequence,
                   int64_t timeAxis, bool backward, Tensors &state) {
  constexpr int64_t kMostUnrolledSteps = 256;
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
  state = buildRepeat(b, state, {inStepOrder(transpose(b, projected, 0, timeAxis))},
                      kMostUnrolledSteps, step);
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
