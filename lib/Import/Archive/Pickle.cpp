#include "Archive/Pickle.h"

#include "pumice/Support/Error.h"

#include <llvm/Support/MathExtras.h>

#include <unordered_map>

namespace pumice {
namespace {

void expectInPickle(bool holds) {
  if (!holds)
    fail(ErrorKind::BadInput,
         "its pickle is damaged or of an unknown form; export the model again");
}

/// The opcodes and their meanings are those of Python's `pickletools`.
class PickleMachine {
public:
  PickleMachine(std::string_view bytes, std::deque<Pickled> &objects)
      : rest_(bytes), objects_(objects) {}

  const Pickled &run() {
    for (uint8_t opcode = 0; (opcode = number(1)) != '.';)
      expectInPickle(pushAtom(opcode) || combine(opcode) || keepBooks(opcode));
    return top();
  }

private:
  using enum Pickled::Kind;
  static constexpr size_t kLongestName = 256;
  using Items = std::vector<const Pickled *>;

  std::string_view take(uint64_t count) {
    expectInPickle(count <= rest_.size());
    std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }
  std::string line() {
    std::string text(take(rest_.find('\n')));
    take(1);
    return text;
  }
  uint64_t number(size_t width) {
    uint64_t value = 0;
    std::string_view bytes = take(width);
    for (size_t position = width; position-- > 0;)
      value = value << 8 | static_cast<uint8_t>(bytes[position]);
    return value;
  }

  bool push(Pickled object) {
    stack_.push_back(&objects_.emplace_back(std::move(object)));
    return true;
  }
  bool pushText(size_t lengthWidth) {
    return push({.kind = Text, .text = std::string(take(number(lengthWidth)))});
  }
  bool pushSigned(size_t width) {
    uint64_t bits = number(width);
    if (width > sizeof bits)
      return push({});
    return push({Integer, width == 0 ? 0 : llvm::SignExtend64(bits, 8 * width)});
  }
  Pickled &top() {
    expectInPickle(!stack_.empty());
    return *stack_.back();
  }
  Items pop(size_t count) {
    expectInPickle(count <= stack_.size());
    Items items(stack_.end() - static_cast<ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }
  Items popToMark() {
    expectInPickle(!marks_.empty());
    size_t mark = marks_.back();
    marks_.pop_back();
    return pop(stack_.size() - mark);
  }
  bool extendTop(const Items &items) {
    top().items.insert(top().items.end(), items.begin(), items.end());
    return true;
  }
  bool remember(uint64_t key) {
    memo_[key] = &top();
    return true;
  }
  bool recall(uint64_t key) {
    expectInPickle(memo_.contains(key));
    stack_.push_back(memo_[key]);
    return true;
  }

  // Each of these returns whether the opcode is one of its own.
  // clang-format off
  bool pushAtom(uint8_t opcode) {
    switch (opcode) {
    case 'N':                      return push({});
    case 0x88: case 0x89:          return push({Integer, opcode == 0x88 ? 1 : 0});
    case 'K':                      return push({Integer, static_cast<int64_t>(number(1))});
    case 'M':                      return push({Integer, static_cast<int64_t>(number(2))});
    case 'J':                      return pushSigned(4);
    case 0x8a:                     return pushSigned(number(1));
    case 'G':                      take(sizeof(double)); return push({});
    case 'U': case 'C': case 0x8c: return pushText(1);
    case 'X': case 'T': case 'B':  return pushText(4);
    case 'c': {
      std::string module = line();
      return push({.kind = Name, .text = module + "." + line()});
    }
    default: return false;
    }
  }

  bool combine(uint8_t opcode) {
    switch (opcode) {
    case ')': case ']': case '}': case 0x8f: return push({.kind = Collection});
    case 0x85: case 0x86: case 0x87: return push({.kind = Collection, .items = pop(opcode - 0x84)});
    case 't': case 0x91:             return push({.kind = Collection, .items = popToMark()});
    case 'R': case 0x81:             return push({.kind = Call, .items = pop(2)});
    case 'a': case 'b':              return extendTop(pop(1));
    case 's':                        return extendTop(pop(2));
    case 'e': case 'u': case 0x90:   return extendTop(popToMark());
    case 0x93: {
      Items parts = pop(2);
      expectInPickle(parts[0]->text.size() + parts[1]->text.size() <= kLongestName);
      return push({.kind = Name, .text = parts[0]->text + "." + parts[1]->text});
    }
    default: return false;
    }
  }

  bool keepBooks(uint8_t opcode) {
    switch (opcode) {
    case 0x80: take(1); return true;
    case 0x95: take(8); return true;
    case '(':  marks_.push_back(stack_.size()); return true;
    case 'Q':  return true; // The description of a storage stands for the storage.
    case 'q':  return remember(number(1));
    case 'r':  return remember(number(4));
    case 0x94: return remember(memo_.size());
    case 'h':  return recall(number(1));
    case 'j':  return recall(number(4));
    default:   return false;
    }
  }
  // clang-format on

  std::string_view rest_;
  std::deque<Pickled> &objects_;
  std::vector<Pickled *> stack_;
  std::vector<size_t> marks_;
  std::unordered_map<uint64_t, Pickled *> memo_;
};

} // namespace

const Pickled &Pickled::operator[](size_t position) const {
  expectInPickle(position < items.size());
  return *items[position];
}

const Pickled &parsePickle(std::string_view bytes, std::deque<Pickled> &objects) {
  return PickleMachine(bytes, objects).run();
}

} // namespace pumice
