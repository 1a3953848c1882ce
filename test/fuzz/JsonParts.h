// Where each value lies in JSON that has no white space. A fuzzer that built the document's tree
// would spend most of its time on that.
#pragma once

#include <string_view>
#include <vector>

namespace pumice::test {

struct JsonPart {
  /// The keys of the two nearest members that hold it. Parts of one kind can stand for each other.
  std::string_view outerKey, key;
  bool isElement = false;
  size_t depth = 0;
  /// Whether it lies in a graph, and not in a signature or a configuration.
  bool isInGraph = false;
  /// Where it starts with its key, where its value does, and where both end.
  size_t start = 0, begin = 0, end = 0;

  bool isLike(const JsonPart &other) const {
    return isElement == other.isElement && key == other.key && outerKey == other.outerKey;
  }
  std::string_view in(std::string_view json) const { return json.substr(begin, end - begin); }
};

inline size_t pastJsonString(std::string_view json, size_t at) {
  for (++at; at < json.size() && json[at] != '"'; ++at)
    at += json[at] == '\\' ? 1 : 0;
  return std::min(at + 1, json.size());
}

/// Adds the value that begins at `part.begin`, after all that it holds. Gives its end.
inline size_t findJsonParts(std::string_view json, JsonPart part, std::vector<JsonPart> &parts) {
  size_t at = part.begin;
  if (at >= json.size())
    return json.size();
  if (json[at] == '{' || json[at] == '[') {
    for (++at; at < json.size() && json[at] != '}' && json[at] != ']';) {
      JsonPart child{part.outerKey, part.key, true, part.depth + 1, part.isInGraph, at, at};
      if (json[part.begin] == '{') {
        child.begin = pastJsonString(json, at) + 1;
        child.outerKey = part.key;
        child.key = json.substr(at + 1, child.begin - at - 3);
        child.isElement = false;
        child.isInGraph = part.isInGraph || child.key == "graph";
      }
      at = findJsonParts(json, child, parts);
      at += at < json.size() && json[at] == ',' ? 1 : 0;
    }
    ++at;
  } else {
    at = json[at] == '"' ? pastJsonString(json, at) : json.find_first_of(",]}", at + 1);
  }
  part.end = std::min(at, json.size());
  return parts.emplace_back(part).end;
}

/// The whole document comes last.
inline std::vector<JsonPart> partsOfJson(std::string_view json) {
  std::vector<JsonPart> parts;
  parts.reserve(json.size() / 8);
  findJsonParts(json, {}, parts);
  return parts;
}

} // namespace pumice::test
