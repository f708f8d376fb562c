// Has PyTorch export a `transformers` model that no front end defines. It runs
// python/kiln/exporter.py in the user's Python.
#pragma once

#include "runtime/base/Files.h"
#include "runtime/io/model/ModelDirectory.h"
#include "runtime/pef/Program.h"

namespace kiln {

struct ExportRequest {
  /// config.json, with the overrides and the labels.
  Json config;
  /// The overridden keys that the file does not have. The config's class must know them.
  std::vector<std::string> newKeys;
  std::string task;
  /// The user chose the task, so the checkpoint's class need not be one that `transformers` has.
  bool overridesTask = false;
  bool isForTraining = false;
  /// False to initialize all weights randomly.
  bool hasWeights = true;
  bool trustsRemoteCode = false;
  bool ignoresMismatchedSizes = false;
  uint64_t seed = 0;
  std::optional<int64_t> maxLength;
  bool hasTokenTypes = false;
  /// The config of the image processor, or null.
  Json processor;
  /// The model types that need no export, for the error that says what to install.
  std::string frontEnds;
};

/// What `transformers` knows about one of the model's tensors.
struct ExportedTensor {
  bool isInHead = false;
  /// The checkpoint stores it in another shape.
  bool isResized = false;
  /// The name under which `save_pretrained` writes it, if that differs.
  std::string storedName;
  /// Present if it was initialized and not loaded.
  std::optional<pef::Initializer> initializer;
  float deviation = 0;
  int64_t zeroRow = -1;
  /// Its initial value is not a random draw, and no initializer gives it.
  bool isFixed = false;
};

/// The exporter's results. Its files last as long as it does.
class Export {
public:
  /// Throws, with what to install, if there is no Python with PyTorch and `transformers`.
  Export(const ExportRequest &request, const ModelDirectory &directory, const HubOptions &hub);

  /// The path of a file in the export's temporary directory.
  std::filesystem::path pathOf(std::string_view name) const {
    return std::filesystem::path(scratch.path) / name;
  }
  std::filesystem::path getProgram() const { return pathOf("model.pt2"); }

  std::string className;
  /// The start of the base model's parameter names.
  std::string prefix;
  /// The most tokens in a sequence, or zero if the config does not say.
  int64_t positions = 0;
  /// For causal-lm, whether a token sees only those before it.
  bool isCausal = false;
  std::map<std::string, ExportedTensor> tensors;
  /// For each output of the sample batch, the relative error that rounding explains.
  std::map<std::string, double> allowedErrors;

private:
  TemporaryDirectory scratch{"kiln-export"};
};

/// Finds the Python files of a model, and those of the other repositories that its `auto_map`
/// names. Returns the model's own.
std::vector<std::filesystem::path>
findModelCode(const Json &config, const ModelDirectory &directory, const HubOptions &hub);

} // namespace kiln
