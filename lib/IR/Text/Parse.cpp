#include "Definition.h"
#include "pumice/IR/Syntax.h"
#include "pumice/IR/Verify.h"

#include "llvm/ADT/StringRef.h"

namespace pumice {
namespace {

class GraphParser {
public:
  GraphParser(SyntaxReader &in, Module &module) : in_(in), module_(module) {}

  Graph parse() {
    Scanner::Nested nested(in_);
    in_.expect("{");
    while (!in_.accept("}"))
      statement();
    return std::move(graph_);
  }

private:
  void statement() {
    if (in_.acceptDeclaration(module_.nodes, graph_.guards, graph_.inputStructure,
                              graph_.outputStructure))
      return;
    if (in_.accept("input")) {
      graph_.inputs.push_back(input());
    } else if (in_.accept("output")) {
      Port output = portValue();
      in_.outputSuffix(output, graph_.outputs.size(), graph_.inputs);
      graph_.outputs.push_back(std::move(output));
    } else if (in_.accept("update")) {
      ValueId state = reference();
      in_.expect("=");
      graph_.updates.push_back({state, reference()});
    } else if (in_.isAt("%")) {
      definition();
    } else {
      in_.error("expected a statement or '}'");
    }
  }

  ValueId reference() {
    in_.expect("%");
    SyntaxReader::Label label = in_.label();
    auto found = values_.find(label.key);
    if (found == values_.end())
      in_.errorAt(label.position, concat("%", label.name, " is not defined"));
    return found->second;
  }

  /// Reads `%name: type` into `value_`.
  SyntaxReader::Label declaration() {
    in_.expect("%");
    SyntaxReader::Label label = in_.label();
    if (values_.contains(label.key))
      in_.errorAt(label.position, concat("%", label.name, " is already defined"));
    in_.expect(":");
    value_ = {.name = label.name, .dtype = in_.dtype(), .shape = in_.shape()};
    return label;
  }

  Port portValue() {
    if (in_.isAt("%"))
      return {.tensor = reference()};
    if (in_.accept("none"))
      return {.kind = PortKind::None};
    if (auto number = in_.acceptNumber())
      return {.kind = number->first, .number = number->second};
    if (in_.peek() != '"')
      in_.error("expected a value, a number such as int(3), a string or none");
    return {.kind = PortKind::Text, .text = in_.string()};
  }

  Port input() {
    if (in_.isAt("%")) {
      SyntaxReader::Label label = declaration();
      ValueId id = values_[label.key] = graph_.add(value_);
      return {.name = in_.accept("as") ? in_.name() : label.name, .tensor = id};
    }
    std::string name = in_.name();
    in_.expect("=");
    Port port = portValue();
    port.name = name;
    return port;
  }

  void definition() {
    SyntaxReader::Label label = declaration();
    in_.expect("=");
    size_t start = in_.position();
    text_ = {.kind = std::string(in_.isAtWord() ? in_.word() : "")};
    if (!isPrimitiveKind(text_.kind))
      in_.errorAt(start, "expected a primitive, such as map");
    if (text_.isStored())
      text_.data = in_.elements(value_.dtype, value_.shape);
    while (attribute() || primitiveAttribute()) {
    }
    if (text_.hasBodies())
      bodies();
    while (text_.isControlFlow() && in_.accept("block")) {
      Graph block = GraphParser(in_, module_).parse();
      text_.blocks.push_back(module_.functions.size());
      module_.functions.push_back(std::move(block));
    }
    try {
      value_.primitive = text_.primitive(value_.shape);
    } catch (const Error &error) {
      in_.errorAt(start, error.what());
    }
    values_[label.key] = graph_.add(value_);
  }

  bool attribute() {
    if (in_.accept("cpu"))
      value_.onCpu = true;
    else if (in_.accept("precise"))
      value_.keepsPrecision = true;
    else if (in_.accept("from ["))
      in_.list("]", [&] { value_.sources.push_back(in_.node()); });
    else
      return false;
    return true;
  }

  bool primitiveAttribute() {
    auto accept = [&](const char *word) {
      bool found = in_.accept(word);
      if (found)
        text_.given.insert(word);
      return found;
    };
    if (std::optional<Combine> combine = in_.acceptEnumerator(Combine::Replace)) {
      text_.combine = *combine;
      text_.given.insert("combine");
    } else if (accept("over")) {
      text_.over = text_.isControlFlow() ? expressions() : in_.shape();
    } else if (accept("of")) {
      in_.expect("[");
      in_.list("]", [&] { text_.operands.push_back(reference()); });
    } else if (accept("carrying")) {
      text_.carried = in_.integer();
    } else if (accept("slicing")) {
      text_.sliced = in_.integer();
    } else if (accept("along") || accept("number")) {
      text_.axis = in_.integer();
    } else if (accept("among")) {
      text_.among = in_.integerExpr();
    } else if (accept("into")) {
      text_.symbol = in_.expr();
    } else {
      return accept("descending") || accept("zero_masked_rows") || accept("distinct") ||
             accept("inverse");
    }
    return true;
  }

  std::vector<Expr> expressions() {
    std::vector<Expr> list;
    in_.expect("[");
    in_.list("]", [&] { list.push_back(in_.expr()); });
    return list;
  }

  void bodies() {
    bound_.clear();
    in_.expect("{");
    while (true) {
      size_t start = in_.position();
      std::string name(in_.accept("$") ? in_.word() : "");
      if (name.empty() || !in_.accept("=")) {
        in_.moveTo(start);
        break;
      }
      if (!bound_.emplace(name, scalar()).second)
        in_.errorAt(start, concat("$", name, " is already defined"));
    }
    in_.list("}", [&] { text_.bodies.push_back(scalar()); });
  }

  /// A loop variable or an indirect index.
  std::optional<Expr> index() {
    size_t start = in_.position();
    if (in_.accept("indirect(")) {
      Scalar source = scalar();
      in_.expect(",");
      Expr extent = in_.integerExpr();
      in_.expect(")");
      if (!isInteger(source.type()))
        in_.errorAt(start, concat("an index cannot be ", source.type()));
      return indirectIndex(source, extent);
    }
    llvm::StringRef word = in_.isAtWord() ? in_.word(".:") : "";
    size_t id = 0;
    if (!word.consume_front("i") || word.getAsInteger(10, id)) {
      in_.moveTo(start);
      return std::nullopt;
    }
    Shape extents = text_.extents(value_.shape);
    if (id >= extents.size())
      in_.errorAt(start, concat("this value loops over ", extents.size(), " axes"));
    return Expr::variable(id, extents[id]);
  }

  Scalar load() {
    size_t start = in_.position();
    ValueId tensor = reference();
    Index at;
    in_.expect("[");
    in_.list("]", [&] { at.push_back(in_.integerExpr([&] { return index(); })); });
    if (at.size() != graph_[tensor].rank())
      in_.errorAt(start, concat("this tensor has ", graph_[tensor].rank(), " axes"));
    return Scalar::load(tensor, graph_[tensor].dtype, at, in_.accept("or 0"));
  }

  Scalar scalar() {
    Scanner::Nested nested(in_);
    size_t start = in_.position();
    if (in_.isAt("%"))
      return load();
    if (in_.accept("$")) {
      auto found = bound_.find(std::string(in_.word()));
      if (found == bound_.end())
        in_.errorAt(start, concat(in_.since(start), " is not defined"));
      return found->second;
    }
    if (std::optional<DType> dtype = in_.acceptDType()) {
      in_.expect("(");
      Expr value = in_.expr([&] { return index(); });
      in_.expect(")");
      return Scalar::of(value, *dtype);
    }
    std::optional<ScalarOp> op = in_.acceptEnumerator(ScalarOp::Erfc);
    if (!op || *op < ScalarOp::Partial)
      in_.errorAt(start, "expected a scalar operation");
    return *op <= ScalarOp::Narrow ? typedOperation(*op) : operation(*op, start);
  }

  Scalar typedOperation(ScalarOp op) {
    in_.expect(".");
    DType dtype = in_.dtype();
    in_.expect("(");
    Scalar result =
        op == ScalarOp::Partial ? Scalar::partial(in_.integer(), dtype) : cast(scalar(), dtype);
    in_.expect(")");
    return result;
  }

  static size_t arityOf(ScalarOp op) {
    using enum ScalarOp;
    if (op == Select)
      return 3;
    bool isUnary = op == Bitcast || op == Neg || op == Abs || op == Not ||
                   (op >= Floor && op != CopySign && op != Pow && op != Atan2);
    return isUnary ? 1 : 2;
  }

  Scalar operation(ScalarOp op, size_t start) {
    std::vector<Scalar> operands;
    std::string message;
    in_.expect("(");
    in_.list(")", [&] {
      if (op == ScalarOp::Check && operands.size() == 2)
        message = in_.string();
      else
        operands.push_back(scalar());
    });
    if (operands.size() != arityOf(op))
      in_.errorAt(start, concat(op, " takes ", arityOf(op), " operands"));
    try {
      if (op == ScalarOp::Check)
        return Scalar::check(operands[0], operands[1], message);
      return op == ScalarOp::Bitcast ? bitcast(operands[0]) : Scalar::apply(op, operands);
    } catch (const Error &error) {
      in_.errorAt(start, error.what());
    }
  }

  SyntaxReader &in_;
  Module &module_;
  Graph graph_;
  std::map<std::string, ValueId> values_;
  /// The value being read, and the names that its bodies have bound.
  Value value_;
  TextDefinition text_;
  std::map<std::string, Scalar> bound_;
};

} // namespace

Module parseGraph(std::string_view text, const std::string &origin) {
  SyntaxReader in(text, origin);
  Module module;
  in.expect("graph");
  module.entry() = GraphParser(in, module).parse();
  in.expectEnd();
  if (std::optional<std::string> defect = findDefect(module))
    fail(ErrorKind::BadInput, origin, ": ", *defect);
  return module;
}

} // namespace pumice
