// A precedence-climbing parser for the part of Python that `torch.export` prints guards in.

#include "compiler/import/Guards.h"

#include <llvm/Support/SaveAndRestore.h>

namespace kiln::aten {
namespace {

using llvm::StringRef;

struct Operator {
  StringRef spelling;
  int precedence;
  Term (*apply)(Term, Term);
};

constexpr int notPrecedence = 3, signPrecedence = 7;

// A spelling comes before those that it starts with.
const Operator operators[] = {
    {"or", 1, [](Term a, Term b) { return where(a, 1, b); }},
    {"and", 2, both},
    {"==", 4, [](Term a, Term b) { return equal(a, b); }},
    {"!=", 4, [](Term a, Term b) { return negate(equal(a, b)); }},
    {"<=", 4, [](Term a, Term b) { return negate(less(b, a)); }},
    {">=", 4, [](Term a, Term b) { return negate(less(a, b)); }},
    {"<", 4, [](Term a, Term b) { return less(a, b); }},
    {">", 4, [](Term a, Term b) { return less(b, a); }},
    {"+", 5, [](Term a, Term b) { return a + b; }},
    {"-", 5, [](Term a, Term b) { return a - b; }},
    {"*", 6, [](Term a, Term b) { return a * b; }},
    {"//", 6, [](Term a, Term b) { return quotient(a, b); }},
    {"/", 6, [](Term a, Term b) { return a / b; }},
    {"%", 6, [](Term a, Term b) { return a % b; }},
};

class GuardParser {
public:
  GuardParser(StringRef text, Terms &terms, const llvm::StringMap<Tensor> &inputs)
      : text(text), rest(text), terms(terms), inputs(inputs) {}

  Term parse() {
    Term guard = parseExpression(0);
    require(rest.trim().empty());
    return guard;
  }

private:
  void require(bool condition) const {
    if (!condition)
      throw badInput("it holds only if {:.200}, which Kiln cannot check", text.str());
  }

  bool take(StringRef token) {
    rest = rest.ltrim();
    return rest.consume_front(token);
  }

  Term parseExpression(int least) {
    constexpr int maxDepth = 100;
    llvm::SaveAndRestore nested(depth, depth + 1);
    require(depth < maxDepth);
    Term left = parseOperand();
    for (;;) {
      const Operator *next = llvm::find_if(
          operators, [&](const Operator &one) { return rest.ltrim().starts_with(one.spelling); });
      if (next == std::end(operators) || next->precedence <= least)
        return left;
      take(next->spelling);
      left = next->apply(left, parseExpression(next->precedence));
    }
  }

  /// The arguments of a call whose parenthesis is open.
  SmallVector<Term> parseArguments() {
    SmallVector<Term> arguments{parseExpression(0)};
    while (take(","))
      arguments.push_back(parseExpression(0));
    require(take(")"));
    return arguments;
  }

  /// An input inside a container is named after its keys.
  Term parseSize() {
    SmallVector<std::string> keys;
    while (take("[")) {
      StringRef key;
      std::tie(key, rest) = rest.split(']');
      keys.push_back(key.trim("'\"").lower());
    }
    size_t dimension = 0;
    require(take(".size()[") && !rest.consumeInteger(10, dimension) && take("]"));
    // Keyword arguments that a `**kwargs` collects are named without it.
    auto input = inputs.find(llvm::join(keys, "_"));
    if (input == inputs.end() && !keys.empty())
      input = inputs.find(llvm::join(llvm::drop_begin(keys), "_"));
    require(input != inputs.end() && dimension < input->second.dims.size());
    return toTerm(terms, getSize(input->second.dims[dimension]));
  }

  Term parseOperand() {
    if (take("not"))
      return negate(parseExpression(notPrecedence));
    if (take("-"))
      return parseExpression(signPrecedence) * -1;
    if (take("(") || take("float(") || take("torch.sym_float("))
      return parseArguments()[0];
    if (take("math.floor("))
      return roundDown(parseArguments()[0]);
    if (take("math.ceil("))
      return roundDown(parseArguments()[0] * -1) * -1;
    for (auto [name, op] : {std::pair{"max(", Op::Max},
                            {"min(", Op::Min},
                            {"torch.sym_max(", Op::Max},
                            {"torch.sym_min(", Op::Min}})
      if (take(name)) {
        SmallVector<Term> all = parseArguments();
        return std::accumulate(all.begin(), all.end(), all[0],
                               [op](Term a, Term b) { return apply(op, {a, b}); });
      }
    if (take("L"))
      return parseSize();
    StringRef digits =
        rest.take_while([](char next) { return llvm::isDigit(next) || next == '.'; });
    double number = 0;
    require(!digits.getAsDouble(number) && take(digits));
    return terms.literal(number);
  }

  StringRef text, rest;
  Terms &terms;
  const llvm::StringMap<Tensor> &inputs;
  int depth = 0;
};

} // namespace

Term parseGuard(StringRef text, Terms &terms, const llvm::StringMap<Tensor> &inputs) {
  // PyTorch sets the sizes 0 and 1 apart because they change what broadcasts and what is
  // contiguous.
  if (text.contains(".stride()") || text.contains(".storage_offset()") ||
      (!text.contains(" and ") && (text.ends_with(" != 1") || text.ends_with(" >= 2"))))
    return nullptr;
  return GuardParser(text, terms, inputs).parse();
}

} // namespace kiln::aten
