#include "Mutation/Functionalize.h"

#include "Complex.h"
#include "Mutation/Inverses.h"
#include "Mutation/Layouts.h"
#include "Mutation/Observers.h"
#include "Mutation/Overlap.h"
#include "Mutation/RunningStatistics.h"
#include "pumice/Import/NumberOps.h"
#include "pumice/Support/Error.h"

#include <algorithm>
#include <unordered_set>

namespace pumice {
namespace {

/// Rewrites one block. Tensors go by their traced names until `read` gives their present value.
class Functionalizer {
public:
  Functionalizer(Model &model, UniqueNames &names)
      : model_(model), names_(names), out_(model, names) {}

  void process(ModelNode node) {
    out_.setSource(node.source);
    for (NamedArgument &argument : node.arguments) {
      if (const auto *subgraph = argument.value.as<Subgraph>())
        argument.value = processBlock(**subgraph, node);
      argument.value = replaceValues(argument.value, [&](ValueRef ref) { return original(ref); });
    }
    std::optional<ValueRef> destination = takeDestination(node);
    if (destination && (model_[*destination].kind != PortKind::Tensor ||
                        model_[node.results[0]].kind != PortKind::Tensor))
      fail(ErrorKind::BadInput, model_.sources[node.source].name, " writes to a number");
    if (answerLayoutQuery(node) || addressStorage(node, destination))
      return;
    std::vector<ModelNode> updates = takeStatisticsUpdates(out_, node);
    appendTraced(std::move(node), destination);
    for (ModelNode &update : updates)
      process(std::move(update));
  }

  ValueRef read(ValueRef ref) {
    // The stale views between it and its root are taken again, innermost first.
    std::vector<ValueRef> stale;
    ref = original(ref);
    for (ValueRef step = ref; isStale(step); step = tensor(step).view->of.base)
      stale.push_back(step);
    for (; !stale.empty(); stale.pop_back())
      retake(stale.back());
    return tensor(ref).present;
  }

  ModelArgument read(const ModelArgument &argument) {
    return replaceValues(argument, [&](ValueRef ref) {
      if (unanswered_.contains(ref))
        fail(ErrorKind::Unsupported, "the result ", model_[ref].name,
             " cannot be given: ", kUnknownStrides);
      return read(ref);
    });
  }

  bool wasWritten(ValueRef root) { return tensor(root).version != 0; }
  std::vector<ModelNode> takeNodes() { return std::move(out_.nodes()); }

private:
  struct Tracked {
    ValueRef present;
    /// The tensor that owns the memory, at some size if not at all.
    ValueRef root;
    /// The one that owned it when traced: the root, or the nearest conditional view.
    ValueRef owner;
    std::optional<View> view;
    /// For a root, the count of writes. For a view, that count when `present` was taken.
    uint64_t version = 0;
    /// If not empty, why a write to it cannot be followed.
    std::string_view readOnly;
  };

  Tracked &tensor(ValueRef ref) { return tracked_.try_emplace(ref, ref, ref, ref).first->second; }
  bool isStale(ValueRef ref) { return tensor(ref).version != tensor(tensor(ref).root).version; }

  /// The result of an in-place node is its destination under another name.
  ValueRef original(ValueRef ref) const {
    auto found = destinations_.find(ref);
    return found == destinations_.end() ? ref : found->second;
  }

  void refresh(ValueRef ref, ValueRef present) {
    tensor(ref).present = present;
    tensor(ref).version = tensor(tensor(ref).root).version;
  }

  /// One node gives all the pieces of a split, so they are renewed together.
  void retake(ValueRef ref) {
    const View &view = *tensor(ref).view;
    ValueRef base = tensor(view.of.base).present;
    if (view.of.kind == ViewKind::Identity)
      return refresh(ref, base);
    if (view.of.isConditional())
      return refresh(ref, followIfShared(out_, view, tensor(ref).present, base));
    std::vector<ValueRef> retaken = retakeView(out_, view, base);
    for (size_t position = 0; position < retaken.size(); ++position) {
      ValueRef piece = view.node->results[position];
      if (isStale(piece) && tensor(piece).view->of.base == view.of.base)
        refresh(piece, retaken[position]);
    }
  }

  Subgraph processBlock(const ModelBlock &traced, ModelNode &owner) {
    Functionalizer inner(model_, names_);
    for (const ModelNode &node : traced.nodes)
      inner.process(node);
    auto block = std::make_shared<ModelBlock>(traced.parameters);
    for (const ModelArgument &result : traced.results)
      block->results.push_back(inner.read(result));
    block->nodes = inner.takeNodes();
    for (ValueRef parameter : traced.parameters)
      if (inner.wasWritten(parameter))
        owner.obstacle =
            "its body may change an operand in place; write to a clone, and return that";
    return block;
  }

  void refuseIfOrderMatters(ModelNode &node, ValueRef destination) {
    std::string_view name = atenName(node.op);
    if (name != "fill" && name != "zero" && overlapsItself(model_[destination]))
      node.obstacle = kSharedElements;
    ValueRef owner = tensor(destination).owner;
    for (const NamedArgument &argument : node.arguments) {
      const auto *operand = argument.value.as<ValueRef>();
      ReadTime time = readTimeOf(node.op, argument.name);
      if (operand && tensor(*operand).owner == owner && time != ReadTime::BeforeWriting &&
          overwritesOperand(model_[owner], model_[destination], model_[*operand],
                            time == ReadTime::AtSamePosition))
        node.obstacle = concat("it overwrites elements of '", argument.name,
                               "' that it has yet to read, so the result depends on the order of "
                               "the writes; clone that operand first");
    }
  }

  void appendTraced(ModelNode node, std::optional<ValueRef> destination) {
    std::vector<std::pair<size_t, ViewOf>> viewed;
    for (size_t position = 0; !destination && position < node.results.size(); ++position)
      if (std::optional<ViewOf> of = findViewed(model_, node, position))
        viewed.emplace_back(position, *of);
    if (reinterpretsComplex(model_, node))
      for (ValueRef alias : {*node.arguments[0].value.as<ValueRef>(), node.results[0]})
        tensor(tensor(alias).owner).readOnly =
            "it writes to memory that is viewed as both complex and real; clone the view first";
    if (destination)
      refuseIfOrderMatters(node, *destination);
    else if (writesToOverlappingCopy(model_, node))
      node.obstacle = kSharedElements;
    auto traced = viewed.empty() ? nullptr : std::make_shared<const ModelNode>(node);
    for (NamedArgument &argument : node.arguments)
      argument.value = read(argument.value);
    for (auto [position, of] : viewed) {
      Tracked &view = tensor(node.results[position]);
      view.root = tensor(of.base).root;
      if (!of.isConditional())
        view.owner = tensor(of.base).owner;
      view.view = View{traced, position, of};
      view.version = tensor(view.root).version;
    }
    node.inPlace |= destination.has_value();
    if (destination && !tensor(tensor(*destination).owner).readOnly.empty())
      node.obstacle = tensor(tensor(*destination).owner).readOnly;
    std::vector<ValueRef> results = node.results;
    out_.nodes().push_back(std::move(node));
    if (destination) {
      destinations_[results[0]] = *destination;
      write(*destination, results[0]);
    }
  }

  using Updates = std::vector<std::pair<ValueRef, ValueRef>>;

  /// Appends the new value of each tensor from `destination` up to its owner that gets one.
  void carryToOwner(ValueRef destination, ValueRef value, Updates &updates) {
    std::vector<View> chain;
    for (ValueRef step = destination; step != tensor(step).owner; step = chain.back().of.base)
      chain.push_back(*tensor(step).view);
    std::ranges::reverse(chain);

    ValueRef written = destination;
    auto isIndirect = [](const View &view) { return view.of.kind == ViewKind::Other; };
    auto firstIndirect = std::ranges::find_if(chain, isIndirect);
    if (firstIndirect != chain.end()) {
      written = firstIndirect->of.base;
      value = undoViews(out_, std::span(firstIndirect, chain.end()), read(written), value);
      chain.erase(firstIndirect, chain.end());
    }
    for (updates.emplace_back(written, value); !chain.empty(); chain.pop_back()) {
      ValueRef base = chain.back().of.base;
      value = undoView(out_, chain.back(), read(base), value);
      updates.emplace_back(base, value);
    }
  }

  void write(ValueRef destination, ValueRef value) {
    ValueRef root = tensor(destination).root;
    Updates updates;
    carryToOwner(destination, value, updates);
    while (updates.back().first != root) {
      auto [owner, present] = updates.back();
      const View &view = *tensor(owner).view;
      carryToOwner(view.of.base, followIfShared(out_, view, read(view.of.base), present), updates);
    }
    ++tensor(root).version;
    for (auto [ref, present] : updates)
      refresh(ref, present);
  }

  /// Pumice lays tensors out its own way, so a question about strides gets the traced answer. Where
  /// that depends on data there is none, which matters only if more than assertions use it.
  /// Returns whether the node needs nothing more.
  bool answerLayoutQuery(ModelNode &node) {
    bool usesUnanswered = false;
    for (NamedArgument &argument : node.arguments)
      argument.value = replaceValues(argument.value, [&](ValueRef ref) {
        usesUnanswered |= unanswered_.contains(ref);
        return unanswered_.contains(ref) ? ModelArgument() : ref;
      });
    std::string_view name = atenName(node.op);
    bool isQuery =
        node.results.size() == 1 &&
        (name == "sym_stride" || name == "sym_storage_offset" || name == "sym_is_contiguous");
    if (isQuery && !model_[node.results[0]].number->hasDataSymbol) {
      const ModelValue &answer = model_[node.results[0]];
      out_.nodes().push_back(
          {answer.kind == PortKind::Boolean ? "_operator.truth" : "_operator.pos",
           {{"a", ModelNumber{answer.number, answer.kind}}},
           node.results,
           node.source});
      return true;
    }
    if (isQuery || (usesUnanswered && (isNumberOp(node.op) || name == "_assert_scalar"))) {
      unanswered_.insert(node.results.begin(), node.results.end());
      return true;
    }
    if (usesUnanswered)
      node.obstacle = kUnknownStrides;
    return false;
  }

  /// Appends a node that may take a view of a traced tensor.
  ValueRef appendHelper(std::string op, std::vector<NamedArgument> arguments, ModelValue result) {
    ValueRef ref = out_.valueLike(std::move(result));
    appendTraced({std::move(op), std::move(arguments), {ref}, out_.source()}, std::nullopt);
    return ref;
  }

  /// A row-major tensor whose elements lie as those of `owner` did in its traced storage.
  ValueRef storageOf(ValueRef owner, const std::optional<std::vector<size_t>> &order) {
    ModelValue value = model_[owner];
    if (order && std::ranges::is_sorted(*order))
      return owner;
    if (order) {
      Shape permuted;
      for (size_t axis : *order)
        permuted.push_back(value.shape[axis]);
      return appendHelper("aten.permute.default", {{"self", owner}, {"dims", numberList(*order)}},
                          withShape(value, permuted));
    }
    std::vector<Expr> strides = layoutOf(value).strides;
    Expr extent = 1;
    for (size_t axis = 0; axis < strides.size(); ++axis)
      extent += (value.shape[axis] - 1) * strides[axis];
    ModelValue flat = withShape(value, {extent});
    ValueRef zeros = appendHelper("aten.new_zeros.default",
                                  {{"self", owner}, {"size", numberList(flat.shape)}}, flat);
    if (extent->hasDataSymbol)
      out_.nodes().back().obstacle = kUnknownStrides;
    ValueRef storage = appendHelper("aten.as_strided_scatter.default",
                                    {{"self", zeros},
                                     {"src", owner},
                                     {"size", numberList(value.shape)},
                                     {"stride", numberList(strides)}},
                                    flat);
    tensor(storage).readOnly = "it writes through as_strided to a tensor with gaps in its memory";
    return storage;
  }

  /// `as_strided` addresses the memory behind its operand, so that memory becomes the operand.
  /// Returns whether the node was appended.
  bool addressStorage(ModelNode &node, std::optional<ValueRef> destination) {
    std::string_view name = atenName(node.op);
    if (!name.starts_with("as_strided") || destination || node.results.size() != 1 ||
        node.arguments.empty() || !node.arguments[0].value.as<ValueRef>())
      return false;
    ValueRef self = *node.arguments[0].value.as<ValueRef>();
    bool scatters = name == "as_strided_scatter";
    ValueRef owner = scatters ? self : tensor(self).owner;
    std::optional<std::vector<size_t>> order = denseOrder(model_[owner]);
    if (model_[owner].dtype != model_[self].dtype || (scatters && !order))
      node.obstacle = "its operand has gaps in its memory or another dtype than its storage";
    if (!node.obstacle.empty())
      return false;
    node.arguments[0].value = storageOf(owner, order);
    rebaseOffset(node, layoutOf(model_[self]).offset, layoutOf(model_[owner]).offset);
    if (!scatters || std::ranges::is_sorted(*order))
      return false;

    ValueRef scattered =
        appendHelper(node.op, node.arguments, model_[*node.arguments[0].value.as<ValueRef>()]);
    std::vector<size_t> inverse(order->size());
    for (size_t axis = 0; axis < inverse.size(); ++axis)
      inverse[(*order)[axis]] = axis;
    out_.nodes().push_back({"aten.permute.default",
                            {{"self", scattered}, {"dims", numberList(inverse)}},
                            node.results,
                            node.source});
    return true;
  }

  /// Makes the node's offset count from `origin`. It defaults to that of its operand.
  void rebaseOffset(ModelNode &node, Expr ofOperand, Expr origin) {
    auto given = std::ranges::find(node.arguments, "storage_offset", &NamedArgument::name);
    ModelArgument offset = ModelNumber{ofOperand};
    if (given != node.arguments.end() && !given->value.isNone())
      offset = given->value;
    if (const auto *number = offset.as<ModelNumber>()) {
      offset = ModelNumber{number->value - origin};
      if (offset.as<ModelNumber>()->value->hasDataSymbol)
        node.obstacle = kUnknownStrides;
    } else if (const auto *ref = offset.as<ValueRef>(); ref && origin != Expr(0)) {
      ModelValue difference = model_[*ref];
      difference.number = difference.number - origin;
      offset =
          out_.append("_operator.sub", {{"a", offset}, {"b", ModelNumber{origin}}}, difference);
      if (origin->hasDataSymbol)
        node.obstacle = kUnknownStrides;
    }
    if (given == node.arguments.end())
      node.arguments.push_back({"storage_offset", offset});
    else
      given->value = offset;
  }

  static constexpr std::string_view kSharedElements =
      "it writes to a view whose elements share memory, so the result depends on the order of the "
      "writes; clone the view first";
  static constexpr std::string_view kUnknownStrides =
      "it depends on strides that the inputs' sizes do not give; export with contiguous examples";

  Model &model_;
  UniqueNames &names_;
  NodeWriter out_;
  std::unordered_map<ValueRef, Tracked> tracked_;
  std::unordered_map<ValueRef, ValueRef> destinations_;
  std::unordered_set<ValueRef> unanswered_;
};

} // namespace

void functionalize(Model &model) {
  UniqueNames names;
  for (const ModelValue &value : model.values)
    names.claim(value.name);
  spellOutObservers(model, names);
  Functionalizer block(model, names);
  for (ModelNode &node : model.nodes)
    block.process(std::move(node));

  for (ModelPort &output : model.outputs)
    output.value = block.read(output.value);
  for (size_t position = 0; position < model.inputs.size(); ++position)
    if (const auto *input = model.inputs[position].value.as<ValueRef>();
        input && block.wasWritten(*input))
      model.outputs.push_back(
          {"mutated_" + model.inputs[position].name, block.read(*input), position});
  for (ModelWeight &weight : model.weights)
    if (weight.update || block.wasWritten(weight.value))
      weight.update = block.read(weight.update.value_or(weight.value));
  model.nodes = block.takeNodes();
  for (ModelValue &value : model.values)
    value.layout.reset();
}

} // namespace pumice
