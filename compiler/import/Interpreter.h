// Applies each node's rule to terms in place of tensors, which builds the model's graph.

#pragma once

#include "compiler/import/Schedule.h"

namespace kiln::aten {

/// The end of the error for an op without a rule.
constexpr const char *missingOp = "Kiln does not have this op";

class Interpreter {
public:
  /// `example` has the sizes with which the program was exported.
  Interpreter(const Program &program, const Schedule &schedule, Emitter &e, const Point &example)
      : program(program), schedule(schedule), e(e), example(example) {}

  void define(const std::string &input, Tensor tensor) {
    bindings[input].tensor = std::move(tensor);
  }
  /// Throws an error that names the op, its module and its line.
  void run();
  Tensor read(const std::string &name);

  /// Gives a parameter's value, in any shape.
  std::function<Value(const Weight &)> readParameter;

private:
  struct Binding {
    Tensor tensor;
    /// The step that made it a view of its first operand, or null.
    const Step *view = nullptr;
    /// How often its memory had been changed when `tensor` was computed.
    int version = 0;
    /// Whether something has been changed that may or may not be a view of it.
    bool mayHaveChanged = false;
  };

  Tensor readWeight(const Weight &weight);
  void write(const std::string &name, const Tensor &changed);
  void execute(const Step &step);
  Tensor readOperand(const Step &step, const std::string &name);
  Results apply(const Step &step, const Tensor *changed = nullptr);
  void bind(const Step &step, const Results &results);
  bool shouldStore(const std::string &name, Term term) const;
  int &getVersion(const std::string &name);

  const Program &program;
  const Schedule &schedule;
  Emitter &e;
  const Point &example;
  llvm::StringMap<Binding> bindings;
  std::map<const Weight *, Tensor> weights;
  llvm::StringMap<int> versions;
  int depth = 0;
};

} // namespace kiln::aten
