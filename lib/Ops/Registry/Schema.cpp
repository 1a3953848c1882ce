// Reads PyTorch's schema strings. They come from definitions, so a bad one is a bug.
#include "pumice/Ops/Registry.h"

namespace pumice::ops {
namespace {

/// Splits at the commas that no bracket encloses.
std::vector<std::string> splitItems(std::string_view text) {
  std::vector<std::string> items;
  std::string item;
  int depth = 0;
  for (char letter : text) {
    depth += static_cast<int>(letter == '[' || letter == '(');
    depth -= static_cast<int>(letter == ']' || letter == ')');
    if (letter == ',' && depth == 0)
      items.push_back(std::exchange(item, {}));
    else if (letter != ' ' || !item.empty())
      item += letter;
  }
  if (!item.empty())
    items.push_back(item);
  return items;
}

Argument numberArgument(Expr value, bool isBool = false) {
  return {.kind = Argument::Kind::Number, .number = {value, isBool}};
}

Argument parseDefault(const std::string &text) {
  invariant(!text.empty(), "a schema has an empty default");
  if (text == "None")
    return {};
  if (text == "True" || text == "False")
    return numberArgument(text == "True", true);
  if (text == "Mean")
    return numberArgument(1);
  if (text == "long" || text == "float")
    return {.kind = Argument::Kind::DType, .dtype = text == "long" ? DType::I64 : DType::F32};
  if (text.front() == '"' || text.front() == '\'')
    return {.kind = Argument::Kind::Text, .text = text.substr(1, text.size() - 2)};
  if (text.front() == '[') {
    Argument list{.kind = Argument::Kind::List};
    for (const std::string &item : splitItems(text.substr(1, text.size() - 2)))
      list.items.push_back(parseDefault(item));
    return list;
  }
  if (text.front() >= 'A')
    return {.kind = Argument::Kind::Text, .text = text};
  if (text.find_first_of(".e") != std::string::npos)
    return numberArgument(Expr::real(std::stod(text)));
  return numberArgument(std::stoll(text));
}

SchemaArgument parseArgument(const std::string &text) {
  size_t equals = text.find('=');
  std::string declaration = text.substr(0, equals);
  size_t space = declaration.rfind(' ');
  invariant(space != std::string::npos, "the schema argument '", text, "' has no type");

  SchemaArgument argument{.name = declaration.substr(space + 1),
                          .isFlag = declaration.starts_with("bool")};
  if (size_t bracket = declaration.find('['); bracket < space && declaration[bracket + 1] != ']')
    argument.listLength = std::stoul(declaration.substr(bracket + 1));
  if (equals != std::string::npos)
    argument.defaultValue = parseDefault(text.substr(equals + 1));
  return argument;
}

} // namespace

std::string operatorNameOf(std::string_view schema) {
  std::string name(schema.substr(0, schema.find('(')));
  if (name.find('.') == std::string::npos)
    name += ".default";
  size_t colons = name.find("::");
  return colons == std::string::npos ? "aten." + name : name.replace(colons, 2, ".");
}

Schema parseSchema(std::string_view text) {
  size_t open = text.find('(');
  size_t close = text.rfind(") -> ");
  invariant(open < close && close != std::string_view::npos, "'", text, "' is not a schema");

  Schema schema{.name = operatorNameOf(text), .text = std::string(text)};
  if (text.find("::") > open)
    schema.text.insert(0, "aten::");
  for (const std::string &item : splitItems(text.substr(open + 1, close - open - 1)))
    if (item != "*")
      schema.arguments.push_back(parseArgument(item));
  return schema;
}

} // namespace pumice::ops
