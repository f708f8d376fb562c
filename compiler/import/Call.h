// The table of ATen ops, and the arguments of one call as an op's rule reads them.

#pragma once

#include "compiler/import/Emitter.h"

#include <llvm/ADT/StringSet.h>

namespace kiln::aten {

/// Each getter throws for an argument that is missing or of another kind. The file leaves out those
/// that have their default.
class Call {
public:
  using Reader = llvm::function_ref<Tensor(const std::string &)>;

  Call(Emitter &e, const Node &node, Reader read, const Point &example, pef::OperandType resultType)
      : e(e), terms(e.terms), node(node), resultType(resultType), read(read), example(example) {}

  bool has(llvm::StringRef name);
  /// The first argument, whatever its name.
  Tensor self();
  /// Numbers and sizes are tensors too.
  Tensor tensor(llvm::StringRef name);
  Tensor tensor(llvm::StringRef name, double otherwise);
  /// A list, in which None gives a tensor without a term.
  SmallVector<Tensor> tensors(llvm::StringRef name);
  /// All the arguments.
  SmallVector<Tensor> operands();
  double number(llvm::StringRef name, std::optional<double> otherwise = {});
  int64_t integer(llvm::StringRef name, std::optional<int64_t> otherwise = {});
  bool flag(llvm::StringRef name, bool otherwise = false) { return number(name, otherwise) != 0; }
  /// A list, or one integer. It is empty if the argument is absent.
  SmallVector<int64_t> integers(llvm::StringRef name);
  SmallVector<Size> sizes(llvm::StringRef name);
  /// Empty if the argument is absent or is not text.
  std::string text(llvm::StringRef name);

  /// A size in the example. Where the choice of a branch depends on it, the program has a guard.
  double getExample(Term size) const;
  /// Throws for an argument that the rule has not asked for and that could change the result.
  void requireAllRead() const;

  Emitter &e;
  Terms &terms;
  const Node &node;
  const pef::OperandType resultType;

private:
  const Argument *find(llvm::StringRef name);
  const Argument &get(llvm::StringRef name);
  Tensor toTensor(const Argument &argument);

  Reader read;
  const Point &example;
  llvm::StringSet<> asked;
};

struct Results : SmallVector<Tensor, 1> {
  Results() = default;
  Results(Tensor only) { push_back(std::move(only)); }
};

struct Rule {
  enum Kind {
    /// It reads its operands from memory.
    Layer,
    /// It can take its operands as formulas.
    Formula,
    /// It reads only the shapes of its operands.
    Shape,
    /// Its result shares the memory of its first operand.
    View,
    /// Its result may or may not share that memory, as the strides decide.
    ViewOrCopy,
  } kind;
  std::function<Results(Call &)> apply;
  /// For a view that can be written to: the first operand after its view has been set to `changed`.
  std::function<Tensor(Call &, const Tensor &changed)> writeBack = nullptr;
};

/// The rules, by the name of the op without its namespace and its overload. An op that works in
/// place has the rule of the one that does not.
class Rules : public llvm::StringMap<Rule> {
public:
  static const Rules &get();

  /// `names` are separated by spaces.
  void add(llvm::StringRef names, const Rule &rule);

private:
  Rules();
};

void addPointwiseRules(Rules &rules);
void addFactoryRules(Rules &rules);
void addViewRules(Rules &rules);
void addIndexingRules(Rules &rules);
void addReductionRules(Rules &rules);
void addLayerRules(Rules &rules);
void addSignalRules(Rules &rules);

// What the rules of several files share.

Tensor concatenate(Emitter &e, ArrayRef<Tensor> parts, int64_t dimension);
/// The bounds of a slice, resolved as Python does.
struct Bounds {
  Term start;
  Size size;
  int64_t step = 1;
};
Bounds getBounds(Call &c, const Tensor &x, int64_t dimension);
/// The tensor with a slice of it replaced.
Tensor replaceSlice(Call &c, const Tensor &x, int64_t dimension, const Bounds &bounds, Tensor part);
/// Chooses one of the elements that `x[mask]` has left of each sequence.
Tensor selectAmong(Call &c, const Tensor &x, int64_t index);

} // namespace kiln::aten
