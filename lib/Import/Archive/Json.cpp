#include "Archive/Json.h"

#include "pumice/Support/Error.h"

#include <nlohmann/json.hpp>

namespace pumice {

JsonDocument::JsonDocument(std::string_view text, std::string name) : name_(std::move(name)) {
  try {
    root_ = std::make_shared<const nlohmann::json>(nlohmann::json::parse(text));
  } catch (const nlohmann::json::exception &error) {
    fail(ErrorKind::BadInput, name_,
         " is not valid JSON: ", std::string_view(error.what()).substr(0, 200));
  }
}

void Json::require(bool holds, std::string_view expectation) const {
  if (!holds)
    fail(ErrorKind::BadInput, "'", key_, "' should be ", expectation, "; export the model again");
}

bool Json::isArray() const { return value_->is_array(); }
bool Json::isText() const { return value_->is_string(); }
bool Json::isInteger() const { return value_->is_number_integer(); }

std::optional<Json> Json::find(std::string_view key) const {
  require(value_->is_object(), "an object");
  auto found = value_->find(key);
  if (found == value_->end() || found->is_null())
    return std::nullopt;
  return Json(*found, found.key());
}

Json Json::operator[](std::string_view key) const {
  std::optional<Json> found = find(key);
  if (!found)
    fail(ErrorKind::BadInput, "'", key_, "' lacks the field '", key, "'; export the model again");
  return *found;
}

Json Json::choice() const {
  require(value_->is_object() && value_->size() == 1, "an object with one field");
  return {value_->begin().value(), value_->begin().key()};
}

std::vector<Json> Json::items() const {
  require(value_->is_structured(), "a list or an object");
  std::vector<Json> items;
  items.reserve(value_->size());
  for (auto item = value_->begin(); item != value_->end(); ++item)
    items.emplace_back(*item, isArray() ? key_ : item.key());
  return items;
}

const std::string &Json::text() const {
  require(isText(), "a string");
  return value_->get_ref<const std::string &>();
}

bool Json::isPast64Bits() const {
  // The parser gives a float for an integer that no uint64 holds either.
  return value_->is_number_unsigned()
             ? !std::in_range<int64_t>(value_->get<uint64_t>())
             : value_->is_number_float() && std::abs(value_->get<double>()) >= 0x1p63;
}

int64_t Json::integer() const {
  if (isPast64Bits())
    fail(ErrorKind::Unsupported, "'", key_, "' is ", real(),
         ", and Pumice's integers have 64 bits; use a float there");
  require(value_->is_number_integer(), "an integer");
  return value_->get<int64_t>();
}

std::optional<int64_t> Json::wrappedInteger() const {
  if (!value_->is_number_unsigned())
    return std::nullopt;
  return static_cast<int64_t>(value_->get<uint64_t>());
}

double Json::real() const {
  if (value_->is_number())
    return value_->get<double>();
  if (text() == "NaN")
    return std::numeric_limits<double>::quiet_NaN();
  require(text() == "Infinity" || text() == "-Infinity", "a number");
  return std::numeric_limits<double>::infinity() * (text() == "Infinity" ? 1 : -1);
}

bool Json::boolean() const {
  require(value_->is_boolean(), "true or false");
  return value_->get<bool>();
}

} // namespace pumice
