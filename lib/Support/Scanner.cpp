#include "pumice/Support/Scanner.h"

#include "llvm/ADT/StringExtras.h"

#include <algorithm>
#include <charconv>

namespace pumice {

static bool isWordCharacter(char c) { return llvm::isAlnum(c) || c == '_' || !llvm::isASCII(c); }

Scanner::Nested::Nested(Scanner &scanner) : scanner_(scanner) {
  if (scanner.depth_ == kMaxNesting)
    scanner.error(concat("nested more than ", kMaxNesting, " levels deep"));
  ++scanner.depth_;
}

size_t Scanner::position() {
  bool startsLine = position_ == 0;
  while (position_ < text_.size()) {
    if (startsLine && text_.substr(position_).starts_with("//"))
      position_ = std::min(text_.find('\n', position_), text_.size());
    else if (llvm::isSpace(text_[position_]))
      startsLine |= text_[position_++] == '\n';
    else
      break;
  }
  return position_;
}

std::string_view Scanner::since(size_t start) const {
  return llvm::StringRef(text_.substr(start, position_ - start)).rtrim();
}

bool Scanner::isAt(std::string_view token) {
  std::string_view rest = text_.substr(position());
  return rest.starts_with(token) &&
         (rest.size() == token.size() || !isWordCharacter(token.back()) ||
          !isWordCharacter(rest[token.size()]));
}

bool Scanner::accept(std::string_view token) {
  if (!isAt(token))
    return false;
  position_ += token.size();
  return true;
}

void Scanner::expect(std::string_view token) {
  if (!accept(token))
    error(concat("expected '", token, "'"));
}

void Scanner::expectEnd() {
  if (!atEnd())
    error("expected nothing more");
}

bool Scanner::isAtWord() { return isWordCharacter(peek()) && !llvm::isDigit(peek()); }

std::string_view Scanner::word(std::string_view punctuation) {
  size_t start = position();
  while (position_ < text_.size() && (isWordCharacter(text_[position_]) ||
                                      punctuation.find(text_[position_]) != std::string_view::npos))
    ++position_;
  if (position_ == start)
    error("expected a name");
  return text_.substr(start, position_ - start);
}

std::variant<int64_t, double> Scanner::number() {
  const char *first = text_.data() + position();
  const char *last = text_.data() + text_.size();
  double real = 0;
  int64_t whole = 0;
  std::from_chars_result asReal = std::from_chars(first, last, real);
  std::from_chars_result asWhole = std::from_chars(first, last, whole);
  if (asReal.ec == std::errc::invalid_argument)
    error("expected a number");
  bool isWhole = asWhole.ptr == asReal.ptr;
  if ((isWhole ? asWhole.ec : asReal.ec) != std::errc())
    error("the number does not fit in 64 bits");
  position_ += asReal.ptr - first;
  if (isWhole)
    return whole;
  return real;
}

int64_t Scanner::integer() {
  size_t start = position();
  std::variant<int64_t, double> value = number();
  if (!std::holds_alternative<int64_t>(value))
    errorAt(start, "expected an integer");
  return std::get<int64_t>(value);
}

std::string Scanner::string() {
  size_t start = position();
  char quote = peek();
  if (quote != '"' && quote != '\'')
    error("expected a string");
  std::string contents;
  for (++position_; position_ < text_.size() && text_[position_] != '\n';) {
    char c = text_[position_++];
    if (c == quote)
      return contents;
    if (c == '\\' && position_ < text_.size()) {
      c = text_[position_++];
      if (c == 'x') {
        uint8_t byte = 0;
        if (position_ + 2 > text_.size() ||
            !llvm::tryGetHexFromNibbles(text_[position_], text_[position_ + 1], byte))
          errorAt(position_, "expected two hexadecimal digits");
        c = static_cast<char>(byte);
        position_ += 2;
      }
    }
    contents += c;
  }
  errorAt(start, "the string does not end");
}

void Scanner::errorAt(size_t position, const std::string &message, ErrorKind kind) const {
  constexpr size_t kContext = 100;
  std::string_view before = text_.substr(0, position);
  size_t lineStart = before.rfind('\n') + 1;
  size_t first = position - std::min(position - lineStart, kContext);
  size_t last = std::min({text_.find('\n', position), text_.size(), position + kContext});
  std::string excerpt(text_.substr(first, last - first));
  std::ranges::replace_if(excerpt, [](char c) { return !llvm::isPrint(c); }, ' ');
  fail(kind, origin_, ":", std::ranges::count(before, '\n') + 1, ":", position - lineStart + 1,
       ": ", message, "\n  ", excerpt, "\n  ", std::string(position - first, ' '), "^");
}

std::string inQuotes(std::string_view text) {
  std::string result = "\"";
  for (char c : text) {
    if (c == '"' || c == '\\')
      result += '\\';
    if (llvm::isASCII(c) && !llvm::isPrint(c))
      result += "\\x" + llvm::toHex(llvm::StringRef(&c, 1));
    else
      result += c;
  }
  return result + '"';
}

} // namespace pumice
