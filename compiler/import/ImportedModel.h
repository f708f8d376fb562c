// A model that `torch.export` wrote, as the driver sees it. The result for each sequence is what
// the program gives for that sequence alone.

#pragma once

#include "compiler/frontend/GraphBuilder.h"
#include "runtime/device/ParameterSource.h"

#include <filesystem>

namespace kiln {

namespace aten {
class Program;
struct Reading;
} // namespace aten

struct ImportSettings {
  /// The most tokens in a sequence. By default it is `usualLength`, or less if the program takes
  /// less.
  std::optional<int64_t> maxLength;
  int64_t usualLength = 512;
  /// The names of the outputs to compute. By default they are all.
  std::vector<std::string> outputs;
  /// Why padding is to be computed. If it is empty, the importer removes the padding where it can.
  std::string paddingReason;
  /// The caller never pads a sequence, as a task does not. The mask is then all ones even in a
  /// model that depends on its padding, and the signature still gives the reason.
  bool runsAlone = false;
};

class ImportedModel {
public:
  /// Reads the file, and throws for a program that Kiln cannot compile.
  ImportedModel(const std::filesystem::path &path, const ImportSettings &settings);
  ~ImportedModel();

  const pef::SignatureT &getSignature() const;
  /// The name of the module's class.
  std::string getClassName() const;
  /// The most tokens in a sequence. It is one if no input has a length.
  int64_t getMaxLength() const;
  /// How many of the input's tokens make one of the transformer's, as the samples of a waveform do.
  int64_t getStride() const;
  /// Completes the options for a builder, given their token budget.
  GraphOptions adapt(GraphOptions options) const;

  /// Gives an input's elements, as fp32 or i32. Its rows are tokens if it has a Length axis, and
  /// otherwise sequences.
  using InputReader = llvm::function_ref<mlir::Value(const pef::OperandT &)>;

  /// Builds the model in the current entry point, and returns its outputs as matrices. Their rows
  /// are sequences if they have no Length axis. `read` is called only for the inputs that are
  /// needed.
  llvm::SmallVector<mlir::Value> build(GraphBuilder &b, InputReader read) const;
  /// Builds an entry point with the signature's ports. The role is Forward or Autograd.
  void buildEntry(GraphBuilder &b, graph::EntryRole role) const;

  /// The weights in the file. The model must outlive them.
  std::unique_ptr<ParameterSource> openParameters() const;

private:
  std::unique_ptr<const aten::Program> program;
  std::unique_ptr<const aten::Reading> reading;
};

} // namespace kiln
