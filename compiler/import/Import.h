// One build of an exported program into an entry point, from its inputs to its outputs.

#pragma once

#include "compiler/import/Interpreter.h"
#include "compiler/import/Reading.h"

namespace kiln::aten {

class Import {
public:
  /// `readInput` gives the elements of the input with this index.
  Import(const Program &program, const Reading &reading, GraphBuilder &b,
         const std::function<Value(size_t)> &readInput);

  /// Returns the outputs. Unless `asMatrices`, their rows may run along static axes too.
  SmallVector<Value> build(bool asMatrices);
  /// Removes what the entry point's outputs do not need, and completes the decisions of the rest.
  void finish();

  const Findings &getFindings() const { return e.findings; }
  pef::Tables<pef::OperandT> describeOutputs() const;
  /// The parameters that were read and that the entry point's outputs do not depend on.
  std::set<std::string> findUnusedParameters();

private:
  Value readParameter(const Weight &weight);
  Value storeOutput(const Output &output, bool asMatrix);
  void eraseUnused();
  void noteLayers();

  const Program &program;
  const Reading &reading;
  GraphBuilder &b;
  Terms terms;
  Emitter e;
  Interpreter interpreter;
  std::vector<Tensor> outputs;
  std::set<std::string> parameters;
  /// The last op that the entry point had before, or null.
  mlir::Operation *before;
};

pef::Axis toAxis(uint32_t dimension, Extent extent);
/// A tensor of the operand's shape and type, whose elements are zero.
Tensor createTensor(Terms &terms, const pef::OperandT &operand);
/// The port of one of the signature's inputs.
Value readInputPort(GraphBuilder &b, const Reading &reading, size_t input);
/// Declares a port of the signature, and returns its name.
std::string declarePort(GraphBuilder &b, pef::PortRole role, size_t operand);

} // namespace kiln::aten
