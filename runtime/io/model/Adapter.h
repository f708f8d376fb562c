// Reads a PEFT LoRA adapter: its config, and the changes that it makes to the base model's tensors.
#pragma once

#include "runtime/device/ThreadPool.h"
#include "runtime/io/checkpoint/Checkpoint.h"
#include "runtime/io/model/ModelDirectory.h"
#include "runtime/pef/Program.h"

namespace kiln {

/// What adapter_config.json says about each module, using PEFT's rules for matching names.
class LoraConfig {
public:
  /// The properties of one module that can be read from the adapter's tensors.
  struct Stored {
    int64_t rank;
    bool hasMagnitude, hasBias;
  };

  /// `config` must outlive this.
  explicit LoraConfig(const ConfigObject &config) : config(config) {}

  /// Throws unless PEFT would create exactly these tensors for the module.
  void check(const std::string &module, const Stored &stored) const;

  double getRank(const std::string &module) const {
    return getByPattern("rank_pattern", "r", module);
  }
  /// The scaling factor of the module's update is this over its rank.
  double getAlpha(const std::string &module) const;

private:
  bool matches(const char *key, const std::string &pattern, const std::string &module) const;
  bool lists(const char *key, const std::string &module) const;
  bool isInChosenLayer(const std::string &module) const;
  double getByPattern(const char *patternKey, const char *key, const std::string &module) const;

  const ConfigObject &config;
};

/// The class of `transformers` that the adapter was trained on, such as "BertForMaskedLM", or the
/// end of its name, such as "ForSequenceClassification". Empty if the config does not say.
std::string getAdaptedClass(const ConfigObject &config);

/// What an adapter does to one tensor W. Absent parts are null.
struct TensorChange {
  /// Replaces the base model's W, as for `modules_to_save`.
  const Tensor *replacement = nullptr;
  /// W += scale · B·A, or its transpose for an embedding and for a parameter that is transposed.
  const Tensor *a = nullptr, *b = nullptr;
  bool isEmbedding = false;
  /// DoRA then rescales the weights of each output to this norm.
  const Tensor *magnitude = nullptr;
  /// W += scale · addend, for `lora_bias`.
  const Tensor *addend = nullptr;
  /// `scale` is `alpha` over the rank.
  double alpha = 0, scale = 0;

  /// Whether the update has the shape of W.
  bool fits(const pef::ParameterT &parameter) const;
  /// Adds the update to the elements of W.
  void merge(const pef::ParameterT &parameter, std::span<float> elements, ThreadPool &pool) const;
};

class Adapter {
public:
  /// Throws if the stored tensors contradict the config, since PEFT would not apply them.
  Adapter(const RepositoryFiles &directory, const ConfigObject &config);

  /// Keyed by the name of W in the base model.
  const std::map<std::string, TensorChange> &changes() const { return changesByName; }

  /// Whether the adapter stores this whole tensor of the model.
  bool replaces(const std::string &name) const;

  /// The module's adapter, if it has one.
  std::optional<pef::LoraModuleT> describe(const std::string &module) const;

  /// Makes each A and B the replacement of a tensor of its own, for a program that goes on training
  /// them. Throws unless that program computes the same function.
  void keepFactorsApart(const pef::LoraT &trained);

private:
  void add(std::string name, const Tensor &tensor);

  std::string source;
  double dropout;
  bool trainsBiases;
  Checkpoint stored;
  std::map<std::string, TensorChange> changesByName;
};

/// Records how an adapter that is trained on this checkpoint finds its base model.
void describeBase(const ModelDirectory &checkpoint, pef::LoraT &lora);

} // namespace kiln
