// Builds the graph ops that put a term in memory.

#pragma once

#include "compiler/frontend/GraphBuilder.h"
#include "compiler/import/Program.h"
#include "compiler/import/Tensor.h"
#include "dialects/graph/Annotations.h"
#include "dialects/graph/Primitives.h"

namespace kiln::aten {

using mlir::Value;

/// How axes become the dimensions of a value.
struct Layout {
  enum Kind {
    /// It has no row space, like a parameter.
    Shared,
    /// The same for all sequences too, but in a fixed row space.
    Fixed,
    /// Each sequence has rows of its own.
    Sequences,
  } kind = Sequences;
  /// A length can only come first.
  Axes rows;
  SmallVector<Axes> features;

  Axes axes() const;
};

/// A value that holds each sequence's elements in the row-major order of `axes`. A second length,
/// which is that of attention's keys, takes the room of the longest sequence.
struct Stored {
  Value value;
  Axes axes;

  Layout::Kind kind() const;
  /// The kind of a layout for it that must have rows.
  Layout::Kind rowKind() const { return kind() == Layout::Shared ? Layout::Fixed : kind(); }
};

/// What building a model shows about it.
struct Findings {
  /// Why a result at a real token may depend on the padding. It is empty if none can.
  std::string paddingReason;
  /// Whether the mask has been seen to hide padding from another token.
  bool usesMask = false;
  /// An attention hides a real key and shows a padded one, so the mask has the other polarity.
  bool isMaskInverted = false;
  /// The longest sequence whose positions lie in the model's tables.
  int64_t longest = INT64_MAX;
  /// For an input whose elements index a table, its size.
  std::map<int, int64_t> limits;
  /// The most rows that a linear layer takes from a sequence without a length.
  int64_t rowsPerSequence = 1;
  /// The greatest divisor of a length in attention.
  int64_t stride = 1;
};

class Emitter {
public:
  Emitter(GraphBuilder &builder, Terms &terms) : b(builder), terms(terms) { moveTo(root); }

  /// The path of the exported module itself, which has none in PyTorch.
  static constexpr const char *rootPath = "forward";

  /// The ops that follow belong to this node's module.
  void moveTo(const Node &node);
  const std::string &getPath() const { return path; }
  bool isInModuleOf(const Node &other) const { return other.path == node->path; }
  /// The current node for a message, as in "aten.mean in pooler (model.py:12)".
  std::string describeNode() const;
  /// Gives a value's op the decisions for this kind of op, in the current module or in `other`.
  Value place(Value value, OpKind kind, llvm::StringRef other = "");
  /// The same, and labels it as the module's output.
  Value placeOutput(Value value, OpKind kind);
  bool isPlaced(mlir::Operation *op) const { return placed.contains(op); }
  void notePadding(std::string_view reason);

  // Row spaces and layouts, in Layouts.cpp.

  graph::RowsAttr getSpace(Layout::Kind kind, ArrayRef<Axis> rows);
  /// The port with one of the roles that describe a row space.
  Value describeSpace(graph::RowsAttr space, pef::PortRole role);
  mlir::RankedTensorType getType(const Layout &layout);
  /// The axes that the value's rows run along.
  Axes getRowAxes(const Stored &stored) const;
  /// The one whose layout the others should take: the largest of those that each sequence has.
  size_t findLargest(ArrayRef<Stored> values) const;
  /// Broadcasts and transposes it as needed.
  Value arrange(Stored stored, const Layout &layout);
  Value reshape(Value value, mlir::Type type);
  int64_t count(ArrayRef<Axis> axes) const { return countElements(axes, terms.maxLength); }

  // Formulas, in Formulas.cpp.

  Stored store(Term term);
  Value store(Term term, const Layout &layout) { return arrange(store(term), layout); }
  /// Stores the term, and returns a load of it.
  Term realize(Term term);
  Term load(const Stored &stored);
  /// Reduces the term along static axes that it uses.
  Stored reduce(Term term, graph::Reduction function, ArrayRef<Axis> axes);
  /// The formula's value inside an op's body, where each of `operands` is one of `elements`.
  graph::Expr compute(Term term, ArrayRef<Term> operands, ArrayRef<graph::Expr> elements);
  /// The term without its padding mask. Notes if that could change the result at a real token.
  Term unmask(Term term);

  // Loads, in Loads.cpp.

  /// Slices or gathers the load's source as needed.
  Stored resolve(Term load);
  /// The same, always as a gather whose rows include `rows`. The row `paddingRow` gets no gradient.
  Stored gather(Term load, ArrayRef<Axis> rows = {}, int64_t paddingRow = -1);
  /// A constant that holds these elements.
  Term createTable(std::vector<float> elements, ArrayRef<Axis> axes);
  /// Each sequence's first row in a row space, or one past its last.
  Term getSpan(graph::RowsAttr space, bool end);

  GraphBuilder &b;
  Terms &terms;
  Findings findings;
  /// Answers about masks, which every layer asks for again.
  std::map<std::pair<int, Term>, SmallVector<double, 2>> maskFacts;

private:
  Stored getWhole(Term load);
  std::optional<Stored> slice(Term load);
  Stored storeOperand(Term operand);
  Stored storeFormula(Term term, std::optional<graph::Reduction> function, ArrayRef<Axis> reduced);

  const Node root{.target = "the output"}, *node = &root;
  std::string path;
  llvm::DenseSet<mlir::Operation *> placed;
};

/// Whether its value can differ from one sequence to the next.
bool isPerSequence(Term term);
/// Bounds of the term at the padded positions of an axis.
Range getValueAtPadding(Term term, Axis axis);

} // namespace kiln::aten
