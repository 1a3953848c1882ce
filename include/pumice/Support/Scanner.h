#pragma once

#include "pumice/Support/Error.h"

#include <optional>
#include <variant>

namespace pumice {

/// Reads tokens from text that outlives it, skipping spaces and lines that start with `//`.
/// Its errors show the line and a caret.
class Scanner {
public:
  static constexpr unsigned kMaxNesting = 200;

  /// Counts one level of a recursive parser while it lives.
  class Nested {
  public:
    explicit Nested(Scanner &scanner);
    Nested(const Nested &) = delete;
    Nested &operator=(const Nested &) = delete;
    ~Nested() { --scanner_.depth_; }

  private:
    Scanner &scanner_;
  };

  /// `origin` names the text in messages.
  Scanner(std::string_view text, std::string origin) : text_(text), origin_(std::move(origin)) {}

  /// Where the next token starts.
  size_t position();
  void moveTo(size_t position) { position_ = position; }
  /// The text from `start` to the end of the last token that was read.
  std::string_view since(size_t start) const;
  bool atEnd() { return position() == text_.size(); }
  /// The first character of the next token, or 0 at the end.
  char peek() { return atEnd() ? '\0' : text_[position_]; }

  /// A token that ends in a letter matches only a whole word.
  bool isAt(std::string_view token);
  bool accept(std::string_view token);
  void expect(std::string_view token);
  void expectEnd();

  bool isAtWord();
  /// Letters, digits, underscores and any of `punctuation`.
  std::string_view word(std::string_view punctuation = {});
  /// With its sign. `inf` and `nan` are reals.
  std::variant<int64_t, double> number();
  int64_t integer();
  /// A string in single or double quotes, with the escapes that `inQuotes` writes.
  std::string string();

  /// Reads items separated by commas, up to and including `closer`.
  template <class ReadItem> void list(std::string_view closer, const ReadItem &readItem) {
    while (!accept(closer)) {
      readItem();
      if (!isAt(closer) && !accept(","))
        error(concat("expected ',' or '", closer, "'"));
    }
  }

  [[noreturn]] void error(const std::string &message) { errorAt(position(), message); }
  [[noreturn]] void errorAt(size_t position, const std::string &message,
                            ErrorKind kind = ErrorKind::BadInput) const;

private:
  std::string_view text_;
  std::string origin_;
  size_t position_ = 0;
  unsigned depth_ = 0;
};

/// `text` in double quotes, on one line.
std::string inQuotes(std::string_view text);

} // namespace pumice
