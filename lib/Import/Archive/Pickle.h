#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <vector>

namespace pumice {

/// One object of a pickle. Objects may share parts, or hold themselves.
struct Pickled {
  enum class Kind : uint8_t {
    Other,
    Integer,
    Text,
    Name,       ///< Of a class or a function, as `module.name`.
    Collection, ///< The items of a dict are its keys and values in turn.
    Call,       ///< The items are the function, its arguments, and all that is added afterwards.
  };
  Kind kind = Kind::Other;
  int64_t integer = 0;
  std::string text;
  std::vector<const Pickled *> items;

  /// Throws if there is none.
  const Pickled &operator[](size_t position) const;
};

/// Reads a pickle of protocol 2 to 5 into `objects`, and returns the outermost one. A pickle names
/// functions to call; they are only recorded.
const Pickled &parsePickle(std::string_view bytes, std::deque<Pickled> &objects);

} // namespace pumice
