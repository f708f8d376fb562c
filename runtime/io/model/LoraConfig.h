// What adapter_config.json says of each module, by PEFT's rules for matching names.
#pragma once

#include "runtime/io/config/ConfigObject.h"

namespace kiln {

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

  /// The scaling factor of the module's update.
  double getScale(const std::string &module) const;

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

} // namespace kiln
