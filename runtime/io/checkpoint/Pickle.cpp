// Implements the stack machine of pickle protocols 2 to 5, but only the opcodes that data needs.
#include "runtime/io/checkpoint/Pickle.h"

#include "runtime/base/Error.h"

#include <cstring>

namespace kiln {

void PickleReader::fail(std::string_view reason) const {
  throw badInput("{} is damaged, or is not what `torch.save` writes: {}; copy or save it again",
                 source, reason);
}

std::string_view PickleReader::take(uint64_t size) {
  if (size > rest.size())
    fail("it is truncated");
  std::string_view bytes = rest.substr(0, size);
  rest.remove_prefix(size);
  return bytes;
}

uint64_t PickleReader::takeUnsigned(size_t size) {
  uint64_t value = 0;
  std::memcpy(&value, take(size).data(), size);
  return value;
}

std::string PickleReader::takeLine() {
  std::string line(take(rest.find('\n')));
  take(1);
  return line;
}

void PickleReader::count(size_t values) {
  counted += values;
  if (counted > maxValues)
    fail(fmt::format("it has more than the limit of {} values", maxValues));
}

PickleValue &PickleReader::push(PickleValue value) {
  count(value.items.size() + value.text.size() / sizeof value);
  return *stack.emplace_back(&all.emplace_back(std::move(value)));
}

PickleValue &PickleReader::top() {
  if (stack.empty())
    fail("its pickle refers to a value that does not exist");
  return *stack.back();
}

std::vector<const PickleValue *> PickleReader::pop(size_t count) {
  if (count > stack.size())
    fail("its pickle refers to a value that does not exist");
  std::vector<const PickleValue *> values(stack.end() - count, stack.end());
  stack.resize(stack.size() - count);
  return values;
}

/// The number of values above the last mark.
size_t PickleReader::popMark() {
  if (marks.empty() || marks.back() > stack.size())
    fail("its pickle has no matching MARK opcode");
  size_t count = stack.size() - marks.back();
  marks.pop_back();
  return count;
}

bool PickleReader::runLiteral(char opcode) {
  auto integer = [&](int64_t value) { push({PickleValue::Integer, value}); };
  switch (opcode) {
  case 'N': // NONE
  case 'G': // BINFLOAT
    take(opcode == 'G' ? 8 : 0);
    push({});
    return true;
  case '\x88': // NEWTRUE
  case '\x89': // NEWFALSE
    integer(opcode == '\x88');
    return true;
  case 'K': // BININT1
  case 'M': // BININT2
    integer(static_cast<int64_t>(takeUnsigned(opcode == 'K' ? 1 : 2)));
    return true;
  case 'J': // BININT
    integer(static_cast<int32_t>(takeUnsigned(4)));
    return true;
  case '\x8A': // LONG1
    if (size_t size = takeUnsigned(1); size > 8) {
      take(size);
      push({});
    } else {
      size_t unused = (64 - 8 * size) % 64;
      integer(static_cast<int64_t>(takeUnsigned(size) << unused) >> unused);
    }
    return true;
  case 'U':    // SHORT_BINSTRING
  case 'C':    // SHORT_BINBYTES
  case '\x8C': // SHORT_BINUNICODE
    push({.kind = PickleValue::Text, .text = std::string(take(takeUnsigned(1)))});
    return true;
  case 'T': // BINSTRING
  case 'B': // BINBYTES
  case 'X': // BINUNICODE
    push({.kind = PickleValue::Text, .text = std::string(take(takeUnsigned(4)))});
    return true;
  default:
    return false;
  }
}

bool PickleReader::runContainer(char opcode) {
  auto extend = [&](size_t count, auto PickleValue::*list) {
    std::vector<const PickleValue *> values = pop(count);
    (top().*list).insert((top().*list).end(), values.begin(), values.end());
  };
  switch (opcode) {
  case '(': // MARK
    marks.push_back(stack.size());
    return true;
  case '}': // EMPTY_DICT
  case ']': // EMPTY_LIST
  case ')': // EMPTY_TUPLE
    push({opcode == '}' ? PickleValue::Dictionary : PickleValue::List});
    return true;
  case 't':    // TUPLE
  case '\x85': // TUPLE1
  case '\x86': // TUPLE2
  case '\x87': // TUPLE3
    push({.kind = PickleValue::List, .items = pop(opcode == 't' ? popMark() : opcode - '\x84')});
    return true;
  case 'a': // APPEND
  case 'e': // APPENDS
    extend(opcode == 'a' ? 1 : popMark(), &PickleValue::items);
    return true;
  case 's': // SETITEM
  case 'u': // SETITEMS
    extend(opcode == 's' ? 2 : popMark(), &PickleValue::entries);
    return true;
  default:
    return false;
  }
}

bool PickleReader::runObject(char opcode) {
  switch (opcode) {
  case 'c': { // GLOBAL
    std::string module = takeLine();
    push({.kind = PickleValue::Name, .text = module + "." + takeLine()});
    return true;
  }
  case '\x93': { // STACK_GLOBAL
    std::vector<const PickleValue *> parts = pop(2);
    push({.kind = PickleValue::Name, .text = parts[0]->text + "." + parts[1]->text});
    return true;
  }
  case 'R':      // REDUCE
  case '\x81': { // NEWOBJ
    std::vector<const PickleValue *> call = pop(2);
    push({.kind = PickleValue::Call, .text = call[0]->text, .items = call[1]->items});
    return true;
  }
  case 'b': // BUILD sets attributes, which do not matter for weights.
    pop(1);
    return true;
  case 'Q': // BINPERSID
    push({.kind = PickleValue::Reference, .items = pop(1)[0]->items});
    return true;
  case 'q':    // BINPUT
  case 'r':    // LONG_BINPUT
  case '\x94': // MEMOIZE
    memo.insert_or_assign(opcode == '\x94' ? memo.size() : takeUnsigned(opcode == 'q' ? 1 : 4),
                          &top());
    return true;
  case 'h': // BINGET
  case 'j': // LONG_BINGET
    if (auto found = memo.find(takeUnsigned(opcode == 'h' ? 1 : 4)); found != memo.end())
      stack.push_back(found->second);
    else
      fail("its pickle refers to a value that does not exist");
    return true;
  default:
    return false;
  }
}

const PickleValue &PickleReader::read() {
  constexpr char protocol = '\x80', frame = '\x95', stop = '.';
  stack.clear();
  marks.clear();
  memo.clear();
  for (char opcode = take(1)[0]; opcode != stop; opcode = take(1)[0]) {
    count(1);
    if (opcode == protocol || opcode == frame)
      take(opcode == protocol ? 1 : 8);
    else if (!runLiteral(opcode) && !runContainer(opcode) && !runObject(opcode))
      fail(fmt::format("its pickle has the unsupported opcode {:#04x}",
                       static_cast<uint8_t>(opcode)));
  }
  return top();
}

} // namespace kiln
