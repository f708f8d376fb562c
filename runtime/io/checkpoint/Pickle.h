// Reads a Python pickle into a graph of plain values. It imports nothing and calls nothing: a call
// is only recorded, with its function's name and its arguments.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace kiln {

struct PickleValue {
  enum Kind : uint8_t {
    /// None, a float, or a whole number that is too large.
    Other,
    Integer,
    Text,
    /// A tuple or a list.
    List,
    /// `entries` has keys and values in turn.
    Dictionary,
    /// A function or a class: "module.name".
    Name,
    /// `text` names the function, `items` are its arguments, and `entries` were set on its result.
    Call,
    /// What the writer stored elsewhere, which `items` describe.
    Reference,
  };
  Kind kind = Other;
  int64_t integer = 0;
  std::string text;
  std::vector<const PickleValue *> items, entries;
};

class PickleReader {
public:
  /// The values and their items, all pickles together. A tensor takes about fifty, and each value
  /// about a hundred bytes.
  static constexpr size_t maxValues = 1'000'000;

  /// `source` names the bytes in errors.
  PickleReader(std::string_view bytes, std::string source)
      : rest(bytes), source(std::move(source)) {}

  /// The value of the next pickle, which lives as long as the reader. It may hold itself.
  const PickleValue &read();

  std::string_view unread() const { return rest; }

  /// Every value so far.
  const std::deque<PickleValue> &values() const { return all; }

private:
  [[noreturn]] void fail(std::string_view reason) const;
  std::string_view take(uint64_t size);
  uint64_t takeUnsigned(size_t size);
  std::string takeLine();
  void count(size_t values);
  PickleValue &push(PickleValue value);
  PickleValue &top();
  std::vector<const PickleValue *> pop(size_t count);
  size_t popMark();
  bool runLiteral(char opcode);
  bool runContainer(char opcode);
  bool runObject(char opcode);

  std::string_view rest;
  std::string source;
  std::deque<PickleValue> all;
  std::vector<PickleValue *> stack;
  std::vector<size_t> marks;
  std::map<uint64_t, PickleValue *> memo;
  size_t counted = 0;
};

} // namespace kiln
