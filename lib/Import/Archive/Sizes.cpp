#include "Archive/Sizes.h"

#include "Archive/PythonExpr.h"
#include "Bounds.h"

namespace pumice {

/// Tracing records a minimum of 2 where the user gave none, and PyTorch then accepts any size.
static Interval admittedSizes(Interval range) {
  range.lower = range.lower == 2 ? 0 : std::max<int64_t>(range.lower, 0);
  return range;
}

/// For an integer it records a minimum of 0, which it neither assumes nor checks.
static Interval admittedIntegers(Interval range) {
  range.lower = range.lower == 0 ? Interval::kNoLower : range.lower;
  return range;
}

static Expr asInteger(Expr size) {
  return size.isReal() ? Expr::apply(ExprKind::Floor, {size}) : size;
}

Interval SizeReader::recordedRange(const std::string &key) const {
  Interval range;
  if (std::optional<Json> recorded = ranges_.find(key)) {
    if (std::optional<Json> lower = recorded->find("min_val"); lower && !lower->isPast64Bits())
      range.lower = lower->integer();
    if (std::optional<Json> upper = recorded->find("max_val"); upper && !upper->isPast64Bits())
      range.upper = upper->integer();
  }
  if (range.lower > range.upper)
    fail(ErrorKind::BadInput, "the range of ", key, " is empty; export the model again");
  return range;
}

Expr SizeReader::parse(const std::string &text, const SymbolMaker &makeSymbol) {
  Scanner in(text, "a size");
  auto resolve = [&](std::string_view function) -> std::optional<ModelNumber> {
    if (function != "Symbol")
      return std::nullopt;
    in.expect("(");
    std::string name = in.string();
    bool isInteger = false;
    while (in.accept(",")) {
      std::string_view assumption = in.word();
      in.expect("=");
      isInteger |= in.word() == "True" && assumption == "integer";
    }
    in.expect(")");
    if (!symbols_.contains(name))
      symbols_[name] = makeSymbol(name, isInteger);
    Expr symbol = symbols_[name];
    return ModelNumber{symbol, symbol.isReal() ? PortKind::Real : PortKind::Integer};
  };
  return parsePythonExpr(in, resolve).value;
}

void SizeReader::declare(const Json &number, const std::string &name, bool isSize,
                         bool derivedToo) {
  Json choice = number.choice();
  if (choice.key() != "as_expr")
    return;
  const std::string &text = choice["expr_str"].text();
  bool isDerived = !text.starts_with("Symbol(");
  if (isDerived && !derivedToo)
    return;
  char letter = 'k';
  parse(text, [&](const std::string &recordedName, bool) {
    Interval range = recordedRange(recordedName);
    if (isSize && range.upper < 0)
      fail(ErrorKind::BadInput, name, " has a negative range; export the model again");
    return Expr::symbol(isDerived ? concat(name, ".", std::string(1, letter++)) : name,
                        isSize ? admittedSizes(range) : admittedIntegers(range));
  });
}

void SizeReader::declareInputs(const Json &graph,
                               const std::vector<std::pair<std::string, Json>> &inputs) {
  // A symbol takes the name of a size that it equals before that of one derived from it.
  for (bool derivedToo : {false, true}) {
    for (const auto &[name, argument] : inputs) {
      if (argument.key() == "as_tensor") {
        std::vector<Json> sizes = graph["tensor_values"][argument["name"].text()]["sizes"].items();
        for (size_t axis = 0; axis < sizes.size(); ++axis)
          declare(sizes[axis], concat(name, ":", axis), true, derivedToo);
      } else if (argument.key() == "as_sym_int" && argument.choice().key() == "as_name") {
        declare(graph["sym_int_values"][argument.choice().text()], name, false, derivedToo);
      }
    }
  }
}

Expr SizeReader::read(const Json &number) {
  Json choice = number.choice();
  if (choice.key() == "as_float")
    return Expr::real(choice.real());
  if (choice.key() == "as_bool")
    return choice.boolean();
  if (choice.key() != "as_expr")
    return choice.integer();

  const std::string &text = choice["expr_str"].text();
  if (auto known = parsed_.find(text); known != parsed_.end())
    return known->second;
  Expr value;
  try {
    value = parse(text, [&](const std::string &name, bool isInteger) {
      std::string standIn = "traced:" + name;
      return isInteger ? Expr::symbol(standIn, recordedRange(name), SymbolOrigin::Data)
                       : Expr::realSymbol(standIn);
    });
  } catch (const Error &error) {
    if (error.kind() != ErrorKind::Unsupported)
      throw;
    value = Expr::symbol(concat("traced:", parsed_.size()), {}, SymbolOrigin::Data);
  }
  return parsed_[text] = value;
}

Expr SizeReader::readInteger(const Json &number) { return asInteger(read(number)); }

Shape SizeReader::readAll(const Json &sizes) {
  Shape shape;
  for (const Json &size : sizes.items())
    shape.push_back(readInteger(size));
  return shape;
}

void SizeReader::restrictDerivedSizes(Model &model) const {
  // Narrowing replaces a symbol, so each key looks up the symbols that the inputs have by then.
  auto current = [&](Expr declared) {
    for (const ModelPort &input : model.inputs)
      if (const auto *ref = input.value.as<ValueRef>())
        for (Expr size : model[*ref].shape)
          for (Expr symbol : symbolsOf(size))
            if (symbol->name == declared->name)
              return symbol;
    return declared;
  };
  for (const Json &constraint : ranges_.items()) {
    std::string key(constraint.key());
    if (symbols_.contains(key))
      continue;
    bool isOfInputs = true;
    Scanner in(key, "a range constraint");
    Expr size = parsePythonExpr(in, [&](std::string_view name) -> std::optional<ModelNumber> {
                  if (in.isAt("("))
                    return std::nullopt;
                  auto symbol = symbols_.find(name);
                  isOfInputs &= symbol != symbols_.end() && !symbol->second->hasDataSymbol;
                  return ModelNumber{isOfInputs ? current(symbol->second) : Expr(1)};
                }).value;
    if (isOfInputs)
      restrictSize(model, asInteger(size), admittedSizes(recordedRange(key)));
  }
}

} // namespace pumice
