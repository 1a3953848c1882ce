#pragma once

#include <nlohmann/json_fwd.hpp>

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace pumice {

/// A part of a JsonDocument. Asking for what is not there throws an error that names the field.
class Json {
public:
  Json(const nlohmann::json &value, std::string_view key) : value_(&value), key_(key) {}

  /// The name of the field that holds it, or that holds its array.
  std::string_view key() const { return key_; }
  bool isArray() const;
  bool isText() const;
  bool isInteger() const;
  /// It is a whole number that no int64 holds.
  bool isPast64Bits() const;

  Json operator[](std::string_view key) const;
  /// Nothing for a field that is absent or null.
  std::optional<Json> find(std::string_view key) const;
  /// The one field of a union.
  Json choice() const;
  /// The fields of an object, by name, or the elements of an array.
  std::vector<Json> items() const;

  const std::string &text() const;
  int64_t integer() const;
  /// The int64 with the same bits, for an integer that a uint64 holds.
  std::optional<int64_t> wrappedInteger() const;
  /// Takes the strings that stand for infinities and NaN too.
  double real() const;
  bool boolean() const;

private:
  void require(bool holds, std::string_view expectation) const;

  const nlohmann::json *value_;
  std::string_view key_;
};

class JsonDocument {
public:
  JsonDocument(std::string_view text, std::string name);
  Json root() const { return {*root_, name_}; }

private:
  std::string name_;
  std::shared_ptr<const nlohmann::json> root_;
};

} // namespace pumice
