// The contents of a `.pt2` file, which is a zip of a JSON graph and raw weights. Reading one runs
// no code: its pickles are never opened.

#pragma once

#include "runtime/base/Files.h"
#include "runtime/io/checkpoint/Tensor.h"
#include "runtime/pef/Program.h"

#include <deque>
#include <map>
#include <set>

namespace kiln::aten {

/// No tensor has more dimensions or elements.
constexpr size_t maxRank = 12;
constexpr int64_t maxElements = int64_t{1} << 34;

struct Argument {
  enum Kind { None, Name, Number, Text, List } kind = None;
  /// For a Name, the value of the graph that it refers to.
  std::string text;
  double number = 0;
  std::vector<Argument> items;
};

/// One call of an op.
struct Node {
  /// With its namespace and overload, such as "aten.add.Tensor".
  std::string target;
  std::vector<std::pair<std::string, Argument>> arguments;
  std::vector<std::string> results;
  /// The path of the module that made the call, and the line of its source. Either may be empty.
  std::string path, line;
};

struct Dimension {
  /// For a dynamic dimension, its size in the example.
  int64_t size = 0;
  /// Empty for a static dimension.
  std::string symbol;
};

struct Input {
  std::string name;
  pef::OperandType type = pef::OperandType::Float;
  std::vector<Dimension> shape;
  bool requiresGrad = false;
};

/// A parameter, a buffer or a constant.
struct Weight {
  /// Converts its elements, in row-major order.
  void read(std::span<float> elements) const;

  /// The name under which the module first lists it.
  std::string name;
  std::vector<int64_t> shape, strides;
  int64_t elementCount = 0;
  /// The storage from its first element on.
  kiln::Tensor storage;
  /// The names of the parameters that are tied to it.
  std::vector<std::string> aliases;
  bool isParameter = false, requiresGrad = false;
};

struct Output {
  std::string name, value;
};

class Program {
public:
  /// Throws for a file that is damaged or too large, or whose graph has effects besides its
  /// outputs.
  explicit Program(const std::filesystem::path &path);

  /// The file, as errors name it.
  std::string source;
  std::string className;
  /// In order, with those of nested graphs inlined.
  std::vector<Node> nodes;
  std::vector<Input> inputs;
  std::vector<Output> outputs;
  std::deque<Weight> weights;
  /// The weights by the names of their values in the graph.
  std::map<std::string, const Weight *> placeholders;
  /// The type of each tensor of the graph that holds real numbers.
  std::map<std::string, pef::OperandType> types;
  /// The tensors that are floats of 16 bits.
  std::set<std::string> narrowValues;
  /// The least and the greatest value of each symbol.
  std::map<std::string, std::pair<int64_t, int64_t>> ranges;
  /// Python expressions that the inputs' sizes must satisfy.
  std::vector<std::string> guards;

private:
  friend class ProgramReader;

  MappedFile file;
};

pef::OperandType getOperandType(DataType type);

} // namespace kiln::aten
