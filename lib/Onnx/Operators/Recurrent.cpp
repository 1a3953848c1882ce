// RNN, GRU and LSTM. Each is ATen's layer where that has the same meaning, and otherwise a scan.
#include "Operators/Activations.h"
#include "Reader/Node.h"

namespace pumice::onnx {
namespace {

class Recurrence {
public:
  explicit Recurrence(Node &node)
      : node_(node), writer_(node.writer()), isLstm_(node.op() == "LSTM"),
        isGru_(node.op() == "GRU"), isBatchFirst_(node.flag("layout")),
        direction_(node.text("direction", "forward")),
        passes_(direction_ == "bidirectional" ? 2 : 1), x_(timeFirst(node[0])),
        width_(node[2].size(2)), lengths_(node.optional(4)) {
    for (size_t position : isLstm_ ? std::vector<size_t>{5, 6} : std::vector<size_t>{5})
      state_.push_back(node.optional(position)
                           ? timeFirst(node[position])
                           : full(writer_, {passes_, x_.size(1), width_}, x_.dtype(), 0));
    if (lengths_ && (*lengths_)->elements &&
        std::ranges::all_of(*(*lengths_)->elements, [&](Expr size) { return size == x_.size(0); }))
      lengths_.reset();
    for (int64_t pass = 0; pass < passes_; ++pass)
      for (const char *name : {"Sigmoid", "Tanh", "Tanh"})
        if (size_t position = usual_.size() - pass * perPass(); position < perPass())
          usual_.emplace_back(isLstm_ || isGru_ ? name : "Tanh");
    activations_ = node.has("activations") ? node.texts("activations") : usual_;
  }

  Results run() {
    Values results = isAtenLayer() ? asAtenLayer() : asScans();
    Results outputs = {isBatchFirst_ ? moveAxis(results[0], 2, 0) : results[0]};
    for (size_t position = 1; position < results.size(); ++position)
      outputs.emplace_back(timeFirst(results[position]));
    return outputs;
  }

private:
  size_t perPass() const { return isLstm_ ? 3 : (isGru_ ? 2 : 1); }
  Value timeFirst(const Value &x) const { return isBatchFirst_ ? transpose(x, 0, 1) : x; }
  Value gate(const Value &gates, int64_t axis, int64_t number) const {
    return narrow(gates, axis, width_ * number, width_);
  }
  /// The bias of the input for `part` 0, and that of the state for 1.
  Value bias(int64_t pass, int64_t part) {
    Expr count = node_[2].size(1);
    if (!node_.optional(3))
      return full(writer_, {count}, x_.dtype(), 0);
    return narrow(pick(node_[3], 0, pass), 0, count * part, count);
  }

  bool isRelu() const {
    return perPass() == 1 && std::ranges::count(activations_, "Relu") == passes_;
  }
  bool isAtenLayer() {
    return !lengths_ && !node_.has("clip") && !node_.optional(7) && !node_.flag("input_forget") &&
           (!isGru_ || node_.flag("linear_before_reset")) && (activations_ == usual_ || isRelu());
  }

  /// ONNX's gates are i, o, f, c and z, r, h. PyTorch's are i, f, c, o and r, z, h.
  Value inAtenOrder(const Value &gates) const {
    Values parts;
    for (int64_t number : isLstm_ ? Ints{0, 2, 3, 1} : (isGru_ ? Ints{1, 0, 2} : Ints{0}))
      parts.push_back(gate(gates, 0, number));
    return cat(parts, 0);
  }

  Values asAtenLayer() {
    Values parameters;
    for (int64_t pass = 0; pass < passes_; ++pass)
      for (const Value &part :
           {pick(node_[1], 0, pass), pick(node_[2], 0, pass), bias(pass, 0), bias(pass, 1)})
        parameters.push_back(inAtenOrder(part));
    auto inOrder = [&](const Value &steps) {
      return direction_ == "reverse" ? flip(steps, 0) : steps;
    };
    const char *simple = isRelu() ? "rnn_relu.input" : "rnn_tanh.input";
    Values results = writer_.call(isLstm_ ? "lstm.input" : (isGru_ ? "gru.input" : simple),
                                  {inOrder(x_), isLstm_ ? Arg(state_) : state_[0], parameters, true,
                                   1, 0.0, false, passes_ == 2, false},
                                  1 + state_.size());
    results[0] =
        transpose(reshape(inOrder(results[0]), {x_.size(0), x_.size(1), passes_, width_}), 1, 2);
    return results;
  }

  /// Alphas and betas are listed only for the activations that take them.
  Value activate(int64_t pass, size_t number, Value x, bool clips = true) {
    if (double limit = node_.real("clip", 0); clips && node_.has("clip"))
      x = clamped(x, -limit, limit);
    size_t position = pass * perPass() + number;
    auto parameter = [&](const char *list, std::set<std::string> takers, double fallback) {
      size_t earlier = 0;
      for (size_t other = 0; other < position; ++other)
        earlier += takers.count(activations_[other]);
      return earlier < node_.reals(list).size() ? node_.reals(list)[earlier] : fallback;
    };
    const std::string &name = activations_.at(position);
    if (name == "LeakyRelu")
      return call("leaky_relu", {x, parameter("activation_alpha", {name, "HardSigmoid"}, 0.01)});
    if (name == "HardSigmoid")
      return hardSigmoid(x, parameter("activation_alpha", {name, "LeakyRelu"}, 0.2),
                         parameter("activation_beta", {name}, 0.5));
    require(name == "Sigmoid" || name == "Tanh" || name == "Relu", "it has the activation '", name,
            "'");
    return call(name == "Relu" ? "relu" : (name == "Tanh" ? "tanh" : "sigmoid"), {x});
  }

  Values advanceLstm(int64_t pass, const Value &gates, const Value &memory) {
    auto peeking = [&](int64_t number, const Value &at) {
      Value sums = gate(gates, 1, number);
      return activate(
          pass, 0, node_.optional(7) ? sums + gate(pick(node_[7], 0, pass), 0, number) * at : sums);
    };
    Value input = peeking(0, memory);
    Value forget = node_.flag("input_forget") ? 1 - input : peeking(2, memory);
    Value next = forget * memory + input * activate(pass, 1, gate(gates, 1, 3));
    return {peeking(1, next) * activate(pass, 2, next, false), next};
  }

  Values advance(int64_t pass, const Value &projected, const Values &state) {
    Value weight = pick(node_[2], 0, pass), offset = bias(pass, 1);
    Value recurrent = call("linear", {state[0], weight, offset}), gates = projected + recurrent;
    if (!isGru_)
      return isLstm_ ? advanceLstm(pass, gates, state[1]) : Values{activate(pass, 0, gates)};
    Value update = activate(pass, 0, gate(gates, 1, 0)),
          reset = activate(pass, 0, gate(gates, 1, 1));
    Value recalled =
        node_.flag("linear_before_reset")
            ? reset * gate(recurrent, 1, 2)
            : call("linear", {reset * state[0], gate(weight, 0, 2), gate(offset, 0, 2)});
    return {(1 - update) * activate(pass, 1, gate(projected, 1, 2) + recalled) + update * state[0]};
  }

  /// Gives the last state, then every output. A row stands still beyond its own length.
  Values scanOnce(int64_t pass) {
    auto inOrder = [&](const Value &steps) {
      return pass == 1 || direction_ == "reverse" ? flip(steps, 0) : steps;
    };
    Values sliced = {inOrder(call("linear", {x_, pick(node_[1], 0, pass), bias(pass, 0)}))},
           carried;
    if (lengths_)
      sliced.push_back(inOrder(less(positionsAlong(x_, 0), unsqueeze(*lengths_, 1))));
    std::vector<Type> types;
    for (const Value &part : state_)
      types.push_back({part.dtype(), carried.emplace_back(pick(part, 0, pass)).shape()});
    for (const Value &whole : sliced)
      types.push_back({whole.dtype(), sizesBetween(whole.shape(), 1, 3)});
    Values results = writer_.scan(carried, sliced, writer_.draft(types, [&](const Values &given) {
      Values next = advance(pass, given[carried.size()], given);
      next.push_back(next[0]);
      for (size_t part = 0; lengths_ && part < next.size(); ++part)
        next[part] = where(given.back(), next[part], part < carried.size() ? Arg(given[part]) : 0);
      return next;
    }));
    results.back() = inOrder(results.back());
    for (size_t part = 0; lengths_ && part < carried.size(); ++part)
      results[part] = where(less(0, unsqueeze(*lengths_, 1)), results[part], 0);
    return results;
  }

  Values asScans() {
    std::vector<Values> parts(state_.size() + 1);
    for (int64_t pass = 0; pass < passes_; ++pass) {
      Values results = scanOnce(pass);
      for (size_t part = 0; part < parts.size(); ++part)
        parts[part].push_back(results[part]);
    }
    Values results = {stack(parts.back(), 1)};
    for (size_t part = 0; part < state_.size(); ++part)
      results.push_back(stack(parts[part], 0));
    return results;
  }

  Node &node_;
  Writer &writer_;
  bool isLstm_;
  bool isGru_;
  bool isBatchFirst_;
  std::string direction_;
  int64_t passes_;
  Value x_;
  Expr width_;
  MaybeValue lengths_;
  /// The hidden state, then an LSTM's cell state, each [passes, batch, width].
  Values state_;
  std::vector<std::string> usual_;
  std::vector<std::string> activations_;
};

const Op kRecurrent(
    "GRU LSTM RNN", [](Node &node) { return Recurrence(node).run(); },
    "The activations are Sigmoid, Tanh, Relu, LeakyRelu or HardSigmoid");

} // namespace
} // namespace pumice::onnx
