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
    /// None, a float, or an integer that does not fit in 64 bits.
    Other,
    Integer,
    Text,
    /// A tuple or a list.
    List,
    /// `entries` alternates between keys and values.
    Dictionary,
    /// A function or a class: "module.name".
    Name,
    /// `text` names the function, `items` are its arguments, and `entries` were set on its result.
    Call,
    /// A persistent id: `items` describe data that is stored outside the pickle.
    Reference,
  };
  Kind kind = Other;
  int64_t integer = 0;
  std::string text;
  std::vector<const PickleValue *> items, entries;
};

class PickleReader {
public:
  /// The limit on values and their items, summed over all pickles. A tensor takes about 50 values,
  /// and each value about 100 bytes.
  static constexpr size_t maxValues = 1'000'000;

  /// `source` names the bytes in errors.
  PickleReader(std::string_view bytes, std::string source)
      : rest(bytes), source(std::move(source)) {}

  /// Parses the next pickle. The result lives as long as the reader, and may contain cycles.
  const PickleValue &read();

  std::string_view unread() const { return rest; }

  /// All values parsed so far.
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
